//! Runs a decode into a consumer of single calls.

use std::convert::Infallible;
use std::{iter, mem};

use super::run::DecodedChunks;
use super::{Outcome, Session};
use crate::analysis::call_tree::{PlaceDetail, RunCutter, RunPiece, Symbolizer};
use crate::analysis::calls::{CallSelector, CallSink, CallSummary};
use crate::analysis::stacks::{Foresight, StackReplay, WithForesight};
use crate::analysis::timeline::{Timeline, TimelineEntry, TimelineNames, TraceClocks};
use crate::code::Program;
use crate::queue::{CondensedChunks, MergeSlice, Merger, fetch_ahead};
use crate::workers::{Pending, Priority, Workers};

/// How many pieces a timeline takes before its entries are looked at, so that those are still in the cache.
const PIECES_AT_A_TIME: usize = 512;
/// The merger may ask for megabytes of trace at once. The workers prepare so many more jobs while the timeline is busy.
const JOBS_AHEAD: usize = 16;
/// How many entries are worth a job.
const LEAST_ENTRIES: usize = 1 << 11;
/// With so many entries ready, the timeline waits for the job that is under way.
const MOST_ENTRIES: usize = 1 << 17;

/// What came of following the calls.
pub struct FollowedCalls<'s, S> {
    pub selector: CallSelector<'s>,
    pub sink: S,
    pub names: TimelineNames<'s>,
    pub outcome: Outcome<'s>,
}

/// All that sums up a timeline's entries. It goes from one job to the next.
struct Summing<'s> {
    selector: CallSelector<'s>,
    summary: CallSummary,
    entries: Vec<TimelineEntry<'s>>,
}

impl<'s> Summing<'s> {
    /// Starts a job for the entries that are ready.
    fn take_over(mut self, timeline: &mut Timeline<'s>, workers: &Workers<'s>) -> Pending<'s, Self> {
        if let (Some(entries), names) = timeline.entries() {
            self.selector.learn_names(entries, names);
            mem::swap(entries, &mut self.entries);
        }
        workers.start_as(Priority::Relief, move |_| {
            self.selector.take(&mut self.entries, &(), &mut self.summary);
            self
        })
    }
}

/// Has the workers sum up a timeline's entries as they come, one job at a time.
struct SummingJobs<'w, 's> {
    workers: &'w Workers<'s>,
    /// It is `None` only while it is being replaced.
    job: Option<Pending<'s, Summing<'s>>>,
}

impl<'s> SummingJobs<'_, 's> {
    /// Starts the next job if the entries that are ready are worth one, or if they are too many to keep.
    fn keep_up_with(&mut self, timeline: &mut Timeline<'s>) {
        let ready = timeline.entries().0.map_or(0, |entries| entries.len());
        if let Some(job) = self.job.take_if(|job| ready >= LEAST_ENTRIES && job.is_ready() || ready >= MOST_ENTRIES) {
            self.job = Some(job.wait().take_over(timeline, self.workers));
        }
    }

    fn finish(self, timeline: &mut Timeline<'s>) -> Summing<'s> {
        timeline.finish();
        let summing = self.job.expect("each job that is taken is replaced").wait();
        summing.take_over(timeline, self.workers).wait()
    }
}

impl Session {
    /// The clocks that calls can be measured by.
    pub fn clocks(&self) -> TraceClocks {
        let has_cycles = self.recording().units.iter().any(|unit| unit.protocol.has_cycle_counts());
        TraceClocks { has_time: self.has_time(), has_cycles }
    }

