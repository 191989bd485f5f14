//! Has the workers count the inside of each chunk, and passes on what is left of it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::counts::Counts;
use super::inner::InnerCounter;
use crate::code::Program;
use crate::queue::{Chunk, Delivery, Packet, Run, Supply, Timed};
use crate::workers::{Pending, PerWorker, Workers};

pub enum Remnant {
    Packet(Packet),
    /// Stands for the runs from `first` to `last`, which were counted.
    Counted {
        first: Run,
        last: Run,
    },
}

impl Timed for Remnant {
    fn time(&self) -> Option<u64> {
        if let Self::Packet(packet) = self { packet.time() } else { None }
    }
}

pub struct Thinning<'w, 'p, S> {
    program: &'p Program,
    workers: &'w Workers<'p>,
    source: S,
    counters: Arc<PerWorker<InnerCounter<'p>>>,
    /// For each lane.
    under_way: Vec<VecDeque<Pending<'p, Vec<Delivery<Remnant>>>>>,
}

impl<'w, 'p, S: Supply> Thinning<'w, 'p, S> {
    pub fn new(program: &'p Program, workers: &'w Workers<'p>, source: S) -> Self {
        let counters = Arc::new(PerWorker::new(workers.count(), || InnerCounter::new(program)));
        let under_way = source.lanes().iter().map(|_| VecDeque::new()).collect();
        Self { program, workers, source, counters, under_way }
    }

    pub fn source(&self) -> &S {
        &self.source
    }

    /// To be called once all is drained.
    pub fn finish(self) -> (Vec<Counts<'p>>, S) {
        let counters: Vec<_> = self.counters.replace_all(|| InnerCounter::new(self.program));
        let jobs: Vec<_> = counters.into_iter().map(|counter| self.workers.start(|_| counter.into_counts())).collect();
        (jobs.into_iter().map(Pending::wait).collect(), self.source)
    }
}

impl<S: Supply> Supply<Remnant> for Thinning<'_, '_, S> {
    fn lanes(&self) -> Vec<usize> {
        self.source.lanes()
    }

    fn pull(&mut self, lane: usize) -> Option<Vec<Delivery<Remnant>>> {
        let depth = self.workers.backlog().div_ceil(self.under_way.len());
        while self.under_way[lane].len() < depth
            && let Some(deliveries) = self.source.pull(lane)
        {
            let (program, counters) = (self.program, Arc::clone(&self.counters));
            self.under_way[lane].push_back(self.workers.start(move |worker| {
                let counter = &mut counters.get(worker);
                let thin = |Delivery { chunks, end, window_end }| {
                    let chunks = chunks.into_iter().map(|(stream, chunk)| (stream, thin(program, &chunk, counter)));
                    Delivery { chunks: chunks.collect(), end, window_end }
                };
                deliveries.into_iter().map(thin).collect()
            }));
        }
        self.under_way[lane].pop_front().map(Pending::wait)
    }
}

fn thin(program: &Program, chunk: &Chunk, counter: &mut InnerCounter<'_>) -> Chunk<Remnant> {
    let is_event = |packet: &Packet| !matches!(packet, Packet::Run(_) | Packet::Timestamp(_) | Packet::Cycles(_));
    let as_run = |packet: &Packet| if let Packet::Run(run) = *packet { Some(run) } else { None };
    let closes_a_range =
        |packet: &Packet| as_run(packet).is_some_and(|run| run.last_range(program).ends_in_taken_branch());
    let mut remnants = Vec::new();
    for stretch in chunk.packets.split_inclusive(is_event) {
        let (head, rest) = stretch.split_at(stretch.iter().position(closes_a_range).map_or(stretch.len(), |at| at + 1));
        let (inside, tail) = rest.split_at(rest.iter().rposition(closes_a_range).map_or(0, |at| at + 1));
        remnants.extend(head.iter().copied().map(Remnant::Packet));
        if let Some((first, last)) = inside.iter().find_map(as_run).zip(inside.last().and_then(as_run)) {
            counter.count(inside);
            remnants.push(Remnant::Counted { first, last });
            remnants.extend(inside.iter().rfind(|packet| packet.time().is_some()).copied().map(Remnant::Packet));
        }
        remnants.extend(tail.iter().copied().map(Remnant::Packet));
    }
    Chunk {
        queue: chunk.queue,
        ring: chunk.ring,
        recorded: chunk.recorded,
        trace_id: chunk.trace_id,
        packets: remnants,
        spares: None,
    }
}
