//! Decodes one piece of a lane, knowing nothing of the pieces before it.
//!
//! In the middle of a fragment, that takes a guess. A fresh decoder starts at the piece's first
//! sync point and warms up on the bytes after it. Its state then is the guess, and it decodes the
//! rest. Later, the decoder that came through the earlier pieces is fed the same first bytes, and
//! if it ends in the same state, the rest is just what it would have made of it. The worker of the
//! piece before mostly does that ahead of time, so that the serial step only compares.

use std::ops::Range;

use super::split::Cut;
use crate::base::{Protocol, TraceId};
use crate::decode::follow::{Output, PathCache};
use crate::decode::frames::Streams;
use crate::decode::input::DecodeInput;
use crate::decode::protocol::find_sync;
use crate::decode::source::SourceDecoder;
use crate::input::{Framing, UnitId};

/// Enough bytes after a sync point for the trace to restate its address, context and time.
const WARM_UP: usize = 768;

/// For less trace than this, fresh memory costs less than a large buffer that lies idle.
const WORTH_A_SPARE_BUFFER: usize = 4096;

/// What a thread reuses from one piece to the next.
#[derive(Default)]
pub struct Scratch {
    pub streams: Streams,
    pub paths: PathCache,
}

/// A cut, or the part of it between barriers.
pub struct Section<'t> {
    pub opening: Opening,
    pub sources: Vec<(UnitId, TraceId, Work<'t>)>,
    pub bytes: Vec<(TraceId, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    Fragment,
    Barrier,
    /// It goes on from the cut before.
    Continuation,
}

pub enum Work<'t> {
    Done(Decoded<'t>),
    /// `rest` stands if the true decoder equals `guess` after `head`.
    Guessed {
        head: Vec<u8>,
        guess: Box<SourceDecoder<'t>>,
        rest: Decoded<'t>,
    },
    /// There was no sync point to start from.
    Undone(Vec<u8>),
}

/// Packets, and the decoder as it was after making them.
pub struct Decoded<'t> {
    pub decoder: Box<SourceDecoder<'t>>,
    pub output: Output,
    pub has_spare_buffer: bool,
    /// What the decoder makes of the next cut's `head`.
    pub onward: Option<Box<Self>>,
}

impl<'t> Decoded<'t> {
    pub fn new(decoder: Box<SourceDecoder<'t>>, output: Output) -> Self {
        Self { decoder, output, has_spare_buffer: false, onward: None }
    }
}

pub fn decode_cut<'t>(trace: &'t DecodeInput, cut: &Cut<'t>, scratch: &mut Scratch) -> Vec<Section<'t>> {
    let mut sections = decode_sections(trace, cut, scratch);
    if let Some(last) = sections.last_mut() {
        decode_onward(trace, cut, last, scratch);
    }
    sections
}

fn decode_onward<'t>(trace: &'t DecodeInput, cut: &Cut<'t>, section: &mut Section<'t>, scratch: &mut Scratch) {
    let (Scratch { streams, paths }, (overlap, first_id)) = (scratch, cut.overlap);
    if overlap.is_empty() {
        return;
    }
    let has_frames = trace.recording.fragments[cut.fragment].framing == Framing::Frames;
    if has_frames {
        streams.split(overlap, first_id);
    }
    for (unit, id, work) in &mut section.sources {
        let bytes = if has_frames { streams.of(*id) } else { overlap };
        if let Work::Done(decoded) | Work::Guessed { rest: decoded, .. } = work
            && let Some(warm_up) = find_warm_up(&trace.recording.units[unit.0 as usize].protocol, bytes)
        {
            let mut onward = Decoded::new(decoded.decoder.clone(), Output::default());
            onward.decoder.feed(&bytes[..warm_up.end], paths, &mut onward.output);
            decoded.onward = Some(Box::new(onward));
        }
    }
}

/// The bytes that a fresh decoder warms up on, if any come after them.
fn find_warm_up(protocol: &Protocol, bytes: &[u8]) -> Option<Range<usize>> {
    find_sync(protocol, bytes).map(|sync| sync..sync + WARM_UP).filter(|warm_up| warm_up.end < bytes.len())
}

fn decode_sections<'t>(trace: &'t DecodeInput, cut: &Cut<'t>, scratch: &mut Scratch) -> Vec<Section<'t>> {
    let Scratch { streams, paths } = scratch;
    let (recording, fragment) = (&trace.recording, &trace.recording.fragments[cut.fragment]);
    let mut opening = if cut.is_first { Opening::Fragment } else { Opening::Continuation };
    let id_of = |unit: UnitId| recording.units[unit.0 as usize].trace_id;
    if let Framing::Raw(unit) = fragment.framing {
        let id = id_of(unit).unwrap_or_default();
        let sources = vec![(unit, id, decode_source(trace, cut, unit, cut.bytes, opening, paths))];
        return vec![Section { opening, sources, bytes: vec![(id, cut.bytes.len())] }];
    }

    let units = &recording.sinks[fragment.sink.0 as usize].units;
    let (mut sections, mut rest, mut first_id) = (Vec::<Section<'t>>::new(), Some(cut.bytes), cut.first_id);
    while let Some(frames) = rest {
        rest = streams.split(frames, first_id);
        let bytes: Vec<_> = streams.iter().map(|(id, bytes)| (id, bytes.len())).collect();
        let sources = streams.iter().filter_map(|(id, bytes)| {
            let unit = *units.iter().find(|&&unit| id_of(unit) == Some(id))?;
            Some((unit, id, decode_source(trace, cut, unit, bytes, opening, paths)))
        });
        sections.pop_if(|last| last.opening == Opening::Barrier && last.bytes.is_empty());
        sections.push(Section { opening, sources: sources.collect(), bytes });
        (opening, first_id) = (Opening::Barrier, crate::decode::frames::UNNAMED);
    }
    sections
}

fn decode_source<'t>(
    trace: &'t DecodeInput,
    cut: &Cut<'t>,
    unit: UnitId,
    bytes: &[u8],
    opening: Opening,
    paths: &mut PathCache,
) -> Work<'t> {
    let setting = trace.setting(cut.fragment, unit);
    let new_output = || {
        let has_spare_buffer = bytes.len() >= WORTH_A_SPARE_BUFFER;
        let spare = has_spare_buffer.then(|| trace.spares.take()).flatten();
        let packets = spare.unwrap_or_else(|| Vec::with_capacity(bytes.len() / 4));
        (Output { packets, ..Output::default() }, has_spare_buffer)
    };
    if opening != Opening::Continuation {
        let (mut output, has_spare_buffer) = new_output();
        let follows_gap = opening == Opening::Barrier || trace.recording.fragments[cut.fragment].gap_before;
        let mut decoder = Box::new(SourceDecoder::start(setting, follows_gap, paths, &mut output));
        decoder.feed(bytes, paths, &mut output);
        return Work::Done(Decoded { has_spare_buffer, ..Decoded::new(decoder, output) });
    }

    let Some(Range { start: sync, end: warm }) = find_warm_up(setting.protocol, bytes) else {
        return Work::Undone(bytes.to_vec());
    };
    let mut decoder = Box::new(SourceDecoder::new(setting));
    decoder.feed(&bytes[sync..warm], paths, &mut Output::default());
    let guess = decoder.clone();
    let (mut output, has_spare_buffer) = new_output();
    decoder.feed(&bytes[warm..], paths, &mut output);
    Work::Guessed {
        head: bytes[..warm].to_vec(),
        guess,
        rest: Decoded { has_spare_buffer, ..Decoded::new(decoder, output) },
    }
}
