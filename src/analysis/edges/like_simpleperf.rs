//! Counts as `simpleperf inject` does, for scripts that depend on its numbers.
//!
//! A range ends at every waypoint, taken or not, and nothing is joined. A return or an indirect
//! branch has no target. A direct branch leads to wherever the next range starts, which is the
//! handler if an exception came first.

use rustc_hash::FxHashMap;

use super::BinaryCounts;
use super::counts::{Counts, Spot, by_binary};
use crate::code::Program;
use crate::isa::Kind;
use crate::queue::{ChunkSource, Merger, Packet, QueueId, Range};

#[derive(Default)]
struct Counter<'p> {
    counts: Counts<'p>,
    ranges: FxHashMap<(Spot, u32), u64>,
    branches: FxHashMap<(Spot, Option<Spot>), u64>,
}

/// Counts all that `drain` has, calling `watch` now and then.
pub fn count_like_simpleperf<'p, S: ChunkSource>(
    program: &'p Program,
    drain: &mut Merger<S>,
    mut watch: impl FnMut(&S),
) -> Vec<BinaryCounts<'p>> {
    let mut counter = Counter::default();
    let mut last_ranges = FxHashMap::<QueueId, Option<Range<'p>>>::default();
    while let Some(()) = drain.turn(|turn| {
        let last = last_ranges.entry(turn.chunk.queue).or_default();
        turn.for_each(|packet| match packet {
            Packet::Path(run) => run.ranges(program).for_each(|range| counter.advance(last, Some(range))),
            Packet::Partial(part) => counter.advance(last, Some(part.range(program))),
            Packet::Pause | Packet::Loss(_) => counter.advance(last, None),
            _ => {}
        });
    }) {
        watch(drain.supply());
    }
    last_ranges.values_mut().for_each(|last| counter.advance(last, None));

    let Counter { mut counts, ranges, branches } = counter;
    counts.ranges.extend(ranges.into_iter().map(|((first, last), count)| (first, last, count)));
    counts.branches.extend(branches.into_iter().map(|((from, to), count)| (Some(from), to, count)));
    let mut binaries = by_binary(vec![counts]);
    binaries.iter_mut().for_each(|binary| binary.branches.retain(|((from, _), _)| from.is_some()));
    binaries
}

impl<'p> Counter<'p> {
    /// Counts a queue's last range, now that it is known what follows it.
    fn advance(&mut self, last: &mut Option<Range<'p>>, next: Option<Range<'p>>) {
        let Some(range) = std::mem::replace(last, next) else { return };
        *self.ranges.entry((self.counts.spot_of(range.first()), range.last().offset)).or_default() += 1;
        if !range.ends_in_taken_branch() {
            return;
        }
        let to = match (range.ending().kind, next) {
            (Kind::Jump | Kind::Call, Some(next)) => Some(self.counts.spot_of(next.first())),
            (Kind::Jump | Kind::Call, None) => {
                let target = range.view.offset_of(range.view.branch_target(range.block).address);
                target.map(|offset| self.counts.spot(range.view, offset))
            }
            _ => None,
        };
        *self.branches.entry((self.counts.spot_of(range.last()), to)).or_default() += 1;
    }
}
