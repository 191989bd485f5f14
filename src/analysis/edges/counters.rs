//! The range and branch counters of one family of views.
//!
//! A range is known by its first block and by how many waypoints it passes before its taken
//! branch. Its counter also holds the block that the branch leads to, so counting a path takes one
//! step for each taken branch and never looks at the blocks.

use rustc_hash::FxHashMap;

use super::counts::{EdgeCounts, direct_successor};
use super::origin::{EnteredRange, Origin};
use crate::code::{BlockId, CodeView};
use crate::isa::Kind;
use crate::queue::AtomString;

/// Ranges that pass fewer waypoints than this have their counters in an array.
const NEAR: usize = 4;

/// Address space for this many blocks' counters is taken at once, which saves moving them.
const USUAL_BLOCKS: usize = 1 << 16;

/// How many paths, and exits, are gathered before they are counted.
const BACKLOG: usize = 256;

/// A counter's `next` until its range has been looked at.
const UNSEEN: u32 = 0;
/// The waypoint is no branch, so the range goes on past it.
const GOES_ON: u32 = u32::MAX;
/// The branch's target is the start of the next path.
const ELSEWHERE: u32 = u32::MAX - 1;

/// A range that has not reached its taken branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OpenRange {
    /// The index of its first block.
    pub start: u32,
    /// How many waypoints it has passed, and [`Self::AFTER_RETURN`].
    pub passed: u32,
}

impl OpenRange {
    /// Marks a range whose origin is [`Origin::SharedReturn`]. That also keeps it out of the array of counters.
    const AFTER_RETURN: u32 = 1 << 30;

    #[must_use]
    pub fn after_return(self) -> Self {
        Self { passed: self.passed | Self::AFTER_RETURN, ..self }
    }

    pub fn is_after_return(self) -> bool {
        self.passed & Self::AFTER_RETURN != 0
    }

    pub fn at(block: BlockId) -> Self {
        Self { start: block.index() as u32, passed: 0 }
    }

    /// Whether it starts wherever an indirect branch leads.
    #[inline]
    fn awaits_target(self) -> bool {
        self.start == ELSEWHERE
    }
}

#[derive(Clone, Copy, Default)]
struct RangeCounter {
    /// What does not fit is carried over.
    count: u32,
    /// The index of the target's block, or one of the constants above.
    next: u32,
}

impl RangeCounter {
    /// Returns what it held before, if the sum does not fit.
    fn add(&mut self, other: Self) -> Option<Self> {
        let sum = self.count.checked_add(other.count);
        let old = std::mem::replace(self, Self { count: sum.unwrap_or(other.count), ..other });
        sum.is_none().then_some(old)
    }
}

#[derive(Clone, Copy, Default)]
struct NearCounters([RangeCounter; NEAR]);

/// What is left to count of a path.
#[derive(Clone, Copy)]
struct PathWalk {
    open: OpenRange,
    atoms: AtomString,
    times: u32,
}

/// The taken branch from one path to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PathExit {
    pub from: BlockId,
    pub to_code: u32,
    pub to: BlockId,
}

pub struct EdgeCounters<'p> {
    pub view: &'p CodeView,
    near: Vec<NearCounters>,
    far: FxHashMap<OpenRange, RangeCounter>,
    carried: Vec<(OpenRange, RangeCounter)>,
    pub exits: FxHashMap<PathExit, u64>,
    walks: Vec<PathWalk>,
    new_exits: Vec<(PathExit, u32)>,
}

impl<'p> EdgeCounters<'p> {
    pub fn new(view: &'p CodeView) -> Self {
        let near = Vec::with_capacity(view.table.blocks().len().min(USUAL_BLOCKS));
        Self {
            view,
            near,
            far: FxHashMap::default(),
            carried: Vec::new(),
            exits: FxHashMap::default(),
            walks: Vec::new(),
            new_exits: Vec::new(),
        }
    }

    /// Counts a path `times` over, and returns the range that it leaves open.
    pub fn count_path(&mut self, open: OpenRange, atoms: AtomString, times: u32) -> OpenRange {
        let mut walk = PathWalk { open, atoms, times };
        while !walk.atoms.0.is_power_of_two() {
            walk = self.step(walk);
        }
        OpenRange { passed: walk.open.passed + walk.atoms.0.trailing_zeros(), ..walk.open }
    }

    /// Counts a path that ends in a taken branch `times` over, in due course.
    #[inline]
    pub fn count_closed_path(&mut self, open: OpenRange, atoms: AtomString, times: u32) {
        self.walks.push(PathWalk { open, atoms, times });
        if self.walks.len() >= BACKLOG {
            self.walk_until(BACKLOG / 2);
        }
    }

    #[inline]
    pub fn count_exit(&mut self, exit: PathExit, times: u32) {
        self.new_exits.push((exit, times));
        if self.new_exits.len() >= BACKLOG {
            self.sum_exits();
        }
    }

    /// Counts all that waits.
    pub fn catch_up(&mut self) {
        self.walk_until(0);
        self.sum_exits();
    }

