//! Has the workers count the inside of each chunk, and passes on what is left of it.

use std::sync::Arc;

use super::counters::OpenRange;
use super::counts::EdgeCounts;
use super::inner::{CountedPaths, InnerCounter};
use super::origin::OriginDetail;
use super::totals::WorkerCounts;
use super::traces::{TraceCounter, ViewBlock};
use crate::code::Program;
use crate::isa::Kind;
use crate::queue::{BlockPath, Chunk, ChunkSet, ChunkSource, Packet, Timed};
use crate::workers::{JobWindow, Pending, PerWorker, Priority, Workers};

/// What is left of a chunk once its inside is counted.
pub enum Boundary {
    Packet(Packet),
    /// Stands for the paths from `first` to `last`, which were counted but for the range `open`.
    Counted {
        first: BlockPath,
        last: BlockPath,
        open: Option<OpenRange>,
        /// With [`OriginDetail::Branches`], the block whose branch led into `open`.
        source: Option<ViewBlock>,
    },
}

impl Timed for Boundary {
    fn time(&self) -> Option<u64> {
        if let Self::Packet(packet) = self { packet.time() } else { None }
    }
}

/// What one worker counts with.
struct ChunkCounter<'p> {
    ranges: InnerCounter<'p>,
    traces: Option<TraceCounter<'p>>,
}

impl<'p> ChunkCounter<'p> {
    fn new(program: &'p Program, detail: OriginDetail) -> Self {
        let traces = (detail == OriginDetail::Branches).then(|| TraceCounter::new(program));
        Self { ranges: InnerCounter::new(program, detail), traces }
    }
}

/// A source of chunks that hold only boundaries, since the workers have counted the rest.
pub struct ParallelCounter<'w, 'p, S> {
    program: &'p Program,
    workers: &'w Workers<'p>,
    source: S,
    detail: OriginDetail,
    counters: Arc<PerWorker<Option<ChunkCounter<'p>>>>,
    /// For each sink group.
    windows: Vec<JobWindow<'p, Vec<ChunkSet<Boundary>>>>,
}

impl<'w, 'p, S: ChunkSource> ParallelCounter<'w, 'p, S> {
    pub fn new(program: &'p Program, workers: &'w Workers<'p>, source: S, detail: OriginDetail) -> Self {
        let counters = Arc::new(PerWorker::new(workers.count(), || None));
        let groups = source.sink_groups().len();
        let windows = (0..groups).map(|_| JobWindow::new(workers.backlog().div_ceil(groups))).collect();
        Self { program, workers, source, detail, counters, windows }
    }

    /// What the workers counted, once all chunks have been pulled.
    pub fn finish(self) -> EdgeCounts<'p> {
        let (mut jobs, mut all_traces) = (Vec::new(), Vec::new());
        for ChunkCounter { ranges, traces } in self.counters.take_all().flatten() {
            jobs.push(self.workers.start(|_| ranges.into_totals()));
            all_traces.extend(traces);
        }
        let sum = jobs.into_iter().map(Pending::wait).reduce(WorkerCounts::plus);
        let mut counts = sum.unwrap_or_default().into_counts();
        all_traces.into_iter().for_each(|traces| traces.add_to(&mut counts));
        counts
    }
}

impl<S: ChunkSource> ChunkSource<Boundary> for ParallelCounter<'_, '_, S> {
    fn sink_groups(&self) -> Vec<usize> {
        self.source.sink_groups()
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet<Boundary>>> {
        self.windows[group].next(|| {
            let sets = self.source.pull(group)?;
            let (program, detail, counters) = (self.program, self.detail, Arc::clone(&self.counters));
            Some(self.workers.start_as(Priority::FollowUp, move |worker| {
                let mut counter = counters.get(worker);
                let counter = counter.get_or_insert_with(|| ChunkCounter::new(program, detail));
                let count_set = |ChunkSet { chunks, end, window_end }| {
                    let chunks = chunks.into_iter().map(|(unit, chunk)| (unit, count_inside(program, &chunk, counter)));
                    ChunkSet { chunks: chunks.collect(), end, window_end }
                };
                sets.into_iter().map(count_set).collect()
            }))
        })
    }
}

fn count_inside(program: &Program, chunk: &Chunk, counter: &mut ChunkCounter<'_>) -> Chunk<Boundary> {
    let (mut boundaries, mut packets) = (Vec::new(), &chunk.packets[..]);
    // The path before, if it ended in a taken branch.
    let mut previous = None;
    while let Some((packet, later)) = packets.split_first() {
        match (packet, previous) {
            (Packet::Path(first), Some(before)) => {
                let CountedPaths { last, open, time, rest } = counter.ranges.count(before, first, later);
                let counted = &packets[..packets.len() - rest.len()];
                let source = counter.traces.as_mut().and_then(|traces| traces.count(before, counted));
                boundaries.push(Boundary::Counted { first: *first, last: *last, open, source });
                boundaries.extend(time.copied().map(Boundary::Packet));
                packets = rest;
                previous = None;
                continue;
            }
            (Packet::Path(path), None) => {
                let last = path.last_range(program);
                let starts_a_range = last.ends_in_taken_branch() && last.ending().kind != Kind::ExceptionReturn;
                previous = starts_a_range.then_some(path);
            }
            (Packet::Timestamp(_) | Packet::Cycles(_), _) => {}
            _ => previous = None,
        }
        boundaries.push(Boundary::Packet(*packet));
        packets = later;
    }
    Chunk {
        queue: chunk.queue,
        ring: chunk.ring,
        recorded: chunk.recorded,
        trace_id: chunk.trace_id,
        packets: boundaries,
        recycle: None,
    }
}
