//! Has the workers count the inside of each chunk, and passes on what is left of it.

use std::sync::Arc;

use super::counts::EdgeCounts;
use super::inner::{CountedPaths, InnerCounter};
use super::totals::WorkerCounts;
use crate::code::{BlockId, Program};
use crate::isa::Kind;
use crate::queue::{BlockPath, Chunk, ChunkSet, ChunkSource, Packet, Timed};
use crate::workers::{JobWindow, Pending, PerWorker, Priority, Workers};

/// What is left of a chunk once its inside is counted.
pub enum Boundary {
    Packet(Packet),
    /// Stands for the paths from `first` to `last`, which were counted but for the range that starts at `open`.
    Counted {
        first: BlockPath,
        last: BlockPath,
        open: Option<BlockId>,
    },
}

impl Timed for Boundary {
    fn time(&self) -> Option<u64> {
        if let Self::Packet(packet) = self { packet.time() } else { None }
    }
}

/// A source of chunks that hold only boundaries, since the workers have counted the rest.
pub struct ParallelCounter<'w, 'p, S> {
    program: &'p Program,
    workers: &'w Workers<'p>,
    source: S,
    counters: Arc<PerWorker<Option<InnerCounter<'p>>>>,
    /// For each sink group.
    windows: Vec<JobWindow<'p, Vec<ChunkSet<Boundary>>>>,
}

impl<'w, 'p, S: ChunkSource> ParallelCounter<'w, 'p, S> {
    pub fn new(program: &'p Program, workers: &'w Workers<'p>, source: S) -> Self {
        let counters = Arc::new(PerWorker::new(workers.count(), || None));
        let groups = source.sink_groups().len();
        let windows = (0..groups).map(|_| JobWindow::new(workers.backlog().div_ceil(groups))).collect();
        Self { program, workers, source, counters, windows }
    }

    /// What the workers counted, once all chunks have been pulled.
    pub fn finish(self) -> EdgeCounts<'p> {
        let settle = |counter: InnerCounter<'p>| self.workers.start(|_| counter.into_totals());
        let jobs: Vec<_> = self.counters.take_all().flatten().map(settle).collect();
        let sum = jobs.into_iter().map(Pending::wait).reduce(WorkerCounts::plus);
        sum.unwrap_or_default().into_counts()
    }
}

impl<S: ChunkSource> ChunkSource<Boundary> for ParallelCounter<'_, '_, S> {
    fn sink_groups(&self) -> Vec<usize> {
        self.source.sink_groups()
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet<Boundary>>> {
        self.windows[group].next(|| {
            let sets = self.source.pull(group)?;
            let (program, counters) = (self.program, Arc::clone(&self.counters));
            Some(self.workers.start_as(Priority::FollowUp, move |worker| {
                let mut counter = counters.get(worker);
                let counter = counter.get_or_insert_with(|| InnerCounter::new(program));
                let count_set = |ChunkSet { chunks, end, window_end }| {
                    let chunks = chunks.into_iter().map(|(unit, chunk)| (unit, count_inside(program, &chunk, counter)));
                    ChunkSet { chunks: chunks.collect(), end, window_end }
                };
                sets.into_iter().map(count_set).collect()
            }))
        })
    }
}

fn count_inside(program: &Program, chunk: &Chunk, counter: &mut InnerCounter<'_>) -> Chunk<Boundary> {
    let (mut boundaries, mut packets, mut starts_a_range) = (Vec::new(), &chunk.packets[..], false);
    while let Some(packet) = packets.split_off_first() {
        match packet {
            Packet::Path(first) if starts_a_range => {
                let CountedPaths { last, open, time, rest } = counter.count(first, packets);
                boundaries.push(Boundary::Counted { first: *first, last: *last, open });
                boundaries.extend(time.copied().map(Boundary::Packet));
                (packets, starts_a_range) = (rest, false);
                continue;
            }
            Packet::Path(path) => {
                let last = path.last_range(program);
                starts_a_range = last.ends_in_taken_branch() && last.ending().kind != Kind::ExceptionReturn;
            }
            Packet::Timestamp(_) | Packet::Cycles(_) => {}
            _ => starts_a_range = false,
        }
        boundaries.push(Boundary::Packet(*packet));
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
