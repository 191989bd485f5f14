//! Keeps the workers decoding ahead of the drain, and stitches their pieces together.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::follow::Output;
use super::frames::starts_with_barrier;
use super::lanes::{Share, share_out};
use super::piece::{Decoded, Opening, Scratch, Section, Work, decode_cut};
use super::plan::{Cut, Plan};
use super::source::SourceDecoder;
use super::trace::Trace;
use crate::base::TraceId;
use crate::input::{Fragment, Framing, UnitId};
use crate::queue::{Chunk, Delivery, Order, QueueId, Supply, Tally};
use crate::workers::{Pending, PerWorker, WorkerId, Workers};

/// The bytes of a piece, for each source in it. Its packets then fit in a core's own cache.
const PIECE_PER_SOURCE: usize = 128 << 10;
/// A sink's sources are seldom all busy, so pieces grow for this many only.
const MOST_BUSY_SOURCES: usize = 8;
/// How much trace all lanes have in pieces at once, roughly.
const TRACE_IN_FLIGHT: usize = 8 << 20;
const SMALLEST_PIECE: usize = 16 << 10;

type Piece<'t> = Vec<(Cut<'t>, Vec<Section<'t>>)>;

/// A decode under way.
pub struct Decoding<'w, 't> {
    trace: &'t Trace,
    workers: &'w Workers<'t>,
    scratch: Arc<PerWorker<Option<Scratch>>>,
    lanes: Vec<Lane<'t>>,
    tally: Tally,
    bytes_done: u64,
}

struct Lane<'t> {
    plan: Plan<'t>,
    streams: usize,
    under_way: VecDeque<Pending<'t, Piece<'t>>>,
    /// The decoders in the middle of the current fragment.
    open: BTreeMap<(TraceId, UnitId), Box<SourceDecoder<'t>>>,
    /// Whether a gap came just before what the open decoders are reading.
    follows_gap: bool,
}

