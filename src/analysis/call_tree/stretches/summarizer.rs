//! Turns the packets of a chunk into stretches, a step at a time.

use super::packed::PackedCounts;
use super::steps::{Step, StepCache, StepEnd, StepFinder, StepKey};
use super::{Piece, PlaceCounts, Stretch};
use crate::analysis::call_tree::{FlowCounts, PlaceId, RangeSymbols, RunCounts, Symbolizer};
use crate::analysis::stacks::{BranchTarget, Leap, Transfer};
use crate::code::{InstructionRef, Program};
use crate::queue::{BlockPath, Condenser, Packet};

/// All that one worker needs to sum up chunks.
pub struct Summarizer<'p> {
    /// It is made by the worker, and only if that gets a job.
    steps: Option<StepCache>,
    open: OpenStretch<'p>,
}

/// The stretch that is being counted, and the pieces before it.
struct OpenStretch<'p> {
    finder: StepFinder<'p>,
    pieces: Vec<Piece<'p>>,
    /// The latest timestamp that is not among the pieces. No other thread can run on this stack during a stretch, so
    /// the merger needs none of the earlier ones.
    time: Option<u64>,
    /// `None` if no stretch is open.
    first: Option<InstructionRef<'p>>,
    last: StepEnd,
    total: PackedCounts,
    /// The calls that have not returned, outermost first.
    calls: Vec<StepEnd>,
    /// By place. Only those that are `touched` hold anything.
    rows: Vec<PlaceRow>,
    touched: Vec<PlaceId>,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct PlaceRow {
    own: PackedCounts,
    /// While the place has a call open, this lacks the running total.
    inclusive: PackedCounts,
    called: u32,
    jumped_to: u32,
    open_calls: u32,
}

impl From<PlaceRow> for PlaceCounts {
    fn from(row: PlaceRow) -> Self {
        let own = FlowCounts { run: row.own.into(), called: row.called.into(), jumped_to: row.jumped_to.into() };
        Self { own, inclusive: row.inclusive.into() }
    }
}

impl<'p> Summarizer<'p> {
    /// Places get the numbers that they have in `symbolizer`, which must not show inlining.
    pub fn new(program: &'p Program, symbolizer: Symbolizer<'p>) -> Self {
        let open = OpenStretch {
            finder: StepFinder::new(program, symbolizer),
            pieces: Vec::new(),
            time: None,
            first: None,
            last: StepEnd::NONE,
            total: PackedCounts::NONE,
            calls: Vec::new(),
            rows: Vec::new(),
            touched: Vec::new(),
        };
        Self { steps: None, open }
    }
}

impl<'p> Condenser for Summarizer<'p> {
    type Piece = Piece<'p>;

    fn condense(&mut self, packets: &[Packet], pieces: &mut Vec<Piece<'p>>) {
        let (steps, open) = (self.steps.get_or_insert_default(), &mut self.open);
        for (place, packet) in packets.iter().enumerate() {
            steps.prefetch_after(packets, place);
            match packet {
                Packet::Path(path) => open.take_path(path, steps),
                Packet::Timestamp(time) => open.time = Some(*time),
                Packet::Cycles(_) => {}
                _ => {
                    open.close();
                    open.pieces.push(Piece::Packet(*packet));
                }
            }
        }
        open.close();
        std::mem::swap(pieces, &mut open.pieces);
    }
}

