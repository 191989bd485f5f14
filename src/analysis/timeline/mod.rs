//! A track for each thread, with the start and the end of each call, its pauses and its exceptions.

mod clocks;
mod entry;
mod interpolation;
mod observer;
mod open_calls;
mod reading;
mod row;

use std::collections::BTreeMap;

pub use entry::{
    CallKind, CallStart, Coroutine, Mark, PauseCause, TimelineEntry, TimelineNames, Track, TrackChange, TrackId,
};
pub use reading::{Reading, TimeAxis, TraceClocks};

use self::clocks::TrackClocks;
use self::open_calls::OpenCalls;
use self::row::{Activity, FrameMatch, ThreadRow};
use crate::analysis::call_tree::{BlockSpan, PlaceDetail, PlaceId, Symbolizer};
use crate::analysis::stacks::{BranchTarget, SuspensionId};
use crate::code::{InstructionRef, Location, Program};
use crate::input::Recording;
use crate::queue::{Context, Range};

/// With more suspended stacks than this, the calls of the oldest are ended.
const MOST_SUSPENDED: usize = 1 << 16;

/// Turns the flow of execution into the entries of a timeline, as they become known.
pub struct Timeline<'p> {
    recording: &'p Recording,
    program: &'p Program,
    symbolizer: Symbolizer<'p>,
    /// Whether ranges are left out for their code, rather than for their thread or their time.
    filters_code: bool,
    shows_inlining: bool,
    clocks: TrackClocks<'p>,
    names: TimelineNames<'p>,
    /// By stack.
    rows: Vec<ThreadRow<'p>>,
    suspended: BTreeMap<SuspensionId, OpenCalls>,
    /// For each queue, the row that ran on it last.
    last_rows: Vec<Option<usize>>,
    queue: usize,
    row: usize,
    /// The function that the current row runs, as long as a range in it needs only to be counted.
    running: Option<PlaceId>,
    /// The instructions that the clocks have not been told of.
    uncounted: u64,
}

impl<'p> Timeline<'p> {
    pub fn new(recording: &'p Recording, program: &'p Program, clocks: TraceClocks, filters_code: bool) -> Self {
        Self {
            recording,
            program,
            symbolizer: Symbolizer::new(program, PlaceDetail::Function),
            filters_code,
            shows_inlining: false,
            clocks: TrackClocks::new(clocks),
            names: TimelineNames::default(),
            rows: Vec::new(),
            suspended: BTreeMap::new(),
            last_rows: Vec::new(),
            queue: 0,
            row: 0,
            running: None,
            uncounted: 0,
        }
    }

    /// Says whether each run through an inlined function counts as a call.
    #[must_use]
    pub fn with_inlining(self, shows_inlining: bool) -> Self {
        Self { symbolizer: self.symbolizer.with_inlining(shows_inlining), shows_inlining, ..self }
    }

    /// The entries that are ready to be taken out, and their names. None is until something has run.
    pub fn entries(&mut self) -> (Option<&mut Vec<TimelineEntry<'p>>>, &TimelineNames<'p>) {
        (Some(self.clocks.entries()).filter(|_| !self.names.functions.is_empty()), &self.names)
    }

