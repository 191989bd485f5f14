//! The hot path of a profile: counts runs that follow one another without any event between.
//!
//! The same run comes again and again in the same situation. A small table counts such repeats,
//! and a run is taken apart into ranges only when it enters or leaves the table.

use rustc_hash::FxHashMap;

use super::counts::Counts;
use super::family::{Family, Open};
use crate::base::boxed_array;
use crate::code::{BlockId, Program, View};
use crate::isa::Kind;
use crate::queue::{Packet, Run};

/// The binary logarithm of the number of runs in the table, which fits in a core's own cache.
const INDEX_BITS: u32 = 13;

/// A run, with all that decides what it adds to the counts.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Occasion {
    /// The atoms, below a set bit that gives their number, and above that the family.
    atoms_and_family: u64,
    /// The index of the block that starts its first range.
    start: u32,
    /// How many waypoints that range has passed, or with [`BRANCHED`] the index of the block whose
    /// indirect branch led here.
    past: u32,
}

const BRANCHED: u32 = 1 << 31;
const FAMILY_SHIFT: u32 = 33;

#[derive(Clone, Copy)]
struct Recent {
    occasion: Occasion,
    leaves: Open,
    /// How often it came since it was counted.
    repeats: u64,
}

pub struct InnerCounter<'p> {
    program: &'p Program,
    recent: Box<[Recent; 1 << INDEX_BITS]>,
    families: Vec<Option<Family<'p>>>,
    /// Ranges that ran off the end of their view: the family, and the first and last block.
    cut_off: FxHashMap<(usize, u32, BlockId), u64>,
}

impl Occasion {
    /// No string of atoms is 0.
    const NONE: Self = Self { atoms_and_family: 0, start: 0, past: 0 };

    #[inline]
    fn index(self) -> usize {
        let place = u64::from(self.start) << 32 | u64::from(self.past);
        let mixed =
            self.atoms_and_family.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ place.wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
        (mixed >> (u64::BITS - INDEX_BITS)) as usize
    }
}

impl<'p> InnerCounter<'p> {
    pub fn new(program: &'p Program) -> Self {
        let recent = boxed_array(Recent { occasion: Occasion::NONE, leaves: Open::at(BlockId::FIRST), repeats: 0 });
        Self { program, recent, families: Vec::new(), cut_off: FxHashMap::default() }
    }

    /// The first run starts at a taken branch's target, and the last ends in a taken branch. The
    /// branches into the first and out of the last are left to the caller.
    pub fn count(&mut self, packets: &[Packet]) {
        let mut runs = packets.iter().filter_map(|packet| if let Packet::Run(run) = packet { Some(run) } else { None });
        let Some(mut previous) = runs.next() else { return };
        let mut view = self.enter(previous);
        let mut open = self.count_run(view, previous, previous.first.index() as u32, 0);
        for run in runs {
            if run.view != previous.view {
                view = self.cross(view, previous, open, run);
                open = Open::at(run.first);
            }
            let branched = (run.first.index() as u32, BRANCHED | previous.last.index() as u32);
            let (start, past) =
                std::hint::select_unpredictable(open.awaits_target(), branched, (open.start, open.passed));
            open = self.count_run(view, run, start, past);
            previous = run;
        }
    }

    #[inline(always)]
    fn count_run(&mut self, view: &View, run: &Run, start: u32, past: u32) -> Open {
        let atoms_and_family = u64::from(run.atoms) | 1 << run.count | (view.family as u64) << FAMILY_SHIFT;
        let occasion = Occasion { atoms_and_family, start, past };
        let recent = &mut self.recent[occasion.index()];
        if recent.occasion != occasion {
            return self.admit(occasion);
        }
        recent.repeats += 1;
        recent.leaves
    }

    #[inline(never)]
    fn admit(&mut self, occasion: Occasion) -> Open {
        let leaves = self.take_apart(occasion, 1);
        let evicted = std::mem::replace(&mut self.recent[occasion.index()], Recent { occasion, leaves, repeats: 0 });
        if evicted.repeats > 0 {
            self.take_apart(evicted.occasion, evicted.repeats);
        }
        leaves
    }

    #[inline]
    fn take_apart(&mut self, Occasion { atoms_and_family, start, past }: Occasion, times: u64) -> Open {
        let (index, mut open) = (atoms_and_family >> FAMILY_SHIFT, Open { start, passed: past });
        let Some(family) = &mut self.families[index as usize] else { return open };
        if let Some((from, to)) = past.checked_sub(BRANCHED).and_then(BlockId::at).zip(BlockId::at(start)) {
            *family.indirect.entry((from, index as u32, to)).or_default() += times;
            open.passed = 0;
        }
        family.count_run(open, atoms_and_family & ((1 << FAMILY_SHIFT) - 1), times)
    }

    #[inline]
    fn enter(&mut self, run: &Run) -> &'p View {
        let view = self.program.view(run.view);
        if self.families.len() <= view.family {
            self.families.resize_with(view.family + 1, || None);
        }
        self.families[view.family].get_or_insert_with(|| Family::new(view));
        view
    }

    /// Counts the way from one view into another, and returns that.
    #[inline(never)]
    fn cross(&mut self, old: &View, previous: &Run, open: Open, run: &Run) -> &'p View {
        let new = self.enter(run);
        if let (true, Some(family)) = (open.awaits_target(), &mut self.families[old.family]) {
            *family.indirect.entry((previous.last, new.family as u32, run.first)).or_default() += 1;
        } else if open.passed > 0 {
            *self.cut_off.entry((old.family, open.start, previous.last)).or_default() += 1;
        }
        new
    }

    pub fn into_counts(mut self) -> Counts<'p> {
        for index in 0..self.recent.len() {
            if let Recent { occasion, repeats: repeats @ 1.., .. } = self.recent[index] {
                self.take_apart(occasion, repeats);
            }
        }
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
