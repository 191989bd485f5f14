//! Joins a slice, which a worker decoded by itself, to the trace before it: it checks each guess, and decodes again
//! where one was wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::job::{DecodeScratch, DecodedPackets, SectionStart, SliceSection, SourceResult};
use super::split::Slice;
use crate::base::TraceId;
use crate::decode::follow::FollowerOutput;
use crate::decode::frames::starts_with_barrier;
use crate::decode::input::DecodeInput;
use crate::decode::source::SourceDecoder;
use crate::input::{Fragment, Framing, UnitId};
use crate::queue::{Chunk, ChunkSet, DecodeTotals, QueueId, Recycle};

/// The decoders in the middle of a sink group's current fragment.
#[derive(Default)]
pub struct OpenDecoders<'t> {
    by_source: BTreeMap<(TraceId, UnitId), OpenDecoder<'t>>,
    /// Whether a gap came just before what they are reading.
    follows_gap: bool,
}

struct OpenDecoder<'t> {
    decoder: Box<SourceDecoder<'t>>,
    next_head: Option<Box<DecodedPackets<'t>>>,
}

/// Joins one decoded slice to what came before it, and makes chunks of its packets.
pub struct Stitcher<'a, 't> {
    input: &'t DecodeInput,
    slice: &'a Slice<'t>,
    fragment: &'t Fragment,
    decoders: &'a mut OpenDecoders<'t>,
    totals: &'a mut DecodeTotals,
    scratch: &'a mut DecodeScratch,
    chunks: Vec<(usize, Chunk)>,
}

impl<'a, 't> Stitcher<'a, 't> {
    pub fn new(
        input: &'t DecodeInput,
        slice: &'a Slice<'t>,
        decoders: &'a mut OpenDecoders<'t>,
        totals: &'a mut DecodeTotals,
        scratch: &'a mut DecodeScratch,
    ) -> Self {
        Self {
            input,
            slice,
            fragment: &input.recording.fragments[slice.fragment],
            decoders,
            totals,
            scratch,
            chunks: Vec::new(),
        }
    }

    pub fn stitch(mut self, sections: Vec<SliceSection<'t>>) -> ChunkSet {
        sections.into_iter().for_each(|section| self.join(section));
        if self.slice.is_last {
            // A driver that lost the start of a buffer also flags it as truncated.
            let lost_its_start =
                self.fragment.framing == Framing::Frames && starts_with_barrier(&self.fragment.parts[0]);
            self.close(self.fragment.gap_after && !lost_its_start);
        }
        ChunkSet { chunks: self.chunks, end: self.slice.end, window_end: self.slice.window_end }
    }

    fn join(&mut self, section: SliceSection<'t>) {
        if section.start != SectionStart::Continuation {
            self.close(false);
            self.decoders.follows_gap = section.start == SectionStart::Barrier || self.fragment.gap_before;
        }
        for (id, len) in section.bytes {
            *self.totals.bytes.entry((self.fragment.sink, id)).or_default() += len as u64;
        }
        for (unit, id, result) in section.sources {
            let decoded = match result {
                SourceResult::Done(decoded) => decoded,
                SourceResult::Undecoded(bytes) => self.continue_decoding(unit, id, &bytes),
                SourceResult::Guessed { head, guess, rest } => {
                    let next_head = self.decoders.by_source.get_mut(&(id, unit)).and_then(|open| open.next_head.take());
                    let mut actual =
                        next_head.map_or_else(|| self.continue_decoding(unit, id, &head), |next_head| *next_head);
                    if actual.decoder == guess {
                        self.add_chunk(unit, id, actual.output, false);
                        rest
                    } else {
                        self.redo(id, head.len(), &mut actual);
                        actual
                    }
                }
            };
            self.add_chunk(unit, id, decoded.output, decoded.has_spare_buffer);
            self.decoders
                .by_source
                .insert((id, unit), OpenDecoder { decoder: decoded.decoder, next_head: decoded.next_head });
        }
    }

    /// Feeds `bytes` to the source's open decoder, or to a new one if the fragment has had nothing from it yet.
    fn continue_decoding(&mut self, unit: UnitId, id: TraceId, bytes: &[u8]) -> DecodedPackets<'t> {
        let mut output = FollowerOutput::default();
        let mut decoder = self.decoders.by_source.remove(&(id, unit)).map(|open| open.decoder).unwrap_or_else(|| {
            Box::new(SourceDecoder::start(
                self.input.setting(self.slice.fragment, unit),
                self.decoders.follows_gap,
                &mut self.scratch.paths,
                &mut output,
            ))
        });
        decoder.feed(bytes, &mut self.scratch.paths, &mut output);
        DecodedPackets::new(decoder, output)
    }

    /// Decodes a source's bytes from `start` on, after a wrong guess.
    fn redo(&mut self, id: TraceId, start: usize, DecodedPackets { decoder, output, .. }: &mut DecodedPackets<'t>) {
        let DecodeScratch { deformatter, paths } = self.scratch;
        let bytes = match self.fragment.framing {
            Framing::Raw(_) => self.slice.bytes,
            Framing::Frames => {
                deformatter.split(self.slice.bytes, self.slice.first_id);
                deformatter.of(id)
            }
        };
        decoder.feed(&bytes[start..], paths, output);
    }

    /// Ends every open decoder, as at the end of a fragment or at a barrier.
    fn close(&mut self, precedes_gap: bool) {
        while let Some(((id, unit), OpenDecoder { decoder, .. })) = self.decoders.by_source.pop_first() {
            let mut output = FollowerOutput::default();
            decoder.finish(precedes_gap, &mut self.scratch.paths, &mut output);
            self.add_chunk(unit, id, output, false);
        }
    }

    fn add_chunk(&mut self, unit: UnitId, trace_id: TraceId, output: FollowerOutput, has_spare_buffer: bool) {
        self.totals.add(&output.totals);
        let ring = self.fragment.ring;
        let units = self.input.recording.units.len() as u32;
        let queue = QueueId(if self.fragment.per_thread { units + ring.0 } else { unit.0 });
        let buffers = has_spare_buffer.then(|| Arc::clone(&self.input.spares));
        let recycle = Some(Recycle { buffers, progress: None });
        self.chunks.push((
            unit.0 as usize,
            Chunk { queue, ring, recorded: self.fragment.moment, trace_id, packets: output.packets, recycle },
        ));
    }
}
