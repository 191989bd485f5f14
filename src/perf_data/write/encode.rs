//! Encodes what all records have in common: the header, the padding and the sample ID.

use crate::base::{Cpu, Pid, Tid};
use crate::perf_data::abi::RECORD_HEADER_SIZE;
use crate::perf_data::event::{PerfEvent, SampleType};
use crate::perf_data::record::RecordKind;

/// perf reads a path into a buffer of this size, with its NUL.
pub(super) const PATH_ROOM: usize = 4096;

/// A typed record that can be written.
pub trait WritableRecord {
    fn kind(&self) -> RecordKind;

    /// The `misc` field of its header.
    fn misc(&self) -> u16 {
        0
    }

    /// Appends what follows the header, without the sample ID. It need not fill a word.
    fn push_fields(&self, out: &mut Vec<u8>);
}

/// The thread, time and CPU that a record is written with.
#[derive(Clone, Copy, Debug)]
pub struct RecordOrigin {
    pub pid: Pid,
    pub tid: Tid,
    pub time: u64,
    pub cpu: Option<Cpu>,
}

impl RecordOrigin {
    #[inline]
    pub(super) fn cpu_word(&self) -> u64 {
        self.cpu.map_or(u32::MAX, |cpu| cpu.0).into()
    }
}

/// Appends a record that has no sample ID, as the recorder's own types have none.
///
/// Returns false, having appended nothing, if the record is too large for the 16 bits of its size.
pub fn push_record(out: &mut Vec<u8>, record: &impl WritableRecord) -> bool {
    push_with_ending(out, record, |_| {})
}

impl PerfEvent {
    /// Like [`push_record`], for one of the kernel's types. It ends with the sample ID that this event asks for.
    pub fn push_record(&self, out: &mut Vec<u8>, record: &impl WritableRecord, origin: &RecordOrigin) -> bool {
        push_with_ending(out, record, |out| self.push_sample_id(out, origin))
    }

    fn push_sample_id(&self, out: &mut Vec<u8>, origin: &RecordOrigin) {
        let fields = [
            (SampleType::TID, thread_word(origin.pid, origin.tid)),
            (SampleType::TIME, origin.time),
            (SampleType::ID, self.written_id()),
            (SampleType::STREAM_ID, self.written_id()),
            (SampleType::CPU, origin.cpu_word()),
            (SampleType::IDENTIFIER, self.written_id()),
        ];
        for (field, word) in fields {
            if self.has_sample_id() && self.sample_type.has(field) {
                push_words(out, [word]);
            }
        }
    }

    /// The ID that its new records get, which is its first.
    #[inline]
    pub(super) fn written_id(&self) -> u64 {
        self.ids.first().copied().unwrap_or(0)
    }
}

fn push_with_ending(out: &mut Vec<u8>, record: &impl WritableRecord, push_ending: impl FnOnce(&mut Vec<u8>)) -> bool {
    let start = out.len();
    out.extend([0; RECORD_HEADER_SIZE]);
    record.push_fields(out);
    out.resize(start + (out.len() - start).next_multiple_of(8), 0);
    push_ending(out);
    let Ok(size) = u16::try_from(out.len() - start) else {
        out.truncate(start);
        return false;
    };
    let header = header_word(record.kind(), record.misc(), size);
    out[start..start + RECORD_HEADER_SIZE].copy_from_slice(&header.to_le_bytes());
    true
}

/// The word that holds two 32-bit fields, in this order.
#[inline]
pub(super) fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

#[inline]
pub(super) fn thread_word(pid: Pid, tid: Tid) -> u64 {
    pair(pid.0.cast_unsigned(), tid.0.cast_unsigned())
}

#[inline]
pub(super) fn header_word(kind: RecordKind, misc: u16, size: u16) -> u64 {
    pair(kind.0, u32::from(misc) | u32::from(size) << 16)
}

#[inline]
pub(super) fn push_words<const N: usize>(out: &mut Vec<u8>, words: [u64; N]) {
    out.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

/// Appends `text`, cut to fit in `room`, with at least one NUL and as many more as fill a word.
pub(super) fn push_string(out: &mut Vec<u8>, text: &[u8], room: usize) {
    let text = &text[..text.len().min(room - 1)];
    out.extend_from_slice(text);
    out.resize(out.len() + 8 - text.len() % 8, 0);
}
