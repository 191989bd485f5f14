//! Counts as `simpleperf inject` does, for scripts that depend on its numbers.
//!
//! A range ends at every waypoint, taken or not, and nothing is joined. A return or an indirect
//! branch has no target. A direct branch leads to wherever the next range starts, which is the
//! handler if an exception came first.

use rustc_hash::FxHashMap;

use super::counts::{CodeOffset, EdgeCounts};
use crate::code::Program;
use crate::isa::Kind;
use crate::queue::{MergeSlice, Packet, QueueId, Range};

/// Counts ranges and branches by simpleperf's rules.
pub struct SimpleperfCounter<'p> {
    program: &'p Program,
    last_ranges: FxHashMap<QueueId, Range<'p>>,
    counts: EdgeCounts<'p>,
    ranges: FxHashMap<(CodeOffset, u32), u64>,
    branches: FxHashMap<(CodeOffset, Option<CodeOffset>), u64>,
}

impl<'p> SimpleperfCounter<'p> {
    pub fn new(program: &'p Program) -> Self {
        let (last_ranges, counts, ranges, branches) = Default::default();
        Self { program, last_ranges, counts, ranges, branches }
    }

    pub fn take_slice(&mut self, slice: &mut MergeSlice<'_>) {
        let (program, queue) = (self.program, slice.chunk.queue);
        let mut last = self.last_ranges.remove(&queue);
        for packet in slice {
            match packet {
                Packet::Path(path) => path.ranges(program).for_each(|range| self.advance(&mut last, Some(range))),
                Packet::Partial(partial) => self.advance(&mut last, Some(partial.range(program))),
                Packet::Pause | Packet::Loss(_) => self.advance(&mut last, None),
                _ => {}
            }
        }
        self.last_ranges.extend(last.map(|last| (queue, last)));
    }

    pub fn finish(mut self) -> EdgeCounts<'p> {
        for last in std::mem::take(&mut self.last_ranges).into_values() {
            self.advance(&mut Some(last), None);
        }
        let Self { mut counts, ranges, branches, .. } = self;
        counts.ranges.extend(ranges.into_iter().map(|((first, last), count)| (first, last, count)));
        counts.branches.extend(branches.into_iter().map(|((from, to), count)| (Some(from), to, count)));
        counts
    }

    /// Counts a queue's last range, now that it is known what follows it.
    fn advance(&mut self, last: &mut Option<Range<'p>>, next: Option<Range<'p>>) {
        let Some(range) = std::mem::replace(last, next) else { return };
        *self.ranges.entry((self.counts.code_offset_of(range.first()), range.last().offset)).or_default() += 1;
        if !range.ends_in_taken_branch() {
            return;
        }
        let to = match (range.ending().kind, next) {
            (Kind::Jump | Kind::Call, Some(next)) => Some(self.counts.code_offset_of(next.first())),
            (Kind::Jump | Kind::Call, None) => {
                let target = range.view.offset_of(range.view.branch_target(range.block).address);
                target.map(|offset| self.counts.code_offset(range.view, offset))
            }
            _ => None,
        };
        *self.branches.entry((self.counts.code_offset_of(range.last()), to)).or_default() += 1;
    }
}
