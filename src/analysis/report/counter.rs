//! Counts each row's own and inclusive instructions, in memory that does not grow with the number of different stacks.
//!
//! Each stack has a running total. A row's inclusive count has that total taken off when the row's outermost frame is
//! pushed, and added when it is popped. What runs in a row that has no frame is added directly.

use rustc_hash::FxHashMap;

use super::keys::OwnerKeys;
use crate::analysis::call_tree::{OwnerId, Owners, PlaceCounts, PlaceId, RangeSymbols, RunCounts, Stretch, Symbolizer};
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, StackBreak, StackId};
use crate::base::ExceptionLevel;
use crate::queue::{Context, Range};

/// The most tallies that all stacks together keep for the sake of callers that may still be revealed.
const MOST_TALLIES: usize = 1 << 18;

/// What of a row does not depend on who ran it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RowCode {
    pub place: PlaceId,
    pub level: Option<ExceptionLevel>,
}

/// Identifies a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub owner: OwnerId,
    pub code: RowCode,
}

/// The counts of the rows, from the episodes that have ended.
pub(super) type RowSums = FxHashMap<RowKey, PlaceCounts>;

/// Observes an execution, and counts its report.
pub struct ReportCounter<'p> {
    pub(super) symbolizer: Symbolizer<'p>,
    pub(super) owners: Owners<'p, OwnerKeys>,
    is_by_level: bool,
    sums: RowSums,
    /// By stack.
    episodes: Vec<EpisodeCounts>,
    stack: StackId,
    level: ExceptionLevel,
    /// The stacks that may hold tallies, and how many those held when they last ran.
    holders: Vec<StackId>,
    held: usize,
    has_missed_callers: bool,
}

/// What has run in one stack's episode.
#[derive(Default)]
struct EpisodeCounts {
    frames: Vec<CountedFrame>,
    /// `None` while its frames are not among its tallies.
    owner: Option<OwnerId>,
    total: RunCounts,
    /// The totals of its other owners.
    earlier_totals: FxHashMap<OwnerId, RunCounts>,
    tallies: FxHashMap<RowKey, Tally>,
    /// Its share of [`ReportCounter::held`], if it is among the holders.
    held: Option<usize>,
    /// Whether some of what ran under its unseen callers is no longer among its tallies.
    is_partial: bool,
}

#[derive(Clone, Copy)]
struct CountedFrame {
    code: RowCode,
    /// Whether it is a function that was inlined into the frame before, and so is popped with that.
    is_inlined: bool,
}

#[derive(Default)]
struct Tally {
    counts: PlaceCounts,
    frames: u32,
}

impl EpisodeCounts {
    #[inline]
    fn tally(&mut self, code: RowCode) -> &mut Tally {
        self.tallies.entry(RowKey { owner: self.owner.unwrap_or_default(), code }).or_default()
    }

    #[inline]
    fn enter(&mut self, code: RowCode) {
        let total = self.total;
        let tally = self.tally(code);
        tally.counts.inclusive -= total.only_if(tally.frames == 0);
        tally.frames += 1;
    }

    #[inline]
    fn leave(&mut self, code: RowCode) {
        let total = self.total;
        let tally = self.tally(code);
        tally.frames -= 1;
        tally.counts.inclusive += total.only_if(tally.frames == 0);
    }

    /// The total is the caller's to raise.
    #[inline]
    fn add(&mut self, code: RowCode, counts: &PlaceCounts) {
        let tally = self.tally(code);
        tally.counts.own += counts.own;
        tally.counts.inclusive += counts.inclusive.only_if(tally.frames == 0);
    }

    fn change_owner(&mut self, owner: Option<OwnerId>) {
        let frames = std::mem::take(&mut self.frames);
        if let Some(old) = self.owner {
            frames.iter().for_each(|frame| self.leave(frame.code));
            self.earlier_totals.insert(old, self.total);
        }
        self.owner = owner;
        if let Some(new) = owner {
            self.total = self.earlier_totals.remove(&new).unwrap_or_default();
            frames.iter().for_each(|frame| self.enter(frame.code));
        }
        self.frames = frames;
    }

    /// Moves all that it has counted into the sums. It is left without an owner.
    fn settle(&mut self, sums: &mut RowSums) {
        self.change_owner(None);
        self.earlier_totals = FxHashMap::default();
        for (key, tally) in std::mem::take(&mut self.tallies) {
            let sum = sums.entry(key).or_default();
            sum.own += tally.counts.own;
            sum.inclusive += tally.counts.inclusive;
        }
    }
}

impl<'p> ReportCounter<'p> {
    pub(super) fn new(symbolizer: Symbolizer<'p>, owners: Owners<'p, OwnerKeys>, is_by_level: bool) -> Self {
        Self {
            symbolizer,
            owners,
            is_by_level,
            sums: RowSums::default(),
            episodes: Vec::new(),
            stack: StackId::default(),
            level: ExceptionLevel::El0,
            holders: Vec::new(),
            held: 0,
            has_missed_callers: false,
        }
    }

