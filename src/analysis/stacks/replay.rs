//! Feeds merged packets through the call stacks into an observer.

use super::{CallStacks, FlowObserver, Frame};
use crate::code::Program;
use crate::queue::{Chunk, Context, MergeSlice, Packet, QueueId, Range};

/// Keeps every thread's call stack up to date, and tells an observer all that happens.
pub struct StackReplay<'p> {
    program: &'p Program,
    stacks: CallStacks<'p>,
    /// The latest context of each queue.
    contexts: Vec<Option<Context>>,
}

impl<'p> StackReplay<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, stacks: CallStacks::new(program), contexts: Vec::new() }
    }

    pub fn take_slice(&mut self, slice: &mut MergeSlice<'_>, observer: &mut impl FlowObserver<'p>) {
        let chunk = slice.chunk;
        self.take_packets(chunk, slice, observer);
    }

    /// Takes the next packets of a chunk.
    pub fn take_packets<'c>(
        &mut self,
        chunk: &Chunk,
        packets: impl Iterator<Item = &'c Packet>,
        observer: &mut impl FlowObserver<'p>,
    ) {
        let queue = chunk.queue;
        self.contexts.resize(self.contexts.len().max(queue.index() + 1), None);
        observer.chunk(chunk);
        self.attribute(queue, observer);
        for packet in packets {
            match packet {
                Packet::Path(path) => path.ranges(self.program).for_each(|range| self.range(queue, &range, observer)),
                Packet::Partial(partial) => self.range(queue, &partial.range(self.program), observer),
                Packet::Timestamp(_) | Packet::Cycles(_) => {
                    observer.before_event(packet, self.frames(queue));
                    observer.event(packet);
                }
                _ => self.event(queue, packet, observer),
            }
        }
    }

    /// The frames of the thread that a queue is running, outermost first.
    #[inline]
    pub fn frames(&self, queue: QueueId) -> &[Frame<'p>] {
        self.stacks.frames(queue)
    }

    #[inline]
    fn range(&mut self, queue: QueueId, range: &Range<'p>, observer: &mut impl FlowObserver<'p>) {
        let frames = self.stacks.range(queue, range, observer);
        observer.range(range, frames);
    }

    fn event(&mut self, queue: QueueId, packet: &Packet, observer: &mut impl FlowObserver<'p>) {
        observer.before_event(packet, self.frames(queue));
        self.stacks.event(queue, packet, observer);
        if let Packet::Context(context) = packet {
            self.contexts[queue.index()] = Some(*context);
            self.attribute(queue, observer);
        }
        observer.event(packet);
    }

    fn attribute(&self, queue: QueueId, observer: &mut impl FlowObserver<'p>) {
        if let (Some(stack), Some(context)) = (self.stacks.current(queue), &self.contexts[queue.index()]) {
            observer.attribute(stack, context);
        }
    }
}
