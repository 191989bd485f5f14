//! Runs a decode into an observer of ranges and call stacks.

use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::range_filter::{JudgedCode, QueueFilter, judge_code};
use super::{Filter, Outcome, Session};
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, StackBreak, StackId, StackReplay, SuspensionId};
use crate::code::{BlockId, Location, Program, ViewId};
use crate::queue::{Chunk, Context, Packet, QueueId, Range};

impl Session {
    /// Shows an observer all that passes the filter. Its stacks are those of the whole execution.
    pub fn replay<'s>(&'s self, observer: &mut impl FlowObserver<'s>) -> Outcome<'s> {
        let Ok(outcome) = self.replay_in_steps::<_, Infallible>(observer, |_| Ok(()));
        outcome
    }

    /// Like [`Self::replay`], but calls `between` again and again, so that results can be written as they come.
    pub fn replay_in_steps<'s, O: FlowObserver<'s>, E>(
        &'s self,
        observer: &mut O,
        mut between: impl FnMut(&mut O) -> Result<(), E>,
    ) -> Result<Outcome<'s>, E> {
        let mut replay = StackReplay::new(self.program());
        if self.filter.is_open() {
            return self.for_each_slice(|slice| {
                replay.take_slice(slice, observer);
                between(observer)
            });
        }
        let mut filtered = FilteredFlow::new(self.program(), &self.filter, observer);
        self.for_each_slice(|slice| {
            replay.take_slice(slice, &mut filtered);
            between(filtered.observer)
        })
    }
}

/// Passes on the ranges that pass a filter, and only the frames under which such a range runs.
struct FilteredFlow<'a, 's, O> {
    program: &'s Program,
    filter: &'s Filter,
    queues: QueueFilter<'s>,
    blocks: FxHashMap<(ViewId, BlockId), Vec<JudgedCode>>,
    /// For each stack, its innermost frames that the observer has not been told of.
    untold: Vec<Vec<Frame<'s>>>,
    queue: QueueId,
    stack: StackId,
    observer: &'a mut O,
}

impl<'a, 's, O: FlowObserver<'s>> FilteredFlow<'a, 's, O> {
    fn new(program: &'s Program, filter: &'s Filter, observer: &'a mut O) -> Self {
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

    fn untold(&mut self, stack: StackId) -> &mut Vec<Frame<'s>> {
        self.untold.resize_with(self.untold.len().max(stack.index() + 1), Vec::new);
        &mut self.untold[stack.index()]
    }

    fn tell_frames(&mut self, stack: StackId) {
        if let Some(frames) = self.untold.get_mut(stack.index()) {
            frames.drain(..).for_each(|frame| self.observer.push(stack, &frame));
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
        self.untold(stack).push(*frame);
    }

    fn pop(&mut self, stack: StackId) {
        if self.untold(stack).pop().is_none() {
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

    fn tail_call(&mut self, stack: StackId, callee: &BranchTarget<'s>) {
        if self.passes_target(callee) {
            self.tell_frames(stack);
            self.observer.tail_call(stack, callee);
        }
    }
}
