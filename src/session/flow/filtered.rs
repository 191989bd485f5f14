//! Applies a filter between the call stacks and their observer.

use rustc_hash::FxHashMap;

use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, StackBreak, StackId, SuspensionId};
use crate::code::{BlockId, Location, Program, ViewId};
use crate::queue::{Chunk, Context, Packet, QueueId, Range};
use crate::session::Filter;
use crate::session::range_filter::{JudgedCode, QueueFilter, judge_code};

/// Passes on the ranges that pass a filter, and only the frames under which such a range runs.
pub(super) struct FilteredFlow<'a, 's, O> {
    program: &'s Program,
    filter: &'s Filter,
    queues: QueueFilter<'s>,
    blocks: FxHashMap<(ViewId, BlockId), Vec<JudgedCode>>,
    /// For each stack, its innermost frames that the observer has not been told of.
    untold: Vec<Vec<UntoldFrame<'s>>>,
    queue: QueueId,
    stack: StackId,
    pub observer: &'a mut O,
}

struct UntoldFrame<'s> {
    frame: Frame<'s>,
    is_unseen: bool,
}

impl<'a, 's, O: FlowObserver<'s>> FilteredFlow<'a, 's, O> {
    pub fn new(program: &'s Program, filter: &'s Filter, observer: &'a mut O) -> Self {
        Self {
            program,
            filter,
            queues: QueueFilter::new(program, filter),
            blocks: FxHashMap::default(),
            untold: Vec::new(),
            queue: QueueId(0),
            stack: StackId::default(),
            observer,
        }
    }

    /// The observer, ready for ranges that it is not shown, if those pass. The filter must test no location and no time.
    pub fn observer_of_leap(&mut self) -> Option<&mut O> {
        if !self.queues.passes(self.queue) {
            return None;
        }
        self.tell_frames(self.stack);
        Some(self.observer)
    }

    fn hold(&mut self, stack: StackId, frame: UntoldFrame<'s>) {
        stack.entry(&mut self.untold).push(frame);
        if O::WATCHES_ALL_FRAMES {
            self.tell_frames(stack);
        }
    }

    fn tell_frames(&mut self, stack: StackId) {
        for UntoldFrame { frame, is_unseen } in stack.entry(&mut self.untold).drain(..) {
            if is_unseen { self.observer.push_unseen(stack, &frame) } else { self.observer.push(stack, &frame) }
        }
    }

    fn passes_target(&mut self, target: &BranchTarget<'s>) -> bool {
        let loaded_image = target.mapping().map(|mapping| &**self.program.loaded_image(mapping));
        self.queues.passes(self.queue)
            && self.filter.passes_location(Location { address: target.address(), loaded_image })
    }

    fn pass_on(&mut self, range: &Range<'s>, frames: &[Frame<'s>], passes: bool) {
        if passes {
            self.tell_frames(self.stack);
            self.observer.range(range, frames);
        } else {
            self.observer.filtered_range(range);
        }
    }

    /// Passes a range on in parts, since it may run from code that passes into code that does not.
    fn pass_on_by_location(&mut self, range: &Range<'s>, frames: &[Frame<'s>]) {
        let Range { view, id, block, .. } = *range;
        let judge = || judge_code(self.filter, view, block.offset(), block.last_offset());
        let parts = std::mem::take(self.blocks.entry((view.id, id)).or_insert_with(judge));
        let mut left = range.instructions;
        for part in &parts {
            let instructions = part.instructions.min(left);
            left -= instructions;
            if let Some(id) = view.table.block_at(part.first_offset).filter(|_| instructions > 0) {
                let executed = range.executed && left == 0;
                let part_range = Range { view, id, block: view.table.block(id), instructions, executed };
                self.pass_on(&part_range, frames, part.passes);
            }
        }
        self.blocks.insert((view.id, id), parts);
    }
}

impl<'s, O: FlowObserver<'s>> FlowObserver<'s> for FilteredFlow<'_, 's, O> {
    const WATCHES_JUMPS: bool = O::WATCHES_JUMPS;

    fn chunk(&mut self, chunk: &Chunk) {
        self.queue = chunk.queue;
        self.observer.chunk(chunk);
    }

    fn attribute(&mut self, stack: StackId, context: &Context) {
        self.stack = stack;
        self.observer.attribute(stack, context);
    }

    fn range(&mut self, range: &Range<'s>, frames: &[Frame<'s>]) {
        let passes = self.queues.passes(self.queue);
        if passes && self.filter.tests_locations() {
            self.pass_on_by_location(range, frames);
        } else {
            self.pass_on(range, frames, passes);
        }
    }

    fn event(&mut self, packet: &Packet) {
        self.queues.follow(self.queue, packet);
        let passes = match packet {
            Packet::Timestamp(_) | Packet::Cycles(_) | Packet::Pause => true,
            Packet::Context(_) => self.queues.passes_context(self.queue),
            _ => self.queues.passes(self.queue),
        };
        if passes {
            self.observer.event(packet);
        } else if matches!(packet, Packet::Context(_) | Packet::Loss(_)) {
            self.observer.event(&Packet::Pause);
        }
    }

    fn push(&mut self, stack: StackId, frame: &Frame<'s>) {
        self.hold(stack, UntoldFrame { frame: *frame, is_unseen: false });
    }

    fn push_unseen(&mut self, stack: StackId, frame: &Frame<'s>) {
        self.hold(stack, UntoldFrame { frame: *frame, is_unseen: true });
    }

    fn pop(&mut self, stack: StackId) {
        if stack.entry(&mut self.untold).pop().is_none() {
            self.observer.pop(stack);
        }
    }

    fn forget(&mut self, stack: StackId, cause: StackBreak) {
        self.observer.forget(stack, cause);
    }

    fn resume(&mut self, stack: StackId, suspension: SuspensionId) {
        self.observer.resume(stack, suspension);
    }

    fn call(&mut self, stack: StackId, callee: &BranchTarget<'s>) {
        if self.passes_target(callee) {
            self.tell_frames(stack);
            self.observer.call(stack, callee);
        }
    }

    fn call_from_untraced(&mut self, stack: StackId, callee: &BranchTarget<'s>) {
        if self.passes_target(callee) {
            self.tell_frames(stack);
            self.observer.call_from_untraced(stack, callee);
        }
    }

    fn tail_call(&mut self, stack: StackId, callee: &BranchTarget<'s>) {
        if self.passes_target(callee) {
            self.tell_frames(stack);
            self.observer.tail_call(stack, callee);
        }
    }
}
