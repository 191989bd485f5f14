//! Works out from a capture's bytes whether it is in frames, and where they start.
//!
//! A frame has no mark of its own, so each of the 16 places is tried. A wrong one makes frames that no formatter would
//! write, and breaks most of the sync sequences in the sources' streams. Both signs are needed: frames that are read an
//! even number of bytes off have the right trace IDs, and those of a single source break hardly any rule.

use super::frames::{BARRIER, Deformatter, UNNAMED};
use super::{SyncCounts, port};
use crate::base::{FRAME_LEN, TraceId};

/// How many bytes are looked at. Trace units send a sync sequence every few kilobytes.
const SAMPLE_LEN: usize = 1 << 16;

/// The ID of padding, whose bytes are 0.
const NULL_ID: TraceId = TraceId(0);
/// The IDs that mark a flush and a trigger.
const MARKER_IDS: [TraceId; 2] = [TraceId(0x7b), TraceId(0x7d)];

/// What speaks for and against frames that start at one place.
#[derive(Clone, Copy, Default)]
struct FrameEvidence {
    /// The offset in the capture of the first frame.
    start: usize,
    frames: usize,
    /// The sync sequences that are whole in the streams of sources.
    syncs: usize,
    /// Reserved IDs, padding that is not 0, and flags that have no meaning.
    faults: usize,
    /// Frames that open with an ID, as a formatter's do after idle time.
    leading_ids: usize,
}

impl FrameEvidence {
    fn at(capture: &[u8], start: usize) -> Self {
        let bytes: Vec<u8> = port::pairs(&capture[start..]).take(SAMPLE_LEN / 2).flat_map(|(_, &pair)| pair).collect();
        let frames = bytes.as_chunks::<FRAME_LEN>().0;
        let mut evidence = Self { start, frames: frames.len(), ..Self::default() };
        for frame in frames {
            let ids = frame.iter().step_by(2).filter(|&byte| byte & 1 == 1).map(|byte| TraceId(byte >> 1));
            evidence.faults +=
                ids.filter(|id| !id.can_be_a_source() && *id != NULL_ID && !MARKER_IDS.contains(id)).count();
            // An ID in the last place has no byte after it that it could be delayed past.
            evidence.faults += usize::from(frame[14] & 1 == 1 && frame[15] & 0x80 != 0);
            evidence.leading_ids += usize::from(frame[0] & 1 == 1);
        }
        let mut deformatter = Deformatter::default();
        deformatter.split(&bytes, UNNAMED);
        evidence.faults += deformatter.of(NULL_ID).iter().filter(|&&byte| byte != 0).count();
        let sources = deformatter.iter().filter(|(id, _)| id.can_be_a_source());
        evidence.syncs = sources.map(|(_, stream)| SyncCounts::of(stream).weight()).sum();
        evidence
    }

    fn score(&self) -> isize {
        4 * self.syncs.cast_signed() - self.faults.cast_signed()
    }

    fn is_plausible(&self) -> bool {
        self.syncs > 0 && 4 * self.faults <= self.frames
    }
}

/// Where the capture's first byte other than 0 is, rounded down to a frame. A buffer may start with much idle time.
fn end_of_idle_time(capture: &[u8]) -> usize {
    let is_idle = |frame: &&[u8]| frame.iter().all(|&byte| byte == 0) || **frame == BARRIER.to_le_bytes();
    (capture.chunks(FRAME_LEN).take_while(is_idle).count() * FRAME_LEN).min(capture.len())
}

/// The likeliest of the 16 places.
fn best_boundary(capture: &[u8]) -> FrameEvidence {
    let starts = (0..2.min(capture.len()))
        .flat_map(|parity| port::pairs(&capture[parity..]).take(FRAME_LEN / 2).map(move |(offset, _)| parity + offset));
    let trials = starts.map(|start| FrameEvidence::at(capture, start));
    trials.max_by_key(|trial| (trial.score(), trial.leading_ids, std::cmp::Reverse(trial.start))).unwrap_or_default()
}

/// The offset of the first whole frame, if frames clearly do not start with the capture.
pub fn misalignment(capture: &[u8]) -> Option<usize> {
    let idle = end_of_idle_time(capture);
    let best = best_boundary(&capture[idle..]);
    let as_given = FrameEvidence::at(&capture[idle..], 0);
    let is_better = (best.score(), best.leading_ids / 2) > (as_given.score(), as_given.leading_ids);
    (best.is_plausible() && is_better).then_some(idle + best.start)
}

/// Whether a capture is in frames, rather than the bytes of one source. `None` if it has no sync sequence either way.
pub fn looks_framed(capture: &[u8]) -> Option<bool> {
    let capture = &capture[end_of_idle_time(capture)..];
    let framed = best_boundary(capture);
    let bare_syncs = SyncCounts::of(&capture[..capture.len().min(SAMPLE_LEN)]).weight();
    if framed.is_plausible() && framed.syncs >= bare_syncs {
        Some(true)
    } else {
        (bare_syncs > 0 && bare_syncs >= framed.syncs).then_some(false)
    }
}
