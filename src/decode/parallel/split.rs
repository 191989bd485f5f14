//! Cuts a lane's trace into pieces, each a job's worth. Where it cuts depends on the input alone.

use crate::base::TraceId;
use crate::decode::frames::{self, FRAME_LEN, UNNAMED};
use crate::input::{Fragment, Framing};
use crate::queue::LOOKAHEAD;

/// However small they are, no more cuts than this go into one piece.
const MOST_CUTS: usize = 256;

/// Twice the usual distance between sync points.
const LEAST_OVERLAP: usize = 8 << 10;

/// Consecutive bytes of one fragment.
pub struct Cut<'t> {
    pub fragment: usize,
    pub bytes: &'t [u8],
    /// The trace ID in force at its first frame.
    pub first_id: TraceId,
    /// The first bytes after it in its fragment, and the trace ID in force there.
    pub overlap: (&'t [u8], TraceId),
    pub is_first: bool,
    pub is_last: bool,
    /// See [`crate::queue::ChunkSet`].
    pub end: u64,
    pub window_end: u64,
}

pub struct Plan<'t> {
    fragments: &'t [Fragment],
    /// The lane's fragments that are not yet cut up, the next one last.
    remaining: Vec<usize>,
    piece_size: usize,
    part: usize,
    offset_in_part: usize,
    offset_in_fragment: u64,
    fragment_len: u64,
    offset_in_lane: u64,
    id: TraceId,
}

impl<'t> Plan<'t> {
    pub fn new(fragments: &'t [Fragment], mut lane: Vec<usize>, piece_size: usize) -> Self {
        lane.retain(|&index| fragments[index].len() > 0);
        lane.reverse();
        Self {
            fragments,
            remaining: lane,
            piece_size,
            part: 0,
            offset_in_part: 0,
            offset_in_fragment: 0,
            fragment_len: 0,
            offset_in_lane: 0,
            id: UNNAMED,
        }
    }

    pub fn next_piece(&mut self) -> Option<Vec<Cut<'t>>> {
        let (mut cuts, mut len) = (Vec::new(), 0);
        while len < self.piece_size.div_ceil(2) && cuts.len() < MOST_CUTS {
            let Some(cut) = self.next_cut() else { break };
            len += cut.bytes.len();
            cuts.push(cut);
        }
        (!cuts.is_empty()).then_some(cuts)
    }

    fn next_cut(&mut self) -> Option<Cut<'t>> {
        let index = *self.remaining.last()?;
        let fragment = &self.fragments[index];
        let is_first = self.offset_in_fragment == 0;
        if is_first {
            (self.part, self.offset_in_part, self.id) = (0, 0, UNNAMED);
            self.fragment_len = fragment.len() as u64;
        }
        while self.offset_in_part == fragment.parts[self.part].len() {
            (self.part, self.offset_in_part) = (self.part + 1, 0);
        }
        let rest = &fragment.parts[self.part][self.offset_in_part..];
        let left_in_window =
            (LOOKAHEAD - self.offset_in_fragment % LOOKAHEAD).min(self.fragment_len - self.offset_in_fragment);
        let has_frames = fragment.framing == Framing::Frames;
        let len = self.piece_size.min(left_in_window as usize).next_multiple_of(if has_frames { FRAME_LEN } else { 1 });
        let bytes = &rest[..len.min(rest.len())];

        let window_end = self.offset_in_lane + left_in_window;
        self.offset_in_part += bytes.len();
        self.offset_in_fragment += bytes.len() as u64;
        self.offset_in_lane += bytes.len() as u64;
        let (first_id, is_last) = (self.id, self.offset_in_fragment == self.fragment_len);
        if is_last {
            self.remaining.pop();
            self.offset_in_fragment = 0;
        } else if has_frames {
            self.id = frames::last_id(bytes).unwrap_or(first_id);
        }
        let overlap_len = (self.piece_size / 8).max(LEAST_OVERLAP).min(bytes.len());
        let overlap = (&rest[bytes.len()..rest.len().min(bytes.len() + overlap_len)], self.id);
        Some(Cut { fragment: index, bytes, overlap, first_id, is_first, is_last, end: self.offset_in_lane, window_end })
    }
}
