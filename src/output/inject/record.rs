//! Encodes the parts that records have in common.

use crate::base::{Cpu, Pid, Tid};
use crate::output::OutBuf;
use crate::perf_data::{RECORD_HEADER_SIZE, RecordKind};

pub const MISC_KERNEL: u16 = 1;
pub const MISC_USER: u16 = 2;
/// perf reads a path into a buffer of this size, with its NUL.
pub const PATH_ROOM: usize = 4096;

/// Whom a record is about, and when and where it was written.
#[derive(Clone, Copy)]
pub struct RecordOrigin {
    pub pid: Pid,
    pub tid: Tid,
    pub time: u64,
    pub cpu: Option<Cpu>,
}

impl RecordOrigin {
    #[inline]
    pub fn thread_word(&self) -> u64 {
        pair(self.pid.0.cast_unsigned(), self.tid.0.cast_unsigned())
    }

    #[inline]
    pub fn cpu_word(&self) -> u64 {
        self.cpu.map_or(u32::MAX, |cpu| cpu.0).into()
    }
}

/// Two 32-bit fields, in this order.
#[inline]
pub fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

#[inline]
pub fn header(kind: RecordKind, misc: u16, size: u16) -> u64 {
    pair(kind.0, u32::from(misc) | u32::from(size) << 16)
}

#[inline]
pub fn push_words<const N: usize>(out: &mut OutBuf, words: [u64; N]) {
    out.push(words.map(u64::to_le_bytes).as_flattened());
}

/// Appends `text`, cut to fit in `room`, with at least one NUL and as many more as fill a word.
pub fn push_string(out: &mut OutBuf, text: &[u8], room: usize) {
    let text = &text[..text.len().min(room - 1)];
    out.push(text);
    out.fill(0, 8 - text.len() % 8);
}

/// Appends a record, unless it is too large for its header to say so. Returns whether it did.
pub fn push_record(out: &mut OutBuf, kind: RecordKind, misc: u16, body: &[u8]) -> bool {
    let Ok(size) = u16::try_from(RECORD_HEADER_SIZE + body.len().next_multiple_of(8)) else { return false };
    push_words(out, [header(kind, misc, size)]);
    out.push(body);
    out.fill(0, usize::from(size) - RECORD_HEADER_SIZE - body.len());
    true
}
