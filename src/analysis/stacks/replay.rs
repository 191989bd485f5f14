//! Feeds merged packets through the call stacks into an observer.

use rustc_hash::FxHashMap;

use super::thread::{SharedState, StackEnv, ThreadStack};
use super::{FlowObserver, Frame, StackBreak, StackId};
use crate::base::ExceptionLevel;
use crate::code::{InstructionRef, Program};
use crate::queue::{Chunk, Context, LossCause, MergeSlice, Packet, QueueId, Range, ThreadKey};

/// Keeps every thread's call stack up to date, and tells an observer all that happens.
///
/// A branch takes effect when its target is known, which is at the thread's next range.
pub struct StackReplay<'p> {
    program: &'p Program,
    shared: SharedState<'p>,
    queues: Vec<QueueStack>,
    stacks: Vec<ThreadStack<'p>>,
    ids: FxHashMap<ThreadKey, StackId>,
}

/// Whose stack a queue runs on.
#[derive(Clone, Copy)]
struct QueueStack {
    /// `None` until the queue has said.
    context: Option<Context>,
    stack: StackId,
    /// The thread that the trace already names, while the kernel still runs on the old one's stack.
    next: Option<Context>,
}

/// Ranges that are taken in one go, since all their returns go to calls among them.
pub struct Leap<'p> {
    pub first: InstructionRef<'p>,
    pub last: Range<'p>,
    pub instructions: u64,
    /// The ranges whose calls have reached their targets and have not returned, outermost first.
    pub open_calls: Vec<Range<'p>>,
}

impl<'p> StackReplay<'p> {
    pub fn new(program: &'p Program) -> Self {
        let shared = SharedState::new(program);
        Self { program, shared, queues: Vec::new(), stacks: Vec::new(), ids: FxHashMap::default() }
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
        self.turn_to(chunk, observer);
        packets.for_each(|packet| self.take_packet(chunk.queue, packet, observer));
    }

    /// Readies the observer for the packets of a chunk.
    pub fn turn_to(&mut self, chunk: &Chunk, observer: &mut impl FlowObserver<'p>) {
        while self.queues.len() <= chunk.queue.index() {
            let stack = self.stack_of(&Context::UNKNOWN);
            self.queues.push(QueueStack { context: None, stack, next: None });
        }
        observer.chunk(chunk);
        if let QueueStack { context: Some(context), stack, .. } = &self.queues[chunk.queue.index()] {
            observer.attribute(*stack, context);
        }
    }

    /// Takes a packet of the chunk that it was last [turned to](Self::turn_to).
    #[inline]
    pub fn take_packet(&mut self, queue: QueueId, packet: &Packet, observer: &mut impl FlowObserver<'p>) {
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

    /// Takes ranges without showing them. `between` is called where the observer would have seen them all.
    #[inline]
    pub fn leap<O: FlowObserver<'p>>(
        &mut self,
        queue: QueueId,
        leap: &Leap<'p>,
        observer: &mut O,
        between: impl FnOnce(&mut O),
    ) {
        let stack = self.arrive(queue, leap.first, observer);
        between(observer);
        leap.open_calls.iter().for_each(|call| stack.push_call(call, observer));
        stack.run(leap.instructions, &leap.last);
    }

    /// The frames of the thread that a queue is running, outermost first.
    #[inline]
    pub fn frames(&self, queue: QueueId) -> &[Frame<'p>] {
        self.queues.get(queue.index()).map_or(&[], |queue| self.stacks[queue.stack.index()].frames())
    }

    #[inline]
    fn range(&mut self, queue: QueueId, range: &Range<'p>, observer: &mut impl FlowObserver<'p>) {
        let stack = self.arrive(queue, range.first(), observer);
        stack.run(range.instructions.into(), range);
        observer.range(range, stack.frames());
    }

    #[inline]
    fn arrive(
        &mut self,
        queue: QueueId,
        first: InstructionRef<'p>,
        observer: &mut impl FlowObserver<'p>,
    ) -> &mut ThreadStack<'p> {
        let QueueStack { stack, next, .. } = &self.queues[queue.index()];
        if next.is_some() && self.stacks[stack.index()].has_switched_threads(&mut self.shared.functions) {
            self.finish_switch(queue, observer);
        }
        let (stack, mut env) = self.running(queue, observer);
        stack.arrive(first, &mut env);
        stack
    }

    /// The stack that a queue runs on, and what it needs for a change.
    #[inline]
    fn running<'a: 'e, 'e, O>(
        &'a mut self,
        queue: QueueId,
        observer: &'e mut O,
    ) -> (&'a mut ThreadStack<'p>, StackEnv<'e, 'p, O>) {
        let QueueStack { context, stack, .. } = &self.queues[queue.index()];
        let level = context.map_or(ExceptionLevel::El0, |context| context.level);
        (&mut self.stacks[stack.index()], StackEnv { queue, level, shared: &mut self.shared, observer })
    }

    fn event(&mut self, queue: QueueId, packet: &Packet, observer: &mut impl FlowObserver<'p>) {
        observer.before_event(packet, self.frames(queue));
        if let Packet::Context(context) = *packet {
            return self.take_context(queue, context, observer);
        }
        let (stack, mut env) = self.running(queue, observer);
        match *packet {
            Packet::Exception(exception) => stack.take_exception(exception.return_address, &mut env),
            Packet::ExceptionReturn => stack.return_from_exception(),
            Packet::Pause => stack.pause(&env),
            Packet::Loss(loss) => {
                use LossCause::{Damage, NoSync, Overflow, Truncated};
                stack.end_episode(StackBreak::Gap, &mut env);
                env.shared.holes += u64::from(matches!(loss.cause, Overflow | Truncated | Damage | NoSync));
            }
            _ => {}
        }
        observer.event(packet);
        if matches!(packet, Packet::Pause | Packet::Loss(_)) {
            self.finish_switch(queue, observer);
        }
    }

    /// Linux writes the next thread's ID some calls before it goes over to that thread's stack.
    fn take_context(&mut self, id: QueueId, context: Context, observer: &mut impl FlowObserver<'p>) {
        let queue = &mut self.queues[id.index()];
        let is_early = context.level > ExceptionLevel::El0
            && queue.context.is_some_and(|old| old.thread_key() != context.thread_key())
            && (queue.next.is_some()
                || self.stacks[queue.stack.index()].is_switching_threads(&mut self.shared.functions));
        queue.next = Some(context);
        if !is_early {
            self.finish_switch(id, observer);
        }
    }

    /// Goes over to the thread that the queue's last context names.
    #[inline(never)]
    fn finish_switch(&mut self, queue: QueueId, observer: &mut impl FlowObserver<'p>) {
        let Some(context) = self.queues[queue.index()].next.take() else { return };
        let id = self.stack_of(&context);
        if id != self.queues[queue.index()].stack {
            let (old, env) = self.running(queue, observer);
            old.pause(&env);
        }
        self.queues[queue.index()] = QueueStack { context: Some(context), stack: id, next: None };
        let (stack, mut env) = self.running(queue, observer);
        stack.belong_to(context.thread, &mut env);
        observer.attribute(id, &context);
        observer.event(&Packet::Context(context));
    }

    fn stack_of(&mut self, context: &Context) -> StackId {
        *self.ids.entry(context.thread_key()).or_insert_with(|| {
            let id = StackId(self.stacks.len() as u32);
            self.stacks.push(ThreadStack::new(id, context));
            id
        })
    }
}
