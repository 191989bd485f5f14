//! Keeps the workers decoding ahead of the merger.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::group::{SinkGroup, sink_groups};
use super::job::{DecodeJob, DecodeScratch, DecodedSlice};
use super::split::Splitter;
use super::stitch::{OpenDecoders, Stitcher};
use crate::decode::input::DecodeInput;
use crate::queue::{ChunkSet, ChunkSource, DecodeTotals, Order};
use crate::workers::{Pending, PerWorker, WorkerId, Workers};

/// The bytes of a job, for each source in it. With fewer, more trace is read twice; with more, packets take more memory.
const JOB_BYTES_PER_SOURCE: usize = 64 << 10;
/// A sink's sources are seldom all busy, so jobs grow for this many only.
const MOST_BUSY_SOURCES: usize = 16;
/// How much trace all groups have in jobs at once, roughly, unless that would leave workers idle.
const TRACE_IN_FLIGHT: usize = 8 << 20;
const SMALLEST_JOB: usize = 16 << 10;

/// A decode under way. It starts jobs on the workers, and stitches their results into chunks in order.
pub struct Scheduler<'w, 't> {
    input: &'t DecodeInput,
    workers: &'w Workers<'t>,
    scratch: Arc<PerWorker<Option<DecodeScratch>>>,
    groups: Vec<ScheduledGroup<'t>>,
    /// How many jobs of each group are under way.
    depth: usize,
    totals: DecodeTotals,
    bytes_done: Arc<AtomicU64>,
}

/// How far the decode of one sink group has got.
struct ScheduledGroup<'t> {
    splitter: Splitter<'t>,
    units: usize,
    under_way: VecDeque<Pending<'t, Vec<DecodedSlice<'t>>>>,
    decoders: OpenDecoders<'t>,
}

impl<'w, 't> Scheduler<'w, 't> {
    pub fn new(input: &'t DecodeInput, workers: &'w Workers<'t>, order: Order) -> Self {
        let recording = &input.recording;
        let groups = sink_groups(recording, order);
        // A thread is on one CPU at a time.
        let shared = recording.fragments.iter().filter(|fragment| !fragment.per_thread);
        let sources = shared.map(|fragment| recording.sinks[fragment.sink.0 as usize].units.len()).max().unwrap_or(1);
        let usual = JOB_BYTES_PER_SOURCE * sources.clamp(1, MOST_BUSY_SOURCES);
        let affordable = (TRACE_IN_FLIGHT / (2 * groups.len().max(1))).max(SMALLEST_JOB);
        let job_size = input.options.piece_size.map_or(usual.min(affordable), usize::from);
        let group = |SinkGroup { units, fragments }| ScheduledGroup {
            splitter: Splitter::new(&recording.fragments, fragments, job_size),
            units,
            under_way: VecDeque::new(),
            decoders: OpenDecoders::default(),
        };
        let scratch = Arc::new(PerWorker::new(workers.count(), || None));
        // The starting thread runs jobs too, and meanwhile the others must not run out of small ones.
        let backlog = workers.backlog() * if sources == 1 && workers.count() > 1 { 2 } else { 1 };
        let jobs = backlog.min((TRACE_IN_FLIGHT / job_size).max(workers.count() + 2));
        let depth = jobs.div_ceil(groups.len().max(1));
        let groups = groups.into_iter().map(group).collect();
        let mut scheduler = Self {
            input,
            workers,
            scratch,
            groups,
            depth,
            totals: DecodeTotals::default(),
            bytes_done: Arc::default(),
        };
        (0..scheduler.groups.len()).for_each(|group| scheduler.start_jobs(group));
        scheduler
    }

    /// The totals of all that has been decoded so far.
    pub fn totals(&self) -> &DecodeTotals {
        &self.totals
    }

    /// How many bytes of the fragments have had their chunks used up. Decoding is megabytes ahead of that.
    pub fn bytes_done(&self) -> u64 {
        self.bytes_done.load(Ordering::Relaxed)
    }

    fn start_jobs(&mut self, group: usize) {
        let group = &mut self.groups[group];
        while group.under_way.len() < self.depth
            && let Some(slices) = group.splitter.next_job()
        {
            let (input, scratch) = (self.input, Arc::clone(&self.scratch));
            group.under_way.push_back(
                self.workers
                    .start(move |worker| DecodeJob(slices).run(input, scratch.get(worker).get_or_insert_default())),
            );
        }
    }
}

impl ChunkSource for Scheduler<'_, '_> {
    fn sink_groups(&self) -> Vec<usize> {
        self.groups.iter().map(|group| group.units).collect()
    }

    fn is_ready(&self, group: usize) -> bool {
        self.groups[group].under_way.front().is_some_and(Pending::is_ready)
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet>> {
        let job = self.groups[group].under_way.pop_front()?;
        self.start_jobs(group);
        let slices = job.wait();
        let mut scratch = self.scratch.get(WorkerId::STARTER);
        let sets = slices.into_iter().map(|DecodedSlice { slice, sections }| {
            let decoders = &mut self.groups[group].decoders;
            let scratch = scratch.get_or_insert_default();
            let mut set = Stitcher::new(self.input, &slice, decoders, &mut self.totals, scratch).stitch(sections);
            divide_progress(slice.bytes.len() as u64, &mut set, &self.bytes_done);
            set
        });
        Some(sets.collect())
    }
}

/// Divides a slice's bytes among its chunks by their packets. What is left over is done already.
fn divide_progress(bytes: u64, ChunkSet { chunks, .. }: &mut ChunkSet, done: &Arc<AtomicU64>) {
    let packets: u64 = chunks.iter().map(|(_, chunk)| chunk.packets.len() as u64).sum();
    let mut left = bytes;
    for (_, chunk) in chunks {
        if let Some(recycle) = &mut chunk.recycle {
            let share = bytes * chunk.packets.len() as u64 / packets.max(1);
            recycle.progress = Some((share, Arc::clone(done)));
            left -= share;
        }
    }
    done.fetch_add(left, Ordering::Relaxed);
}
