//! Plays the drained packets through the call stacks, into a sink.

use crate::analysis::stacks::{CallStacks, StackId, StackObserver};
use crate::base::RecordTime;
use crate::code::Program;
use crate::queue::{Context, MergeSlice, Packet, QueueId, Range};

pub trait CallSink<'p>: StackObserver<'p> {
    /// Says that what follows is from another queue, or from the same one, and when it was recorded.
    fn queue(&mut self, _queue: QueueId, _recorded: RecordTime) {}

    /// Says who runs what follows. It may repeat what it said last.
    fn attribute(&mut self, stack: StackId, context: &Context);

    /// Comes after the changes to the stack that led into the range.
    fn range(&mut self, range: &Range<'p>);

    /// Takes a packet that holds no ranges, after its changes to the stack.
    fn event(&mut self, _packet: &Packet) {}
}

pub struct Replay<'p> {
    program: &'p Program,
    stacks: CallStacks<'p>,
    contexts: Vec<Option<Context>>,
}

impl<'p> Replay<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, stacks: CallStacks::new(program), contexts: Vec::new() }
    }

    pub fn play(&mut self, turn: &mut MergeSlice<'_>, sink: &mut impl CallSink<'p>) {
        let queue = turn.chunk.queue;
        self.contexts.resize(self.contexts.len().max(queue.index() + 1), None);
        sink.queue(queue, turn.chunk.recorded);
        self.attribute(queue, sink);
        for packet in turn {
            match packet {
                Packet::Path(run) => run.ranges(self.program).for_each(|range| self.range(queue, &range, sink)),
                Packet::Partial(part) => self.range(queue, &part.range(self.program), sink),
                Packet::Timestamp(_) | Packet::Cycles(_) => sink.event(packet),
                _ => self.event(queue, packet, sink),
            }
        }
    }

    #[inline]
    fn range(&mut self, queue: QueueId, range: &Range<'p>, sink: &mut impl CallSink<'p>) {
        self.stacks.range(queue, range, sink);
        sink.range(range);
    }

    fn event(&mut self, queue: QueueId, packet: &Packet, sink: &mut impl CallSink<'p>) {
        self.stacks.event(queue, packet, sink);
        if let Packet::Context(context) = packet {
            self.contexts[queue.index()] = Some(*context);
            self.attribute(queue, sink);
        }
        sink.event(packet);
    }

    fn attribute(&self, queue: QueueId, sink: &mut impl CallSink<'p>) {
        if let (Some(stack), Some(context)) = (self.stacks.current(queue), &self.contexts[queue.index()]) {
            sink.attribute(stack, context);
        }
    }
}