    #[inline(never)]
    fn sum_exits(&mut self) {
        self.new_exits.drain(..).for_each(|(exit, times)| *self.exits.entry(exit).or_default() += u64::from(times));
    }

    /// Each step of a walk waits for memory, so the walks take steps in turn, and their waits overlap.
    #[inline(never)]
    fn walk_until(&mut self, left: usize) {
        let mut walks = std::mem::take(&mut self.walks);
        while walks.len() > left {
            let mut kept = 0;
            for index in 0..walks.len() {
                let walk = self.step(walks[index]);
                walks[kept] = walk;
                kept += usize::from(walk.atoms != AtomString::EMPTY);
            }
            walks.truncate(kept);
        }
        self.walks = walks;
    }

    /// Goes through the next E atom.
    #[inline(always)]
    fn step(&mut self, PathWalk { mut open, atoms, times }: PathWalk) -> PathWalk {
        let not_taken = atoms.0.trailing_zeros();
        open.passed += not_taken;
        open = match self.near.get_mut(open.start as usize).and_then(|near| near.0.get_mut(open.passed as usize)) {
            Some(RangeCounter { count, next: next @ 1..=ELSEWHERE }) if count.checked_add(times).is_some() => {
                *count += times;
                OpenRange { start: *next, passed: 0 }
            }
            _ => self.count_unusual(open, times),
        };
        PathWalk { open, atoms: AtomString(atoms.0 >> 1 >> not_taken), times }
    }

    #[inline(never)]
    fn count_unusual(&mut self, open: OpenRange, times: u32) -> OpenRange {
        let counter = if (open.passed as usize) < NEAR && !open.awaits_target() {
            self.near.resize(self.near.len().max(open.start as usize + 1), NearCounters::default());
            &mut self.near[open.start as usize].0[open.passed as usize]
        } else {
            self.far.entry(open).or_default()
        };
        if counter.next == UNSEEN {
            counter.next = match last_block(self.view, open).map(|id| self.view.table.block(id)) {
                Some(last) if last.ending().kind == Kind::Marker => GOES_ON,
                last => {
                    last.and_then(|last| direct_successor(self.view, last)).map_or(ELSEWHERE, |id| id.index() as u32)
                }
            };
        }
        if counter.next == GOES_ON {
            return OpenRange { passed: open.passed + 1, ..open };
        }
        self.carried.extend(counter.add(RangeCounter { count: times, ..*counter }).map(|full| (open, full)));
        OpenRange { start: counter.next, passed: 0 }
    }

    pub fn add(&mut self, other: Self) {
        self.near.resize(self.near.len().max(other.near.len()), NearCounters::default());
        for (open, counter) in other.counters() {
            let sum = match self.near.get_mut(open.start as usize).and_then(|near| near.0.get_mut(open.passed as usize))
            {
                Some(near) => near,
                None => self.far.entry(open).or_default(),
            };
            self.carried.extend(sum.add(counter).map(|full| (open, full)));
        }
        other.exits.into_iter().for_each(|(exit, count)| *self.exits.entry(exit).or_default() += count);
    }

    /// Those that have counted anything.
    fn counters(&self) -> impl Iterator<Item = (OpenRange, RangeCounter)> {
        let near = (0..).zip(&self.near).flat_map(|(start, near)| {
            (0..).zip(near.0).map(move |(passed, counter)| (OpenRange { start, passed }, counter))
        });
        let far = self.far.iter().map(|(&open, &counter)| (open, counter));
        near.chain(far).chain(self.carried.iter().copied()).filter(|(_, counter)| counter.count > 0)
    }

    /// Adds its ranges, and the direct branches that they end with.
    pub fn add_ranges(&self, counts: &mut EdgeCounts<'p>) {
        let (view, table) = (self.view, &self.view.table);
        for (open, RangeCounter { count, next }) in self.counters() {
            let Some((first, last)) = BlockId::at(open.start).zip(last_block(view, open)) else { continue };
            let (first, last) =
                (counts.code_offset(view, table.block(first).offset()), table.block(last).last_offset());
            let count = u64::from(count);
            counts.ranges.push((first, last, count));
            if open.is_after_return() {
                counts
                    .entered
                    .push((EnteredRange { first, last: first.at(last), origin: Origin::SharedReturn }, count));
            }
            if let Some(target) = BlockId::at(next).filter(|_| next != ELSEWHERE) {
                counts.branches.push((Some(first.at(last)), Some(first.at(table.block(target).offset())), count));
            }
        }
    }
}

fn last_block(view: &CodeView, open: OpenRange) -> Option<BlockId> {
    let table = &view.table;
    let first = BlockId::at(open.start).filter(|_| !open.awaits_target())?;
    let linked = |id: BlockId| table.links()[id.index()].get(false).block();
    (0..open.passed & !OpenRange::AFTER_RETURN)
        .try_fold(first, |id, _| linked(id).or_else(|| table.block_at(table.block(id).end_offset())))
}
