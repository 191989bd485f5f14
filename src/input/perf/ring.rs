//! Which bytes of one ring each AUX record stands for.
//!
//! AUXTRACE records hold stretches of the ring, and AUX records mark stretches of it, both by
//! offset. Neither need line up with the other, and either may be missing or damaged. Every byte
//! in the file is given out at most once.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::{RecordTime, SharedBytes};

/// A recorder pads a buffer to this size, so it may seem to overlap the next by less.
const PADDING: u64 = 8;

/// The trace of an AUXTRACE record.
#[derive(Clone, Debug)]
pub(super) struct AuxBuffer {
    /// Its record's place among the file's records.
    pub place: u64,
    pub moment: RecordTime,
    pub offset: u64,
    pub bytes: SharedBytes,
}

impl AuxBuffer {
    fn end(&self) -> u64 {
        self.offset.saturating_add(self.bytes.len() as u64)
    }

    /// Whether the two have the same bytes at the end of their overlap. Older kernels count offsets
    /// modulo the ring's size, so that snapshots of different trace can seem to overlap.
    fn agrees_with(&self, earlier: &Self) -> bool {
        const COMPARED: u64 = 256;
        let end = earlier.end().saturating_sub(PADDING);
        let range = end.saturating_sub(COMPARED).max(self.offset)..end;
        let [own, other] = [self, earlier].map(|buffer| BufferSlice { buffer, range: range.clone() }.bytes());
        own.as_deref() == other.as_deref()
    }
}

/// A stretch of a ring that lies in one buffer.
pub(super) struct BufferSlice<'a> {
    pub buffer: &'a AuxBuffer,
    pub range: Range<u64>,
}

impl BufferSlice<'_> {
    pub fn touches(&self, next: &Self) -> bool {
        self.range.end == next.range.start
    }

    pub fn bytes(&self) -> Option<SharedBytes> {
        let inside = |offset: u64| usize::try_from(offset.checked_sub(self.buffer.offset)?).ok();
        self.buffer.bytes.part(inside(self.range.start)?..inside(self.range.end)?)
    }
}

/// The bytes of slices that touch, less what lies outside whole units that count from `origin`.
/// A unit that spans two slices is copied into a part of its own.
pub(super) fn whole_units(
    run: &[BufferSlice<'_>],
    origin: u64,
    unit: u64,
) -> Option<(Range<u64>, SmallVec<[SharedBytes; 1]>)> {
    let down = |offset: u64| offset - (offset - origin) % unit;
    let up = |offset: u64| offset.saturating_add((offset - origin).wrapping_neg() % unit);
    let kept = Some(up(run.first()?.range.start)..down(run.last()?.range.end)).filter(|kept| !kept.is_empty())?;
    let (mut parts, mut spanning) = (SmallVec::new(), Vec::new());
    for slice in run {
        let (start, end) = (slice.range.start.max(kept.start), slice.range.end.min(kept.end));
        let inner_start = up(start).min(end);
        let inner_end = if start < end { down(end).max(inner_start) } else { continue };
        let part = |range: Range<u64>| {
            Some(range).filter(|range| !range.is_empty()).and_then(|range| BufferSlice { range, ..*slice }.bytes())
        };
        spanning.extend(part(start..inner_start).as_deref().unwrap_or_default());
        if spanning.len() as u64 == unit {
            parts.push(SharedBytes::new(std::mem::take(&mut spanning)));
        }
        parts.extend(part(inner_start..inner_end));
        spanning.extend(part(inner_end..end).as_deref().unwrap_or_default());
    }
    Some((kept, parts))
}

/// Buffers whose offsets rise. A sound ring has one such sequence; another starts wherever its offsets fall.
#[derive(Debug)]
pub(super) struct BufferSequence {
    buffers: Vec<AuxBuffer>,
}

impl BufferSequence {
    /// Where two buffers overlap, the later one is used.
    fn end_of(&self, index: usize) -> u64 {
        let end = self.buffers[index].end();
        self.buffers.get(index + 1).map_or(end, |next| end.min(next.offset))
    }

    /// The parts of `range` that are in the file, in order.
    pub fn slices(&self, range: Range<u64>) -> impl Iterator<Item = BufferSlice<'_>> {
        let first = self.buffers.partition_point(|buffer| buffer.offset <= range.start).saturating_sub(1);
        (first..self.buffers.len()).take_while(move |&index| self.buffers[index].offset < range.end).filter_map(
            move |index| {
                let buffer = &self.buffers[index];
                let range = buffer.offset.max(range.start)..self.end_of(index).min(range.end);
                (!range.is_empty()).then_some(BufferSlice { buffer, range })
            },
        )
    }
}

/// All that the file has of one ring, which is the AUX buffer of one CPU or one thread.
#[derive(Debug, Default)]
pub(super) struct Ring {
    pub sequences: Vec<BufferSequence>,
}

impl Ring {
    /// Adds the next buffer of the file. Only snapshots repeat what an earlier buffer had.
    pub fn add(&mut self, buffer: AuxBuffer, is_snapshot: bool) {
        let follows = |last: &AuxBuffer| {
            let overlap = last.end().saturating_sub(buffer.offset);
            buffer.offset >= last.offset
                && buffer.end() >= last.end()
                && (overlap < PADDING || (is_snapshot && buffer.agrees_with(last)))
        };
        match self.sequences.last_mut() {
            Some(sequence) if sequence.buffers.last().is_some_and(follows) => {
                // A buffer that the new one covers whole would only slow the search.
                sequence.buffers.pop_if(|last| last.offset == buffer.offset);
                sequence.buffers.push(buffer);
            }
            _ => self.sequences.push(BufferSequence { buffers: vec![buffer] }),
        }
    }

    /// The sequence that holds some of `range`, for an AUX record at `place` in the file. Trace comes
    /// soon after its AUX record, or just before it.
    pub fn sequence_with(&self, range: &Range<u64>, place: u64) -> Option<usize> {
        let next =
            self.sequences.partition_point(|sequence| sequence.buffers.last().is_some_and(|last| last.place < place));
        [next, next.wrapping_sub(1), next + 1].into_iter().find(|&index| {
            self.sequences.get(index).is_some_and(|sequence| sequence.slices(range.clone()).next().is_some())
        })
    }
}