impl<'w, 't> Decoding<'w, 't> {
    pub(super) fn new(trace: &'t Trace, workers: &'w Workers<'t>, order: Order) -> Self {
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
            open: BTreeMap::new(),
            follows_gap: false,
        };
        let scratch = Arc::new(PerWorker::new(workers.count(), || None));
        let lanes = lanes.into_iter().map(lane).collect();
        let mut decoding = Self { trace, workers, scratch, lanes, tally: Tally::default(), bytes_done: 0 };
        (0..decoding.lanes.len()).for_each(|lane| decoding.start_jobs(lane));
        decoding
    }

    /// The totals of all that has been decoded so far.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// How many bytes of the fragments have been decoded so far.
    pub fn bytes_done(&self) -> u64 {
        self.bytes_done
    }

    fn start_jobs(&mut self, lane: usize) {
        let depth = self.workers.backlog().div_ceil(self.lanes.len());
        let lane = &mut self.lanes[lane];
        while lane.under_way.len() < depth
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

impl Supply for Decoding<'_, '_> {
    fn lanes(&self) -> Vec<usize> {
        self.lanes.iter().map(|lane| lane.streams).collect()
    }

    fn pull(&mut self, lane: usize) -> Option<Vec<Delivery>> {
        let piece = self.lanes[lane].under_way.pop_front()?;
        self.start_jobs(lane);
        let (piece, mut scratch) = (piece.wait(), self.scratch.get(WorkerId::STARTER));
        let deliveries = piece.into_iter().map(|(cut, sections)| {
            self.bytes_done += cut.bytes.len() as u64;
            let fragment = &self.trace.recording.fragments[cut.fragment];
            let (lane, tally, scratch) = (&mut self.lanes[lane], &mut self.tally, scratch.get_or_insert_default());
            let mut seam = Seam { trace: self.trace, cut: &cut, fragment, lane, tally, scratch, chunks: Vec::new() };
            sections.into_iter().for_each(|section| seam.join(section));
            if cut.is_last {
                // A driver that lost the start of a buffer also flags it as truncated.
                let lost_its_start = fragment.framing == Framing::Frames && starts_with_barrier(&fragment.parts[0]);
                seam.close(fragment.gap_after && !lost_its_start);
            }
            Delivery { chunks: seam.chunks, end: cut.end, window_end: cut.window_end }
        });
        Some(deliveries.collect())
    }
}

/// Joins one cut to what came before it.
struct Seam<'a, 't> {
    trace: &'t Trace,
    cut: &'a Cut<'t>,
    fragment: &'t Fragment,
    lane: &'a mut Lane<'t>,
    tally: &'a mut Tally,
    scratch: &'a mut Scratch,
    chunks: Vec<(usize, Chunk)>,
}

impl<'t> Seam<'_, 't> {
    fn join(&mut self, section: Section<'t>) {
        if section.opening != Opening::Continuation {
            self.close(false);
            self.lane.follows_gap = section.opening == Opening::Barrier || self.fragment.gap_before;
        }
        for (id, len) in section.bytes {
            *self.tally.bytes.entry((self.fragment.sink, id)).or_default() += len as u64;
        }
        for (unit, id, work) in section.sources {
            let decoded = match work {
                Work::Done(decoded) => decoded,
                Work::Undone(bytes) => self.carry_on(unit, id, &bytes),
                Work::Guessed { head, guess, rest } => {
                    let mut truth = self.carry_on(unit, id, &head);
                    if truth.decoder == guess {
                        self.deliver(unit, id, truth.output, false);
                        rest
                    } else {
                        self.redo(id, head.len(), &mut truth);
                        truth
                    }
                }
            };
            self.deliver(unit, id, decoded.output, decoded.has_spare_buffer);
            self.lane.open.insert((id, unit), decoded.decoder);
        }
    }

    fn carry_on(&mut self, unit: UnitId, id: TraceId, bytes: &[u8]) -> Decoded<'t> {
        let mut output = Output::default();
        let mut decoder = self.lane.open.remove(&(id, unit)).unwrap_or_else(|| {
            Box::new(SourceDecoder::start(
                self.trace.setting(self.cut.fragment, unit),
                self.lane.follows_gap,
                &mut self.scratch.paths,
                &mut output,
            ))
        });
        decoder.feed(bytes, &mut self.scratch.paths, &mut output);
        Decoded { decoder, output, has_spare_buffer: false }
    }

    /// Decodes a source's bytes from `start` on, after a wrong guess.
    fn redo(&mut self, id: TraceId, start: usize, Decoded { decoder, output, .. }: &mut Decoded<'t>) {
        let Scratch { streams, paths } = self.scratch;
        let bytes = match self.fragment.framing {
            Framing::Raw(_) => self.cut.bytes,
            Framing::Frames => {
                streams.split(self.cut.bytes, self.cut.first_id);
                streams.of(id)
            }
        };
        decoder.feed(&bytes[start..], paths, output);
    }

    fn close(&mut self, precedes_gap: bool) {
        while let Some(((id, unit), decoder)) = self.lane.open.pop_first() {
            let mut output = Output::default();
            decoder.finish(precedes_gap, &mut self.scratch.paths, &mut output);
            self.deliver(unit, id, output, false);
        }
    }

    fn deliver(&mut self, unit: UnitId, trace_id: TraceId, output: Output, has_spare_buffer: bool) {
        self.tally.add(&output.tally);
        let (ring, units) = (self.fragment.ring, self.trace.recording.units.len() as u32);
        let queue = QueueId(if self.fragment.per_thread { units + ring.0 } else { unit.0 });
        let spares = has_spare_buffer.then(|| Arc::clone(&self.trace.spares));
        self.chunks.push((
            unit.0 as usize,
            Chunk { queue, ring, recorded: self.fragment.moment, trace_id, packets: output.packets, spares },
        ));
    }
}
