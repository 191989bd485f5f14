//! Has the workers count the inside of each chunk, and passes on what is left of it.

use super::counters::OpenRange;
use super::counts::EdgeCounts;
use super::inner::{CountedPaths, InnerCounter};
use super::origin::OriginDetail;
use super::totals::WorkerCounts;
use super::traces::{TraceCounter, ViewBlock};
use crate::code::Program;
use crate::isa::Kind;
use crate::queue::{BlockPath, Condenser, Packet, Timed};
use crate::workers::{Pending, PerWorker, Workers};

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

/// Counts the inside of chunks, so that they hold only boundaries. Each worker has one.
pub struct ChunkCounter<'p> {
    program: &'p Program,
    detail: OriginDetail,
    /// They are made by the worker, and only if that gets a job.
    counters: Option<Counters<'p>>,
}

struct Counters<'p> {
    ranges: InnerCounter<'p>,
    traces: Option<TraceCounter<'p>>,
}

impl<'p> ChunkCounter<'p> {
    pub fn new(program: &'p Program, detail: OriginDetail) -> Self {
        Self { program, detail, counters: None }
    }

    /// What the workers counted, once all chunks have been pulled.
    pub fn sum(workers: &Workers<'p>, all: &PerWorker<Self>) -> EdgeCounts<'p> {
        let (mut jobs, mut all_traces) = (Vec::new(), Vec::new());
        for Counters { ranges, traces } in all.each().filter_map(|mut counter| counter.counters.take()) {
            jobs.push(workers.start(|_| ranges.into_totals()));
            all_traces.extend(traces);
        }
        let sum = jobs.into_iter().map(Pending::wait).reduce(WorkerCounts::plus);
        let mut counts = sum.unwrap_or_default().into_counts();
        all_traces.into_iter().for_each(|traces| traces.add_to(&mut counts));
        counts
    }
}

impl Condenser for ChunkCounter<'_> {
    type Piece = Boundary;

    fn condense(&mut self, packets: &[Packet], boundaries: &mut Vec<Boundary>) {
        let Self { program, detail, .. } = *self;
        let counters = self.counters.get_or_insert_with(|| Counters {
            ranges: InnerCounter::new(program, detail),
            traces: (detail == OriginDetail::Branches).then(|| TraceCounter::new(program)),
        });
        count_inside(program, packets, counters, boundaries);
    }
}

fn count_inside(program: &Program, mut packets: &[Packet], counter: &mut Counters<'_>, boundaries: &mut Vec<Boundary>) {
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
}
