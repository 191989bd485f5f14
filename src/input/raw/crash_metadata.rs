//! The sink's registers that Linux saves in reserved memory when it panics (`struct tmc_crash_metadata`).

use std::ops::Range;

use crate::perf_data::FieldReader;

const SIZE: usize = 96;
const MAJOR_VERSION: u32 = 1;
/// The bit of the status register that says that the buffer has wrapped.
const FULL: u32 = 1;
/// The bit of the formatter's control register that turns frames on.
const FORMATTING: u32 = 1;

/// How a sink had filled its buffer when the kernel panicked. It says nothing of the trace units.
#[derive(Clone, Copy, Debug)]
pub struct CrashMetadata {
    buffer_checksum: u32,
    buffer_len: u64,
    /// The offset at which the next byte would have been written.
    write_offset: u64,
    has_wrapped: bool,
    pub has_frames: bool,
}

/// The kernel's `crc32_le` from 0, which inverts neither its start nor its result.
fn checksum(bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(u32::MAX);
    hasher.update(bytes);
    !hasher.finalize()
}

impl CrashMetadata {
    /// `None` unless the bytes start with metadata whose checksum is right.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |offset| FieldReader::at(bytes, offset).u32();
        let pointer = |offset| FieldReader::at(bytes, offset).u64();
        let is_sound = word(0)? == checksum(bytes.get(4..SIZE)?) && word(8)? >> 16 == MAJOR_VERSION;
        is_sound.then_some(Self {
            buffer_checksum: word(4)?,
            buffer_len: 4 * u64::from(word(16)?),
            write_offset: pointer(48)?.wrapping_sub(pointer(56)?),
            has_wrapped: word(20)? & FULL != 0,
            has_frames: word(28)? & FORMATTING != 0,
        })
    }

    /// The parts of a capture that hold trace, the older first. `None` if it is not the buffer as it lay in memory.
    pub fn trace_in(&self, capture: &[u8]) -> Option<[Range<usize>; 2]> {
        let buffer = capture.get(..usize::try_from(self.buffer_len).ok()?)?;
        let end = self.write_offset.min(self.buffer_len) as usize;
        let older = if self.has_wrapped { end..buffer.len() } else { 0..0 };
        (checksum(buffer) == self.buffer_checksum).then_some([older, 0..end])
    }
}
