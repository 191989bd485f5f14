//! Has the workers count the inside of each chunk, and passes on what is left of it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::counts::Counts;
use super::inner::{InnerCounter, Stretch};
use super::totals::Totals;
use crate::code::{BlockId, Program};
use crate::isa::Kind;
use crate::queue::{BlockPath, Chunk, ChunkSet, ChunkSource, Packet, Timed};
use crate::workers::{Pending, PerWorker, Priority, Workers};

pub enum Boundary {
    Packet(Packet),
    /// Stands for the runs from `first` to `last`, which were counted but for the range that starts at `open`.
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

pub struct ParallelCounter<'w, 'p, S> {
    program: &'p Program,
    workers: &'w Workers<'p>,
    source: S,
    counters: Arc<PerWorker<Option<InnerCounter<'p>>>>,
    /// For each sink group.
    under_way: Vec<VecDeque<Pending<'p, Vec<ChunkSet<Boundary>>>>>,
}

impl<'w, 'p, S: ChunkSource> ParallelCounter<'w, 'p, S> {
    pub fn new(program: &'p Program, workers: &'w Workers<'p>, source: S) -> Self {
        let counters = Arc::new(PerWorker::new(workers.count(), || None));
        let under_way = source.sink_groups().iter().map(|_| VecDeque::new()).collect();
        Self { program, workers, source, counters, under_way }
    }

    pub fn source(&self) -> &S {
        &self.source
    }

    /// To be called once all is drained.
    pub fn finish(self) -> (Counts<'p>, S) {
        let settle = |counter: InnerCounter<'p>| self.workers.start(|_| counter.into_totals());
        let jobs: Vec<_> = self.counters.take_all().flatten().map(settle).collect();
        let sum = jobs.into_iter().map(Pending::wait).reduce(Totals::plus);
        (sum.unwrap_or_default().into_counts(), self.source)
    }
}

impl<S: ChunkSource> ChunkSource<Boundary> for ParallelCounter<'_, '_, S> {
    fn sink_groups(&self) -> Vec<usize> {
        self.source.sink_groups()
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet<Boundary>>> {
        let depth = self.workers.backlog().div_ceil(self.under_way.len());
        while self.under_way[group].len() < depth
            && let Some(deliveries) = self.source.pull(group)
        {
            let (program, counters) = (self.program, Arc::clone(&self.counters));
            self.under_way[group].push_back(self.workers.start_as(Priority::FollowUp, move |worker| {
                let mut counter = counters.get(worker);
                let counter = counter.get_or_insert_with(|| InnerCounter::new(program));
                let thin = |ChunkSet { chunks, end, window_end }| {
                    let chunks = chunks.into_iter().map(|(stream, chunk)| (stream, thin(program, &chunk, counter)));
                    ChunkSet { chunks: chunks.collect(), end, window_end }
                };
                deliveries.into_iter().map(thin).collect()
            }));
        }
        self.under_way[group].pop_front().map(Pending::wait)
    }
}

fn thin(program: &Program, chunk: &Chunk, counter: &mut InnerCounter<'_>) -> Chunk<Boundary> {
    let (mut boundaries, mut packets, mut starts_a_range) = (Vec::new(), &chunk.packets[..], false);
    while let Some(packet) = packets.split_off_first() {
        match packet {
            Packet::Path(first) if starts_a_range => {
                let Stretch { last, open, time, rest } = counter.count(first, packets);
                boundaries.push(Boundary::Counted { first: *first, last: *last, open });
                boundaries.extend(time.copied().map(Boundary::Packet));
                (packets, starts_a_range) = (rest, false);
                continue;
            }
            Packet::Path(run) => {
                let last = run.last_range(program);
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
