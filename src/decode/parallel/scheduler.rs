//! Keeps the workers decoding ahead of the drain.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::group::{Share, share_out};
use super::job::{Scratch, Section, decode_cut};
use super::split::{Cut, Plan};
use super::stitch::{OpenDecoders, Seam};
use crate::decode::input::DecodeInput;
use crate::queue::{ChunkSet, ChunkSource, DecodeTotals, Order};
use crate::workers::{Pending, PerWorker, WorkerId, Workers};

/// The bytes of a piece, for each source in it. Its packets then fit in a core's own cache.
const PIECE_PER_SOURCE: usize = 128 << 10;
/// A sink's sources are seldom all busy, so pieces grow for this many only.
const MOST_BUSY_SOURCES: usize = 8;
/// How much trace all lanes have in pieces at once, roughly, unless that would leave workers idle.
const TRACE_IN_FLIGHT: usize = 8 << 20;
const SMALLEST_PIECE: usize = 16 << 10;

type Piece<'t> = Vec<(Cut<'t>, Vec<Section<'t>>)>;

/// A decode under way.
pub struct Scheduler<'w, 't> {
    trace: &'t DecodeInput,
    workers: &'w Workers<'t>,
    scratch: Arc<PerWorker<Option<Scratch>>>,
    lanes: Vec<Lane<'t>>,
    /// How many pieces of each lane are under way.
    depth: usize,
    totals: DecodeTotals,
    bytes_done: Arc<AtomicU64>,
}

struct Lane<'t> {
    plan: Plan<'t>,
    streams: usize,
    under_way: VecDeque<Pending<'t, Piece<'t>>>,
    decoders: OpenDecoders<'t>,
}

impl<'w, 't> Scheduler<'w, 't> {
    pub fn new(trace: &'t DecodeInput, workers: &'w Workers<'t>, order: Order) -> Self {
        let recording = &trace.recording;
        let lanes = share_out(recording, order);
        // A thread is on one CPU at a time.
        let shared = recording.fragments.iter().filter(|fragment| !fragment.per_thread);
        let sources = shared.map(|fragment| recording.sinks[fragment.sink.0 as usize].units.len()).max().unwrap_or(1);
        let usual = PIECE_PER_SOURCE * sources.div_ceil(2).clamp(1, MOST_BUSY_SOURCES);
        let affordable = (TRACE_IN_FLIGHT / (2 * lanes.len().max(1))).max(SMALLEST_PIECE);
        let piece_size = trace.options.piece_size.map_or(usual.min(affordable), usize::from);
        let lane = |Share { streams, fragments }| Lane {
            plan: Plan::new(&recording.fragments, fragments, piece_size),
            streams,
            under_way: VecDeque::new(),
            decoders: OpenDecoders::default(),
        };
        let scratch = Arc::new(PerWorker::new(workers.count(), || None));
        let pieces = workers.backlog().min((TRACE_IN_FLIGHT / piece_size).max(workers.count() + 2));
        let depth = pieces.div_ceil(lanes.len().max(1));
        let lanes = lanes.into_iter().map(lane).collect();
        let mut decoding =
            Self { trace, workers, scratch, lanes, depth, totals: DecodeTotals::default(), bytes_done: Arc::default() };
        (0..decoding.lanes.len()).for_each(|lane| decoding.start_jobs(lane));
        decoding
    }

    /// The totals of all that has been decoded so far.
    pub fn totals(&self) -> &DecodeTotals {
        &self.totals
    }

    /// How many bytes of the fragments have had their chunks used up. Decoding is megabytes ahead of that.
    pub fn bytes_done(&self) -> u64 {
        self.bytes_done.load(Ordering::Relaxed)
    }

    fn start_jobs(&mut self, lane: usize) {
        let lane = &mut self.lanes[lane];
        while lane.under_way.len() < self.depth
            && let Some(cuts) = lane.plan.next_piece()
        {
            let (trace, scratch) = (self.trace, Arc::clone(&self.scratch));
            lane.under_way.push_back(self.workers.start(move |worker| {
                let mut scratch = scratch.get(worker);
                let scratch = scratch.get_or_insert_default();
                let sections: Vec<_> = cuts.iter().map(|cut| decode_cut(trace, cut, scratch)).collect();
                cuts.into_iter().zip(sections).collect()
            }));
        }
    }
}

impl ChunkSource for Scheduler<'_, '_> {
    fn sink_groups(&self) -> Vec<usize> {
        self.lanes.iter().map(|lane| lane.streams).collect()
    }

    fn pull(&mut self, lane: usize) -> Option<Vec<ChunkSet>> {
        let piece = self.lanes[lane].under_way.pop_front()?;
        self.start_jobs(lane);
        let (piece, mut scratch) = (piece.wait(), self.scratch.get(WorkerId::STARTER));
        let deliveries = piece.into_iter().map(|(cut, sections)| {
            let (decoders, scratch) = (&mut self.lanes[lane].decoders, scratch.get_or_insert_default());
            let mut delivery = Seam::new(self.trace, &cut, decoders, &mut self.totals, scratch).stitch(sections);
            divide_progress(cut.bytes.len() as u64, &mut delivery, &self.bytes_done);
            delivery
        });
        Some(deliveries.collect())
    }
}

/// Divides a cut's bytes among its chunks by their packets. What is left over is done already.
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
