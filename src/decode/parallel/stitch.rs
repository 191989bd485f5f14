//! Stitches a piece, which a worker decoded by itself, to the trace before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::job::{Decoded, Opening, Scratch, Section, Work};
use super::split::Cut;
use crate::base::TraceId;
use crate::decode::follow::Output;
use crate::decode::frames::starts_with_barrier;
use crate::decode::input::DecodeInput;
use crate::decode::source::SourceDecoder;
use crate::input::{Fragment, Framing, UnitId};
use crate::queue::{Chunk, ChunkSet, DecodeTotals, QueueId, Recycle};

/// The decoders in the middle of a lane's current fragment.
#[derive(Default)]
pub struct OpenDecoders<'t> {
    by_source: BTreeMap<(TraceId, UnitId), OpenDecoder<'t>>,
    /// Whether a gap came just before what they are reading.
    follows_gap: bool,
}

struct OpenDecoder<'t> {
    decoder: Box<SourceDecoder<'t>>,
    onward: Option<Box<Decoded<'t>>>,
}

/// Joins one cut to what came before it.
pub struct Seam<'a, 't> {
    trace: &'t DecodeInput,
    cut: &'a Cut<'t>,
    fragment: &'t Fragment,
    decoders: &'a mut OpenDecoders<'t>,
    totals: &'a mut DecodeTotals,
    scratch: &'a mut Scratch,
    chunks: Vec<(usize, Chunk)>,
}

impl<'a, 't> Seam<'a, 't> {
    pub fn new(
        trace: &'t DecodeInput,
        cut: &'a Cut<'t>,
        decoders: &'a mut OpenDecoders<'t>,
        totals: &'a mut DecodeTotals,
        scratch: &'a mut Scratch,
    ) -> Self {
        Self {
            trace,
            cut,
            fragment: &trace.recording.fragments[cut.fragment],
            decoders,
            totals,
            scratch,
            chunks: Vec::new(),
        }
    }

    pub fn stitch(mut self, sections: Vec<Section<'t>>) -> ChunkSet {
        sections.into_iter().for_each(|section| self.join(section));
        if self.cut.is_last {
            // A driver that lost the start of a buffer also flags it as truncated.
            let lost_its_start =
                self.fragment.framing == Framing::Frames && starts_with_barrier(&self.fragment.parts[0]);
            self.close(self.fragment.gap_after && !lost_its_start);
        }
        ChunkSet { chunks: self.chunks, end: self.cut.end, window_end: self.cut.window_end }
    }

    fn join(&mut self, section: Section<'t>) {
        if section.opening != Opening::Continuation {
            self.close(false);
            self.decoders.follows_gap = section.opening == Opening::Barrier || self.fragment.gap_before;
        }
        for (id, len) in section.bytes {
            *self.totals.bytes.entry((self.fragment.sink, id)).or_default() += len as u64;
        }
        for (unit, id, work) in section.sources {
            let decoded = match work {
                Work::Done(decoded) => decoded,
                Work::Undone(bytes) => self.carry_on(unit, id, &bytes),
                Work::Guessed { head, guess, rest } => {
                    let onward = self.decoders.by_source.get_mut(&(id, unit)).and_then(|open| open.onward.take());
                    let mut truth = onward.map_or_else(|| self.carry_on(unit, id, &head), |onward| *onward);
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
            self.decoders
                .by_source
                .insert((id, unit), OpenDecoder { decoder: decoded.decoder, onward: decoded.onward });
        }
    }

    fn carry_on(&mut self, unit: UnitId, id: TraceId, bytes: &[u8]) -> Decoded<'t> {
        let mut output = Output::default();
        let mut decoder = self.decoders.by_source.remove(&(id, unit)).map(|open| open.decoder).unwrap_or_else(|| {
            Box::new(SourceDecoder::start(
                self.trace.setting(self.cut.fragment, unit),
                self.decoders.follows_gap,
                &mut self.scratch.paths,
                &mut output,
            ))
        });
        decoder.feed(bytes, &mut self.scratch.paths, &mut output);
        Decoded::new(decoder, output)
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
        while let Some(((id, unit), OpenDecoder { decoder, .. })) = self.decoders.by_source.pop_first() {
            let mut output = Output::default();
            decoder.finish(precedes_gap, &mut self.scratch.paths, &mut output);
            self.deliver(unit, id, output, false);
        }
    }

    fn deliver(&mut self, unit: UnitId, trace_id: TraceId, output: Output, has_spare_buffer: bool) {
        self.totals.add(&output.totals);
        let (ring, units) = (self.fragment.ring, self.trace.recording.units.len() as u32);
        let queue = QueueId(if self.fragment.per_thread { units + ring.0 } else { unit.0 });
        let buffers = has_spare_buffer.then(|| Arc::clone(&self.trace.spares));
        let recycle = Some(Recycle { buffers, progress: None });
        self.chunks.push((
            unit.0 as usize,
            Chunk { queue, ring, recorded: self.fragment.moment, trace_id, packets: output.packets, recycle },
        ));
    }
}
