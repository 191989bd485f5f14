//! The hot path of a profile: counts runs that follow one another without any event between.
//!
//! A range is known by its first block and by how many waypoints it passes before its taken
//! branch. Its counter also holds the block that the branch leads to, so the loop takes one step
//! for each taken branch and never looks at the blocks.

use rustc_hash::FxHashMap;

use super::counts::{Counts, direct_successor};
use crate::code::{BlockId, Program, View};
use crate::isa::Kind;
use crate::queue::{Packet, Run};

/// Ranges that pass fewer waypoints than this have their counters in an array.
const NEAR: usize = 8;

/// A counter's `next` until its range has been looked at.
const UNSEEN: u32 = 0;
/// The waypoint is no branch, so the range goes on past it.
const GOES_ON: u32 = u32::MAX;
/// The branch's target is the start of the next run.
const ELSEWHERE: u32 = u32::MAX - 1;

#[derive(Clone, Copy, Default)]
struct Counter {
    /// The low half of the count.
    count: u32,
    /// The index of the target's block, or one of the constants above.
    next: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct NearCounters([Counter; NEAR]);

/// The counters of one family of views.
struct Family<'p> {
    view: &'p View,
    near: Vec<NearCounters>,
    far: FxHashMap<(u32, u32), Counter>,
    /// Ranges whose counter wrapped around, once for each time.
    wrapped: Vec<(u32, u32)>,
    /// By the block of the branch, and the family and block of its target.
    indirect: FxHashMap<(BlockId, u32, BlockId), u64>,
}

pub struct InnerCounter<'p> {
    program: &'p Program,
    families: Vec<Option<Family<'p>>>,
    /// Ranges that ran off the end of their view: the family, and the first and last block.
    cut_off: FxHashMap<(usize, u32, BlockId), u64>,
}

impl<'p> InnerCounter<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, families: Vec::new(), cut_off: FxHashMap::default() }
    }

    /// The first run starts at a taken branch's target, and the last ends in a taken branch. The
    /// branches into the first and out of the last are left to the caller.
    pub fn count(&mut self, packets: &[Packet]) {
        let mut runs = packets.iter().filter_map(|packet| if let Packet::Run(run) = packet { Some(run) } else { None });
        let Some(mut run) = runs.next() else { return };
        let mut view = self.program.view(run.view);
        loop {
            let (mut start, mut passed) = (run.first.index() as u32, 0);
            let (index, family) = (view.family, family_of(&mut self.families, view));
            let (last, next) = loop {
                (start, passed) = family.count_run(run, start, passed);
                let Some(next) = runs.next() else { return };
                let last = std::mem::replace(&mut run, next);
                if next.view != last.view {
                    break (last.last, next);
                }
                if start == ELSEWHERE {
                    *family.indirect.entry((last.last, index as u32, next.first)).or_default() += 1;
                    start = next.first.index() as u32;
                }
            };
            view = self.program.view(next.view);
            if start == ELSEWHERE {
                *family.indirect.entry((last, view.family as u32, next.first)).or_default() += 1;
            } else if passed > 0 {
                *self.cut_off.entry((index, start, last)).or_default() += 1;
            }
        }
    }

    pub fn into_counts(self) -> Counts<'p> {
        let mut counts = Counts::default();
        let view_of = |family: usize| self.families[family].as_ref().map(|family| family.view);
        for family in self.families.iter().flatten() {
            family.add_ranges(&mut counts);
            for (&(from, to_family, to), &count) in &family.indirect {
                let (from, Some(to_view)) = (family.view.table.block(from), view_of(to_family as usize)) else {
                    continue;
                };
                if from.ending().kind != Kind::ExceptionReturn {
                    let from = counts.spot(family.view, from.last_offset());
                    let to = counts.spot(to_view, to_view.table.block(to).offset());
                    counts.branches.push((Some(from), Some(to), count));
                }
            }
        }
        for (&(family, first, last), &count) in &self.cut_off {
            if let Some((view, first)) = view_of(family).zip(BlockId::at(first)) {
                let first = counts.spot(view, view.table.block(first).offset());
                counts.ranges.push((first, view.table.block(last).last_offset(), count));
            }
        }
        counts
    }
}

