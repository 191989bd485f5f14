//! Splits a sink group's fragments into slices, and gathers the slices into jobs.
//!
//! The places of the splits depend only on the input, never on timing.

use crate::base::TraceId;
use crate::decode::frames::{self, FRAME_LEN, UNNAMED};
use crate::input::{Fragment, Framing};
use crate::queue::LOOKAHEAD;

/// The most slices in one job, however small they are.
const MOST_SLICES: usize = 256;

/// The shortest overlap, which is twice the usual distance between sync points.
const LEAST_OVERLAP: usize = 8 << 10;

/// Consecutive bytes of one fragment.
pub struct Slice<'t> {
    /// The index of its fragment in the recording.
    pub fragment: usize,
    pub bytes: &'t [u8],
    /// The trace ID in force at its first frame.
    pub first_id: TraceId,
    /// The first bytes after it in its fragment, in which the next slice's first sync point usually lies.
    pub overlap: &'t [u8],
    /// The trace ID in force at the first frame of `overlap`.
    pub overlap_id: TraceId,
    /// Whether it starts its fragment.
    pub is_first: bool,
    /// Whether it ends its fragment.
    pub is_last: bool,
    /// See [`ChunkSet::end`](crate::queue::ChunkSet::end).
    pub end: u64,
    /// See [`ChunkSet::window_end`](crate::queue::ChunkSet::window_end).
    pub window_end: u64,
}

/// Walks through the fragments of one sink group, and hands out the slices of one job at a time.
pub struct Splitter<'t> {
    fragments: &'t [Fragment],
    /// The fragments that are not yet wholly split, in reverse order.
    remaining: Vec<usize>,
    job_size: usize,
    part: usize,
    offset_in_part: usize,
    offset_in_fragment: u64,
    fragment_len: u64,
    offset_in_group: u64,
    /// The trace ID in force at the next slice's first frame.
    id: TraceId,
}

impl<'t> Splitter<'t> {
    pub fn new(fragments: &'t [Fragment], mut group: Vec<usize>, job_size: usize) -> Self {
        group.retain(|&index| fragments[index].len() > 0);
        group.reverse();
        Self {
            fragments,
            remaining: group,
            job_size,
            part: 0,
            offset_in_part: 0,
            offset_in_fragment: 0,
            fragment_len: 0,
            offset_in_group: 0,
            id: UNNAMED,
        }
    }

    /// The slices of the next job: one large slice, or several small ones.
    pub fn next_job(&mut self) -> Option<Vec<Slice<'t>>> {
        let mut slices = Vec::new();
        let mut len = 0;
        while len < self.job_size.div_ceil(2) && slices.len() < MOST_SLICES {
            let Some(slice) = self.next_slice() else { break };
            len += slice.bytes.len();
            slices.push(slice);
        }
        (!slices.is_empty()).then_some(slices)
    }

    fn next_slice(&mut self) -> Option<Slice<'t>> {
        let index = *self.remaining.last()?;
        let fragment = &self.fragments[index];
        let is_first = self.offset_in_fragment == 0;
        if is_first {
            self.part = 0;
            self.offset_in_part = 0;
            self.id = UNNAMED;
            self.fragment_len = fragment.len() as u64;
        }
        while self.offset_in_part == fragment.parts[self.part].len() {
            self.part += 1;
            self.offset_in_part = 0;
        }
        let rest = &fragment.parts[self.part][self.offset_in_part..];
        let left_in_window =
            (LOOKAHEAD - self.offset_in_fragment % LOOKAHEAD).min(self.fragment_len - self.offset_in_fragment);
        let has_frames = fragment.framing == Framing::Frames;
        let len = self.job_size.min(left_in_window as usize).next_multiple_of(if has_frames { FRAME_LEN } else { 1 });
        let bytes = &rest[..len.min(rest.len())];

        let window_end = self.offset_in_group + left_in_window;
        self.offset_in_part += bytes.len();
        self.offset_in_fragment += bytes.len() as u64;
        self.offset_in_group += bytes.len() as u64;
        let first_id = self.id;
        let is_last = self.offset_in_fragment == self.fragment_len;
        if is_last {
            self.remaining.pop();
            self.offset_in_fragment = 0;
        } else if has_frames {
            self.id = frames::last_id(bytes).unwrap_or(first_id);
        }
        let overlap_len = (self.job_size / 8).max(LEAST_OVERLAP).min(bytes.len());
        let overlap = &rest[bytes.len()..rest.len().min(bytes.len() + overlap_len)];
        Some(Slice {
            fragment: index,
            bytes,
            overlap,
            overlap_id: self.id,
            first_id,
            is_first,
            is_last,
            end: self.offset_in_group,
            window_end,
        })
    }
}