    pub fn into_names(self) -> TimelineNames<'p> {
        self.names
    }

    /// Takes instructions that ran in the function of the first, in the place of their ranges.
    #[inline]
    pub fn take_run(&mut self, first: InstructionRef<'p>, instructions: u64) {
        let function = self.symbolizer.of_target(&BranchTarget::Ran(first));
        if self.running != Some(function) {
            self.run_in(function, first);
        }
        self.uncounted += instructions;
    }

    /// Ends the calls that are still open at their thread's last instruction, which makes all entries ready.
    pub fn finish(&mut self) {
        self.count_instructions();
        self.rows.iter_mut().for_each(|row| row.cut(&mut self.clocks));
        self.suspended.values_mut().for_each(|calls| calls.cut(&mut self.clocks));
        self.clocks.finish();
    }

    /// Tells the clocks what has run. It comes first whenever anything else than a range is taken.
    #[inline]
    fn count_instructions(&mut self) {
        self.running = None;
        if self.uncounted > 0 {
            self.clocks.run(Some(self.rows[self.row].calls.track), std::mem::take(&mut self.uncounted));
        }
    }

    fn add_track(&mut self, Context { thread, cpu, .. }: Context, coroutine: Option<Coroutine>) -> TrackId {
        let id = self.clocks.add_track();
        self.names.tracks.push(Track { thread, name: self.program.history.name(&thread), cpu, coroutine });
        id
    }

    /// Names the current row, after giving it a new track if its thread is another process's.
    fn introduce(&mut self, context: Context) {
        while self.rows.len() <= self.row {
            let track = self.add_track(Context::UNKNOWN, None);
            self.rows.push(ThreadRow::new(Context::UNKNOWN, track));
        }
        let row = &mut self.rows[self.row];
        let old = std::mem::replace(&mut row.context, context);
        if old.thread == context.thread && old != Context::UNKNOWN {
            return;
        }
        if old != Context::UNKNOWN
            && old.thread.process != context.thread.process
            && old.thread.pid != context.thread.pid
        {
            row.cut(&mut self.clocks);
            let forgotten_frames = row.forgotten_frames + row.depth;
            self.rows[self.row] =
                ThreadRow { forgotten_frames, ..ThreadRow::new(context, self.add_track(context, None)) };
        } else {
            let Context { thread, cpu, .. } = context;
            let track = &mut self.names.tracks[row.own_track.index()];
            *track = Track { thread, cpu, name: self.program.history.name(&thread), ..*track };
        }
    }

    /// Makes sure that a row runs on the current queue.
    #[inline]
    fn resume_row(&mut self, row: usize) {
        if self.last_rows[self.queue] != Some(row) {
            self.stop_queue(PauseCause::OtherThread);
            self.last_rows[self.queue] = Some(row);
        }
        if self.rows[row].has_left_stack {
            self.start_coroutine(row);
        }
        self.rows[row].resume(self.queue, &mut self.clocks);
    }

    /// Stops the queue's thread, unless it has gone on elsewhere since.
    fn stop_queue(&mut self, cause: PauseCause<'p>) {
        let Some(row) = self.last_rows[self.queue].map(|row| &mut self.rows[row]) else { return };
        if matches!(row.activity, Activity::Running(queue) if queue == self.queue) {
            row.stop(Some(cause), &mut self.clocks);
        }
    }

    /// Sets a row's calls aside with their track, to go on when their stack is resumed.
    fn suspend(&mut self, row: usize, suspension: SuspensionId) {
        let row = &mut self.rows[row];
        if std::mem::replace(&mut row.has_left_stack, true) {
            return;
        }
        row.mark_exception(&mut self.clocks);
        row.stop(None, &mut self.clocks);
        row.frame_match = FrameMatch::Same;
        if row.shared_track == Some(row.calls.track) {
            row.shared_suspension = Some(suspension);
        }
        let none = OpenCalls::new(row.calls.track);
        self.suspended.insert(suspension, std::mem::replace(&mut row.calls, none));
        if self.suspended.len() > MOST_SUSPENDED
            && let Some((_, mut oldest)) = self.suspended.pop_first()
        {
            oldest.cut(&mut self.clocks);
        }
    }

    #[cold]
    fn start_coroutine(&mut self, row: usize) {
        self.rows[row].coroutines += 1;
        let track = self.add_coroutine_track(row, self.rows[row].coroutines);
        self.rows[row].move_to(OpenCalls::new(track), None);
    }

    /// Goes on with a stack that has frames already, but may be any of those that were suspended.
    #[cold]
    fn resume_unidentified(&mut self, row: usize) {
        if let Some(mut earlier) = self.rows[row].shared_suspension.take().and_then(|id| self.suspended.remove(&id)) {
            earlier.cut(&mut self.clocks);
        }
        let track = self.rows[row].shared_track.unwrap_or_else(|| self.add_coroutine_track(row, 0));
        self.rows[row].shared_track = Some(track);
        self.rows[row].move_to(OpenCalls::new(track), None);
    }

    fn add_coroutine_track(&mut self, row: usize, number: u32) -> TrackId {
        let ThreadRow { context, own_track, .. } = self.rows[row];
        self.add_track(context, Some(Coroutine { parent: own_track, number }))
    }

    /// Makes the current row run in a function, from an instruction on.
    fn run_in(&mut self, function: PlaceId, first: InstructionRef<'p>) {
        self.count_instructions();
        self.resume_row(self.row);
        let row = &mut self.rows[self.row];
        row.level = row.context.level;
        row.is_lost = false;
        row.finish_restoring(row.level, &mut self.clocks);
        self.go_to(self.row, function, first.into());
        self.running = Some(function);
    }

    #[cold]
    fn run_across(&mut self, range: &Range<'p>, span: BlockSpan) {
        let mut first = range.first();
        for (function, instructions) in self.symbolizer.stretches(span).collect::<Vec<_>>() {
            if self.running != Some(function) {
                self.run_in(function, first);
            }
            self.uncounted += u64::from(instructions);
            first = range.site_after(first, instructions);
        }
    }

    /// Takes a row to a place, wherever it is. `at` is an address in that.
    #[inline]
    fn go_to(&mut self, row: usize, place: PlaceId, at: Location<'p>) {
        let function = if self.shows_inlining { self.symbolizer.nesting(place)[0] } else { place };
        if self.rows[row].calls.running() != Some(function) {
            self.enter(row, function, at);
        }
        if self.shows_inlining {
            let inlined = &self.symbolizer.nesting(place)[1..];
            inlined.iter().for_each(|&function| self.names.add(function, &self.symbolizer, || None));
            self.rows[row].calls.set_inlined(inlined, &mut self.clocks);
        }
    }

    /// Takes a row to a function that it does not run yet.
    #[inline]
    fn enter(&mut self, row: usize, function: PlaceId, at: Location<'p>) {
        self.names.add(function, &self.symbolizer, || function_start(at));
        let row = &mut self.rows[row];
        if row.calls.running().is_none() {
            let (site, is_seen) = (row.site.take(), std::mem::take(&mut row.is_call_seen));
            row.calls.begin(CallStart { function, site, is_seen, kind: CallKind::Call }, &mut self.clocks);
        } else {
            let is_entry = self.names.function(function).is_entered_at(at);
            row.calls.jump(function, is_entry, &mut self.clocks);
        }
    }
}

fn function_start(at: Location<'_>) -> Option<Location<'_>> {
    let image = at.loaded_image?;
    let nameless = || image.nameless_function(at.address).map(|function| function.start);
    Some(Location { address: image.symbol(at.address).map(|symbol| symbol.start).or_else(nameless)?, ..at })
}