    /// Gives a sink the calls that pass the filter and the selector. `between` is called again and again, and once at
    /// the end, so that results can be written as they come.
    pub fn follow_calls<'s, S: CallSink<'s>, E>(
        &'s self,
        shows_inlining: bool,
        mut selector: CallSelector<'s>,
        mut sink: S,
        mut between: impl FnMut(&mut S, &TimelineNames<'s>) -> Result<(), E>,
    ) -> Result<FollowedCalls<'s, S>, E> {
        let mut timeline = self.timeline(shows_inlining);
        let mut pass_on = |timeline: &mut Timeline<'s>| {
            let (entries, names) = timeline.entries();
            if let Some(entries) = entries {
                selector.learn_names(entries, names);
                selector.take(entries, names, &mut sink);
            }
            between(&mut sink, names)
        };
        let outcome = if self.needs_ranges(shows_inlining) {
            self.replay_in_steps(&mut timeline, &mut pass_on)?
        } else {
            let foresight = self.foresight();
            self.run(self.order, |workers, chunks| {
                self.replay_runs(workers, chunks, foresight, &mut timeline, &mut pass_on)
            })?
            .1
        };
        timeline.finish();
        pass_on(&mut timeline)?;
        Ok(FollowedCalls { selector, sink, names: timeline.into_names(), outcome })
    }

    /// Like [`Self::follow_calls`] for a summary, which the workers make while the timeline goes on.
    pub fn summarize_calls<'s>(
        &'s self,
        shows_inlining: bool,
        selector: CallSelector<'s>,
        summary: CallSummary,
    ) -> FollowedCalls<'s, CallSummary> {
        if self.needs_ranges(shows_inlining) {
            let Ok(followed) = self.follow_calls::<_, Infallible>(shows_inlining, selector, summary, |_, _| Ok(()));
            return followed;
        }
        let (mut timeline, foresight) = (self.timeline(false), self.foresight());
        let summing = Summing { selector, summary, entries: Vec::new() };
        let Ok((Summing { selector, summary, .. }, outcome)) = self.run(self.order, |workers, chunks| {
            let mut jobs = SummingJobs { workers, job: Some(summing.take_over(&mut timeline, workers)) };
            self.replay_runs::<Infallible>(workers, chunks, foresight, &mut timeline, &mut |timeline| {
                jobs.keep_up_with(timeline);
                Ok(())
            })
            .map(|()| jobs.finish(&mut timeline))
        });
        FollowedCalls { selector, sink: summary, names: timeline.into_names(), outcome }
    }

    fn timeline(&self, shows_inlining: bool) -> Timeline<'_> {
        Timeline::new(self.recording(), self.program(), self.clocks(), self.filter.tests_locations())
            .with_inlining(shows_inlining)
    }

    /// A filter judges each range, and inlined functions change within a run.
    fn needs_ranges(&self, shows_inlining: bool) -> bool {
        shows_inlining || !self.filter.is_open()
    }

    /// Like [`Self::replay_in_steps`], but from call to call.
    fn replay_runs<'s, E>(
        &'s self,
        workers: &Workers<'s>,
        chunks: &mut DecodedChunks<'_, 's>,
        foresight: Foresight<'s>,
        timeline: &mut Timeline<'s>,
        between: &mut dyn FnMut(&mut Timeline<'s>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (program, symbolizer) = (self.program(), Symbolizer::new(self.program(), PlaceDetail::Function));
        let runs = CondensedChunks::new(workers, chunks, || RunCutter::new(program, symbolizer.fork()));
        let mut merger = Merger::new(runs, self.order);
        let (mut replay, mut foreseen) = (StackReplay::new(program), WithForesight::new(foresight, timeline));
        iter::from_fn(|| {
            merger.next_slice(|slice| take_runs(program, slice, &mut replay, &mut foreseen))?;
            merger.source_mut().work_ahead(JOBS_AHEAD);
            Some(between(foreseen.observer))
        })
        .collect()
    }
}

fn take_runs<'s>(
    program: &'s Program,
    slice: &mut MergeSlice<'_, RunPiece>,
    replay: &mut StackReplay<'s>,
    foreseen: &mut WithForesight<'_, 's, Timeline<'s>>,
) {
    let queue = slice.chunk.queue;
    replay.turn_to(&slice.chunk.with_packets(Vec::new()), foreseen);
    let pieces = slice.rest();
    for (place, piece) in slice.take(PIECES_AT_A_TIME).enumerate() {
        fetch_ahead(pieces, place);
        match piece {
            RunPiece::Packet(packet) => replay.take_packet(queue, packet, foreseen),
            RunPiece::Run(run) => {
                let leap = run.leap(program);
                replay.leap(queue, &leap, foreseen, |it| it.observer.take_run(leap.first, leap.instructions));
            }
        }
    }
}
