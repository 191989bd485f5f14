//! A worker's job: it decodes slices of trace, knowing nothing of the slices before them.
//!
//! In the middle of a fragment, that takes a guess. A fresh decoder starts at the slice's first sync point and warms up
//! on the bytes after it. Its state then is the guess, and it goes on to decode the rest.
//!
//! ```text
//! |<---------------- head ---------------->|
//! | before the sync point | warm-up bytes  | rest ...
//!                         ^ fresh decoder  ^ guess
//! ```
//!
//! Later, the decoder that came through the earlier slices is fed the head. If it ends in the same state as the guess,
//! the rest is just what it would have made of it. The worker of the slice before usually decodes the head ahead of
//! time, so that the stitcher, which runs on one thread, only has to compare.

use std::ops::Range;

use super::split::Slice;
use crate::base::{Protocol, TraceId};
use crate::decode::follow::{FollowerOutput, PathCache};
use crate::decode::frames::{Deformatter, UNNAMED};
use crate::decode::input::DecodeInput;
use crate::decode::protocol::find_sync;
use crate::decode::source::SourceDecoder;
use crate::input::{Framing, UnitId};
use crate::platform::populate;
use crate::queue::Packet;

/// How many bytes after a sync point are enough for the trace to restate its address, context and time.
const WARM_UP: usize = 768;

/// For less trace than this, fresh memory costs less than a large buffer that lies idle.
const WORTH_A_SPARE_BUFFER: usize = 4096;

/// The buffers and caches that a thread reuses from one job to the next.
#[derive(Default)]
pub struct DecodeScratch {
    pub deformatter: Deformatter,
    pub paths: PathCache,
}

/// The slices that one worker decodes in one go.
pub struct DecodeJob<'t>(pub Vec<Slice<'t>>);

/// A slice with what a worker made of it, ready to be stitched.
pub struct DecodedSlice<'t> {
    pub slice: Slice<'t>,
    pub sections: Vec<SliceSection<'t>>,
}

impl<'t> DecodeJob<'t> {
    pub fn run(self, input: &'t DecodeInput, scratch: &mut DecodeScratch) -> Vec<DecodedSlice<'t>> {
        self.0.into_iter().map(|slice| decode_slice(input, slice, scratch)).collect()
    }
}

/// What a worker made of a whole slice or, if the slice has barriers, of the part between two of them.
pub struct SliceSection<'t> {
    pub start: SectionStart,
    pub sources: Vec<(UnitId, TraceId, SourceResult<'t>)>,
    /// How many bytes each trace ID has in it, including IDs of no known unit.
    pub bytes: Vec<(TraceId, usize)>,
}

/// What comes just before a section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SectionStart {
    /// The section starts a fragment.
    Fragment,
    /// A driver marked lost trace here.
    Barrier,
    /// The section goes on from the slice before.
    Continuation,
}

/// How far a worker got with one trace source's bytes in a section.
pub enum SourceResult<'t> {
    /// Nothing earlier matters to these bytes, so the packets are final.
    Done(DecodedPackets<'t>),
    /// `rest` is right if the decoder of the earlier slices equals `guess` once it has read `head`.
    Guessed { head: Vec<u8>, guess: Box<SourceDecoder<'t>>, rest: DecodedPackets<'t> },
    /// There was no sync point to start from, so the stitcher must decode these bytes.
    Undecoded(Vec<u8>),
}

/// Packets, and the decoder as it was after making them.
pub struct DecodedPackets<'t> {
    pub decoder: Box<SourceDecoder<'t>>,
    pub output: FollowerOutput,
    /// Whether the packets' buffer goes back to the pool once they are used up.
    pub has_spare_buffer: bool,
    /// What the decoder makes of the next slice's `head`.
    pub next_head: Option<Box<Self>>,
}

impl<'t> DecodedPackets<'t> {
    pub fn new(decoder: Box<SourceDecoder<'t>>, output: FollowerOutput) -> Self {
        Self { decoder, output, has_spare_buffer: false, next_head: None }
    }
}

fn decode_slice<'t>(input: &'t DecodeInput, slice: Slice<'t>, scratch: &mut DecodeScratch) -> DecodedSlice<'t> {
    let mut sections = decode_sections(input, &slice, scratch);
    if let Some(last) = sections.last_mut() {
        decode_next_head(input, &slice, last, scratch);
    }
    DecodedSlice { slice, sections }
}

/// Runs a copy of each of the section's decoders through the head of the next slice.
fn decode_next_head<'t>(
    input: &'t DecodeInput,
    slice: &Slice<'t>,
    section: &mut SliceSection<'t>,
    scratch: &mut DecodeScratch,
) {
    let DecodeScratch { deformatter, paths } = scratch;
    let overlap = slice.overlap;
    if overlap.is_empty() {
        return;
    }
    let has_frames = input.recording.fragments[slice.fragment].framing == Framing::Frames;
    if has_frames {
        deformatter.split(overlap, slice.overlap_id);
    }
    for (unit, id, result) in &mut section.sources {
        let bytes = if has_frames { deformatter.of(*id) } else { overlap };
        if let SourceResult::Done(decoded) | SourceResult::Guessed { rest: decoded, .. } = result
            && let Some(warm_up) = find_warm_up(&input.recording.units[unit.0 as usize].protocol, bytes)
        {
            let mut next_head = DecodedPackets::new(decoded.decoder.clone(), FollowerOutput::default());
            next_head.decoder.feed(&bytes[..warm_up.end], paths, &mut next_head.output);
            decoded.next_head = Some(Box::new(next_head));
        }
    }
}