    pub fn symbolizer(&self) -> &Symbolizer<'p> {
        &self.symbolizer
    }

    /// Whether a caller was revealed too late to get all its counts. Counting again with foresight mends that.
    pub fn has_missed_callers(&self) -> bool {
        self.has_missed_callers
    }

    /// Counts a stretch of the current stack.
    pub fn count(&mut self, stretch: &Stretch<'p>) {
        let level = self.is_by_level.then_some(self.level);
        let episode = self.stack.entry(&mut self.episodes);
        for &(place, ref counts) in &stretch.places {
            episode.add(RowCode { place, level }, counts);
        }
        episode.total += stretch.total;
    }

    pub(super) fn finish(&mut self) -> RowSums {
        self.symbolizer.catch_up();
        self.episodes.drain(..).for_each(|mut episode| episode.settle(&mut self.sums));
        std::mem::take(&mut self.sums)
    }

    /// Keeps the memory of many threads bounded.
    fn limit_tallies(&mut self) {
        let episode = self.stack.entry(&mut self.episodes);
        let before = episode.held.replace(episode.tallies.len());
        self.held = self.held + episode.tallies.len() - before.unwrap_or(0);
        self.holders.extend(before.is_none().then_some(self.stack));
        if self.held > MOST_TALLIES {
            self.held = 0;
            for stack in self.holders.drain(..) {
                let episode = stack.entry(&mut self.episodes);
                episode.settle(&mut self.sums);
                episode.held = None;
                episode.is_partial = true;
            }
        }
    }

    #[inline]
    fn run(&mut self, place: PlaceId, run: RunCounts) {
        let level = self.is_by_level.then_some(self.level);
        let episode = self.stack.entry(&mut self.episodes);
        let Some((&place, outer)) = self.symbolizer.nesting(place).split_last() else { return };
        outer.iter().for_each(|&place| episode.enter(RowCode { place, level }));
        let mut counts = PlaceCounts { inclusive: run, ..PlaceCounts::default() };
        counts.own.run = run;
        episode.add(RowCode { place, level }, &counts);
        episode.total += run;
        outer.iter().for_each(|&place| episode.leave(RowCode { place, level }));
    }

    fn callee(&mut self, stack: StackId, callee: &BranchTarget<'p>) -> &mut PlaceCounts {
        let place = self.symbolizer.of_target(callee);
        let code = RowCode { place: self.symbolizer.nesting(place)[0], level: self.is_by_level.then_some(self.level) };
        &mut stack.entry(&mut self.episodes).tally(code).counts
    }
}

impl<'p> FlowObserver<'p> for ReportCounter<'p> {
    const WATCHES_JUMPS: bool = true;

    fn attribute(&mut self, stack: StackId, context: &Context) {
        if stack != self.stack {
            self.limit_tallies();
        }
        self.stack = stack;
        self.level = context.level;
        let (episode, owner) = (stack.entry(&mut self.episodes), Some(self.owners.id(context)));
        if episode.owner != owner {
            episode.change_owner(owner);
        }
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, _: &[Frame<'p>]) {
        match self.symbolizer.of_range(range) {
            RangeSymbols::Within(place) => self.run(place, RunCounts::of(range)),
            RangeSymbols::Across(span) => {
                let shares: smallvec::SmallVec<[_; 8]> = self.symbolizer.shares(span, RunCounts::of(range)).collect();
                shares.into_iter().for_each(|(place, share)| self.run(place, share));
            }
        }
    }

    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        let place = self.symbolizer.of_frame(frame);
        let episode = stack.entry(&mut self.episodes);
        for (depth, &place) in self.symbolizer.nesting(place).iter().enumerate() {
            let code = RowCode { place, level: self.is_by_level.then_some(frame.level) };
            episode.frames.push(CountedFrame { code, is_inlined: depth > 0 });
            episode.enter(code);
        }
    }

    fn pop(&mut self, stack: StackId) {
        let episode = stack.entry(&mut self.episodes);
        while let Some(frame) = episode.frames.pop() {
            episode.leave(frame.code);
            if !frame.is_inlined {
                break;
            }
        }
    }

    fn forget(&mut self, stack: StackId, _: StackBreak) {
        let episode = stack.entry(&mut self.episodes);
        let owner = episode.owner;
        episode.settle(&mut self.sums);
        episode.frames.clear();
        episode.is_partial = false;
        episode.change_owner(owner);
    }

    /// All that has run in the episode ran under these frames.
    fn reveal(&mut self, stack: StackId, frames: &[Frame<'p>]) {
        frames.iter().for_each(|frame| self.push(stack, frame));
        let episode = stack.entry(&mut self.episodes);
        self.has_missed_callers |= episode.is_partial;
        for place in 0..episode.frames.len() {
            let code = episode.frames[place].code;
            episode.tally(code).counts.inclusive = RunCounts::default();
            for (&owner, &total) in &episode.earlier_totals {
                episode.tallies.entry(RowKey { owner, code }).or_default().counts.inclusive = total;
            }
        }
    }

    fn rejoin(&mut self, stack: StackId) {
        stack.entry(&mut self.episodes).is_partial = true;
    }

    fn call(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.callee(stack, callee).own.called += 1;
    }

    fn call_from_untraced(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.call(stack, callee);
    }

    fn tail_call(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.callee(stack, callee).own.jumped_to += 1;
    }
}