fn family_of<'f, 'p>(families: &'f mut Vec<Option<Family<'p>>>, view: &'p View) -> &'f mut Family<'p> {
    if families.len() <= view.family {
        families.resize_with(view.family + 1, || None);
    }
    families[view.family].get_or_insert_with(|| Family {
        view,
        near: Vec::new(),
        far: FxHashMap::default(),
        wrapped: Vec::new(),
        indirect: FxHashMap::default(),
    })
}

impl<'p> Family<'p> {
    /// Takes and returns the open range: its first block, and the waypoints that it has passed.
    #[inline(always)]
    fn count_run(&mut self, run: &Run, mut start: u32, mut passed: u32) -> (u32, u32) {
        let mut atoms = u64::from(run.atoms);
        while atoms != 0 {
            let not_taken = atoms.trailing_zeros();
            atoms >>= not_taken + 1;
            passed += not_taken;
            let counter = self.near.get_mut(start as usize).and_then(|near| near.0.get_mut(passed as usize));
            (start, passed) = match counter {
                Some(Counter { count: count @ ..u32::MAX, next: next @ 1..GOES_ON }) => {
                    *count += 1;
                    (*next, 0)
                }
                _ => self.count_unusual(start, passed),
            };
        }
        (start, passed + u32::from(run.count) + run.atoms.leading_zeros() - u32::BITS)
    }

    #[inline(never)]
    fn count_unusual(&mut self, start: u32, passed: u32) -> (u32, u32) {
        let counter = if (passed as usize) < NEAR && start < ELSEWHERE {
            self.near.resize(self.near.len().max(start as usize + 1), NearCounters::default());
            &mut self.near[start as usize].0[passed as usize]
        } else {
            self.far.entry((start, passed)).or_default()
        };
        if counter.next == UNSEEN {
            counter.next = match last_block(self.view, start, passed).map(|id| self.view.table.block(id)) {
                Some(last) if last.ending().kind == Kind::Marker => GOES_ON,
                last => {
                    last.and_then(|last| direct_successor(self.view, last)).map_or(ELSEWHERE, |id| id.index() as u32)
                }
            };
        }
        if counter.next == GOES_ON {
            return (start, passed + 1);
        }
        counter.count = counter.count.wrapping_add(1);
        if counter.count == 0 {
            self.wrapped.push((start, passed));
        }
        (counter.next, 0)
    }

    fn add_ranges(&self, counts: &mut Counts<'p>) {
        let near = (0..)
            .zip(&self.near)
            .flat_map(|(start, near)| (0..).zip(near.0).map(move |(passed, counter)| ((start, passed), counter)));
        let counted = near.chain(self.far.iter().map(|(&range, &counter)| (range, counter)));
        let counted =
            counted.filter(|(_, counter)| counter.count > 0).map(|(range, counter)| (range, counter.count.into()));
        let (view, table) = (self.view, &self.view.table);
        for ((start, passed), count) in counted.chain(self.wrapped.iter().map(|&range| (range, 1 << u32::BITS))) {
            let Some((first, last)) = BlockId::at(start).zip(last_block(view, start, passed)) else { continue };
            let (first, last) = (counts.spot(view, table.block(first).offset()), table.block(last));
            counts.ranges.push((first, last.last_offset(), count));
            if let Some(target) = direct_successor(view, last) {
                let ends =
                    [last.last_offset(), table.block(target).offset()].map(|offset| Some(counts.spot(view, offset)));
                counts.branches.push((ends[0], ends[1], count));
            }
        }
    }
}

fn last_block(view: &View, start: u32, passed: u32) -> Option<BlockId> {
    let table = &view.table;
    (0..passed).try_fold(BlockId::at(start)?, |id, _| table.block_at(table.block(id).end_offset()))
}