impl OpenStretch<'_> {
    #[inline(always)]
    fn take_path(&mut self, path: &BlockPath, steps: &mut StepCache) {
        let mut rest = Some(StepKey::of(path));
        while let Some(key) = rest {
            let step = steps.slot(key);
            if step.key != key {
                *step = self.finder.find(key);
                self.make_rows();
            }
            self.take_step(step);
            rest = key.after(step);
        }
    }

    #[inline]
    fn make_rows(&mut self) {
        if self.rows.len() < self.finder.symbolizer.all().len() {
            self.rows.resize(self.finder.symbolizer.all().len(), PlaceRow::default());
        }
    }

    /// Applies the branch that leads to a step, and counts the step.
    #[inline(always)]
    fn take_step(&mut self, step: &Step) {
        let is_at = |end: &StepEnd| end.offset == step.start.offset && end.view == step.key.view;
        let (mut is_called, mut is_jumped_to) = (false, false);
        match self.last.transfer {
            _ if self.total.is_half_full() => self.start_stretch(step),
            Transfer::Return if self.calls.last().is_some_and(is_at) => self.end_call(),
            Transfer::Call if !step.start.is_special && !is_at(&self.last) => {
                self.begin_call();
                is_called = true;
            }
            Transfer::None => {}
            Transfer::Jump => is_jumped_to = step.start.is_entry & !step.shares_function_with(&self.last),
            Transfer::IndirectJump if step.shares_function_with(&self.last) => {}
            Transfer::IndirectJump if step.start.is_entry => is_jumped_to = true,
            _ => self.land_otherwise(step),
        }
        self.last = step.end;
        let row =
            if step.is_divided { self.count_divided_block(step) } else { self.count(step.end.place, step.counts) };
        row.called += u32::from(is_called);
        row.jumped_to += u32::from(is_jumped_to);
    }

    #[inline(always)]
    fn count(&mut self, place: PlaceId, counts: PackedCounts) -> &mut PlaceRow {
        self.total += counts;
        let row = &mut self.rows[place.index()];
        if row.own == PackedCounts::NONE {
            self.touched.push(place);
        }
        row.own += counts;
        row.inclusive += counts.only_if(row.open_calls == 0);
        row
    }

    /// Returns the row of the place that the block starts in.
    #[inline(never)]
    fn count_divided_block(&mut self, step: &Step) -> &mut PlaceRow {
        let range = step.end.range(self.finder.program);
        if let RangeSymbols::Across(span) = self.finder.symbolizer.of_range(&range) {
            let shares: smallvec::SmallVec<[_; 8]> =
                self.finder.symbolizer.shares(span, RunCounts::of(&range)).collect();
            for (place, share) in shares {
                self.count(place, share.into());
            }
        }
        &mut self.rows[self.finder.symbolizer.of_target(&BranchTarget::Ran(range.first())).index()]
    }

    #[inline(always)]
    fn begin_call(&mut self) {
        let row = &mut self.rows[self.last.place.index()];
        row.inclusive -= self.total.only_if(row.open_calls == 0);
        row.open_calls += 1;
        self.calls.push(self.last);
    }

    #[inline(always)]
    fn end_call(&mut self) {
        if let Some(call) = self.calls.pop() {
            let row = &mut self.rows[call.place.index()];
            row.open_calls -= 1;
            row.inclusive += self.total.only_if(row.open_calls == 0);
        }
    }

    /// Starts another stretch at a step, unless a jump only led there from the cold part of its function.
    #[inline(never)]
    fn land_otherwise(&mut self, step: &Step) {
        let StepFinder { program, functions, .. } = &mut self.finder;
        let first = InstructionRef::first_of(program.view(step.key.view), step.key.first);
        if self.last.transfer != Transfer::IndirectJump
            || !functions.is_plain_jump(self.last.range(program).last(), &BranchTarget::Ran(first))
        {
            self.start_stretch(step);
        }
    }

    #[inline(never)]
    fn start_stretch(&mut self, step: &Step) {
        self.close();
        self.first = Some(InstructionRef::first_of(self.finder.program.view(step.key.view), step.key.first));
    }

    /// Adds the open stretch to the pieces, and the time after it.
    #[inline(never)]
    fn close(&mut self) {
        if let Some(first) = self.first.take() {
            let program = self.finder.program;
            let open_calls = self.calls.iter().map(|call| call.range(program)).collect();
            while !self.calls.is_empty() {
                self.end_call();
            }
            let total = RunCounts::from(std::mem::take(&mut self.total));
            let last = std::mem::replace(&mut self.last, StepEnd::NONE).range(program);
            let take_row = |place: PlaceId| (place, std::mem::take(&mut self.rows[place.index()]).into());
            let places = self.touched.drain(..).map(take_row).collect();
            let leap = Leap { first, last, instructions: total.instructions, open_calls };
            self.pieces.push(Piece::Stretch(Box::new(Stretch { leap, total, places })));
        }
        self.pieces.extend(self.time.take().map(|time| Piece::Packet(Packet::Timestamp(time))));
    }
}
