//! The hot path of a profile: counts runs that follow one another without any event between.
//!
//! The same run comes again and again in the same situation. A small table counts such repeats,
//! and a run is taken apart into ranges only when it enters or leaves the table.

use super::family::{Exit, Family, Open};
use super::totals::Totals;
use crate::base::boxed_array;
use crate::code::{BlockId, Program, ViewId};
use crate::isa::Kind;
use crate::queue::{AtomString, BlockPath, Packet};

/// The binary logarithm of the number of runs in the table, which fits in a core's own cache.
const INDEX_BITS: u32 = 13;

/// What leads into a run: a range that is open in the run's own view, or a taken branch.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Lead(u64);

impl Lead {
    const IS_OPEN: u64 = 1 << 63;
    /// Ends the stretch, since the next run may go on with a range that was interrupted. ETE has no packet to say so.
    const EXCEPTION_RETURN: Self = Self(Self::IS_OPEN);

    #[inline(always)]
    fn range(Open { start, passed }: Open) -> Self {
        Self(Self::IS_OPEN | u64::from(passed) << 32 | u64::from(start))
    }

    /// The branch that ends `run`.
    #[inline(always)]
    fn branch(run: &BlockPath) -> Self {
        Self(u64::from(run.view.number()) << 32 | run.last.index() as u64)
    }

    #[inline(always)]
    fn is_range(self) -> bool {
        self.0 & Self::IS_OPEN != 0
    }

    /// The first block of the range, if any of that has run.
    fn open_range(self) -> Option<BlockId> {
        let (passed, start) = self.halves();
        BlockId::at(start).filter(|_| self.is_range() && passed > 0)
    }

    #[inline(always)]
    fn halves(self) -> (u32, u32) {
        (((self.0 & !Self::IS_OPEN) >> 32) as u32, self.0 as u32)
    }
}

/// A run, with all that decides what it adds to the counts.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Occasion {
    lead: Lead,
    view: ViewId,
    first: BlockId,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Recent {
    occasion: Occasion,
    atoms: AtomString,
    /// How often it came without being counted.
    repeats: u32,
    /// What leads into the next run.
    leaves: Lead,
}

/// How some runs that were counted end.
pub struct Stretch<'a> {
    pub last: &'a BlockPath,
    /// The first block of the range that `last` ends in, unless a taken branch has closed that.
    pub open: Option<BlockId>,
    /// The last timestamp among them.
    pub time: Option<&'a Packet>,
    /// The packets after them.
    pub rest: &'a [Packet],
}

pub struct InnerCounter<'p> {
    program: &'p Program,
    recent: Box<[Recent; 1 << INDEX_BITS]>,
    totals: Totals<'p>,
}