/// The bytes that a fresh decoder warms up on, if any come after them.
fn find_warm_up(protocol: &Protocol, bytes: &[u8]) -> Option<Range<usize>> {
    find_sync(protocol, bytes).map(|sync| sync..sync + WARM_UP).filter(|warm_up| warm_up.end < bytes.len())
}

fn decode_sections<'t>(
    input: &'t DecodeInput,
    slice: &Slice<'t>,
    scratch: &mut DecodeScratch,
) -> Vec<SliceSection<'t>> {
    let DecodeScratch { deformatter, paths } = scratch;
    let recording = &input.recording;
    let fragment = &recording.fragments[slice.fragment];
    let mut start = if slice.is_first { SectionStart::Fragment } else { SectionStart::Continuation };
    let id_of = |unit: UnitId| recording.units[unit.0 as usize].trace_id;
    if let Framing::Raw(unit) = fragment.framing {
        let id = id_of(unit).unwrap_or_default();
        let sources = vec![(unit, id, decode_source(input, slice, unit, slice.bytes, start, paths))];
        return vec![SliceSection { start, sources, bytes: vec![(id, slice.bytes.len())] }];
    }

    let units = &recording.sinks[fragment.sink.0 as usize].units;
    let mut sections = Vec::<SliceSection<'t>>::new();
    let mut rest = Some(slice.bytes);
    let mut first_id = slice.first_id;
    while let Some(frames) = rest {
        rest = deformatter.split(frames, first_id);
        let bytes: Vec<_> = deformatter.iter().map(|(id, bytes)| (id, bytes.len())).collect();
        let sources = deformatter.iter().filter_map(|(id, bytes)| {
            let unit = *units.iter().find(|&&unit| id_of(unit) == Some(id))?;
            Some((unit, id, decode_source(input, slice, unit, bytes, start, paths)))
        });
        sections.pop_if(|last| last.start == SectionStart::Barrier && last.bytes.is_empty());
        sections.push(SliceSection { start, sources: sources.collect(), bytes });
        start = SectionStart::Barrier;
        first_id = UNNAMED;
    }
    sections
}

/// A buffer for the packets of so many bytes of trace. It has room for dense trace, and pages for the usual kind.
fn new_buffer(trace_bytes: usize) -> Vec<Packet> {
    if trace_bytes < WORTH_A_SPARE_BUFFER {
        return Vec::with_capacity(trace_bytes / 4);
    }
    let mut packets = Vec::with_capacity(trace_bytes / 2);
    populate(&mut packets.spare_capacity_mut()[..trace_bytes / 5]);
    packets
}

fn decode_source<'t>(
    input: &'t DecodeInput,
    slice: &Slice<'t>,
    unit: UnitId,
    bytes: &[u8],
    start: SectionStart,
    paths: &mut PathCache,
) -> SourceResult<'t> {
    let setting = input.setting(slice.fragment, unit);
    let new_output = || {
        let has_spare_buffer = bytes.len() >= WORTH_A_SPARE_BUFFER;
        let spare = has_spare_buffer.then(|| input.spares.take()).flatten();
        let packets = spare.unwrap_or_else(|| new_buffer(bytes.len()));
        (FollowerOutput { packets, ..FollowerOutput::default() }, has_spare_buffer)
    };
    if start != SectionStart::Continuation {
        let (mut output, has_spare_buffer) = new_output();
        let follows_gap = start == SectionStart::Barrier || input.recording.fragments[slice.fragment].gap_before;
        let mut decoder = Box::new(SourceDecoder::start(setting, follows_gap, paths, &mut output));
        decoder.feed(bytes, paths, &mut output);
        return SourceResult::Done(DecodedPackets { has_spare_buffer, ..DecodedPackets::new(decoder, output) });
    }

    let Some(Range { start: sync, end: warm }) = find_warm_up(setting.protocol, bytes) else {
        return SourceResult::Undecoded(bytes.to_vec());
    };
    let mut decoder = Box::new(SourceDecoder::new(setting));
    decoder.feed(&bytes[sync..warm], paths, &mut FollowerOutput::default());
    let guess = decoder.clone();
    let (mut output, has_spare_buffer) = new_output();
    decoder.feed(&bytes[warm..], paths, &mut output);
    SourceResult::Guessed {
        head: bytes[..warm].to_vec(),
        guess,
        rest: DecodedPackets { has_spare_buffer, ..DecodedPackets::new(decoder, output) },
    }
}