#[inline(always)]
fn index(lead: Lead, run: &BlockPath) -> usize {
    // The view and the block are neighbours in a run, and take one load.
    let place = u64::from(run.view.number()) | (run.first.index() as u64) << 32;
    let mixed = (place ^ u64::from(run.atoms.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed.wrapping_add(lead.0.wrapping_mul(0xc2b2_ae3d_27d4_eb4f)) >> (u64::BITS - INDEX_BITS)) as usize
}

/// What follows the first packet, if that only tells the time.
#[cold]
#[inline(never)]
fn pass_timing<'a>(packets: &'a [Packet], time: &mut Option<&'a Packet>) -> Option<&'a [Packet]> {
    let (first, later) = packets.split_first()?;
    if let Packet::Timestamp(_) = first {
        *time = Some(first);
    }
    matches!(first, Packet::Timestamp(_) | Packet::Cycles(_)).then_some(later)
}

impl<'p> InnerCounter<'p> {
    pub fn new(program: &'p Program) -> Self {
        // No string of atoms is 0, so this matches nothing.
        let occasion = Occasion { lead: Lead(0), view: ViewId::FIRST, first: BlockId::FIRST };
        let recent = boxed_array(Recent { occasion, atoms: AtomString(0), repeats: 0, leaves: Lead(0) });
        Self { program, recent, totals: Totals::default() }
    }

    /// Counts `first`, which starts at a taken branch's target, and the runs in `packets` up to the
    /// first event. The branch into the first run, and what the last leaves open, are left to the caller.
    #[inline(never)]
    pub fn count<'a>(&mut self, first: &'a BlockPath, packets: &'a [Packet]) -> Stretch<'a> {
        let (mut run, mut lead) = (first, Lead::range(Open::at(first.first)));
        let (mut rest, mut time) = (packets, None);
        loop {
            let (occasion, slot) = (Occasion { lead, view: run.view, first: run.first }, index(lead, run));
            let recent = &mut self.recent[slot];
            let leaves = match recent.repeats.checked_add(1) {
                Some(repeats) if recent.occasion == occasion && recent.atoms == run.atoms => {
                    recent.repeats = repeats;
                    recent.leaves
                }
                _ => self.admit(slot, lead, run),
            };
            let next = loop {
                if let [Packet::Path(next), later @ ..] = rest {
                    rest = later;
                    break next;
                }
                let Some(later) = pass_timing(rest, &mut time) else {
                    return Stretch { last: run, open: leaves.open_range(), time, rest };
                };
                rest = later;
            };
            // The same as `leaves` if that is a branch, but the next look-up need not wait for this one.
            lead = Lead::branch(run);
            if leaves.is_range() {
                std::hint::cold_path();
                if leaves == Lead::EXCEPTION_RETURN {
                    return Stretch { last: run, open: None, time, rest: &packets[packets.len() - rest.len() - 1..] };
                }
                lead = if next.view == run.view { leaves } else { self.cross(run, leaves, next) };
            }
            run = next;
        }
    }

    /// Puts a run into the table, and returns what it leaves.
    #[inline(never)]
    fn admit(&mut self, slot: usize, lead: Lead, run: &BlockPath) -> Lead {
        let (occasion, last) = (Occasion { lead, view: run.view, first: run.first }, run.last_range(self.program));
        // Most runs end in a taken branch, and need to be taken apart only once, when they leave.
        let (mut leaves, mut repeats) = (Lead::branch(run), 1);
        if !last.ends_in_taken_branch() {
            let (family, open) = self.lead_in(occasion, 1);
            (leaves, repeats) = (Lead::range(family.count_run(open, run.atoms, 1)), 0);
        } else if last.block.ending().kind == Kind::ExceptionReturn {
            leaves = Lead::EXCEPTION_RETURN;
        }
        let evicted = std::mem::replace(&mut self.recent[slot], Recent { occasion, atoms: run.atoms, repeats, leaves });
        self.settle(evicted);
        leaves
    }

    #[inline(always)]
    fn settle(&mut self, Recent { occasion, atoms, repeats, leaves }: Recent) {
        if repeats > 0 {
            let (family, open) = self.lead_in(occasion, repeats);
            if leaves.is_range() {
                family.count_run(open, atoms, repeats);
            } else {
                family.count_closed_run(open, atoms, repeats);
            }
        }
    }

    /// Counts the branch into a run, and gives the run's counters and its first range.
    #[inline(always)]
    fn lead_in(&mut self, Occasion { lead, view, first }: Occasion, times: u32) -> (&mut Family<'p>, Open) {
        let (view, (high, low)) = (self.program.view(view), lead.halves());
        let open = if lead.is_range() { Open { start: low, passed: high } } else { Open::at(first) };
        if let Some(from) = BlockId::at(low).filter(|_| !lead.is_range()) {
            let source = if ViewId::at(high) == view.id { view } else { self.program.view(ViewId::at(high)) };
            self.totals
                .family(source)
                .count_exit(Exit { from, to_family: view.code_id.index() as u32, to: first }, times);
        }
        (self.totals.family(view), open)
    }

    /// Ends a range that is open where its view ends.
    #[cold]
    fn cross(&mut self, run: &BlockPath, leaves: Lead, next: &BlockPath) -> Lead {
        if let Some(start) = leaves.open_range() {
            *self.totals.cut_off.entry((self.program.view(run.view).code_id.index(), start, run.last)).or_default() +=
                1;
        }
        Lead::range(Open::at(next.first))
    }

    pub fn into_totals(mut self) -> Totals<'p> {
        (0..self.recent.len()).for_each(|slot| self.settle(self.recent[slot]));
        self.totals.catch_up();
        self.totals
    }
}
