//! Which event a record belongs to, and the sample ID that ends it.

use super::kind::RecordKind;
use super::raw::RawRecord;
use crate::base::{Cpu, Pid, Tid};
use crate::perf_data::event::{PerfEvent, PerfEvents, SampleType};
use crate::perf_data::field_reader::FieldReader;

/// The ending of a kernel record other than a sample, which says in which thread, when and on which CPU it was
/// written. Its event chooses which of these it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    pub thread: Option<(Pid, Tid)>,
    pub time: Option<u64>,
    pub cpu: Option<Cpu>,
    /// How many bytes it takes at the end of the record.
    pub size: usize,
}

/// The CPU in a word of a sample or sample ID, where -1 stands for none.
pub(super) fn cpu_in(word: u64) -> Option<Cpu> {
    (word as u32 != u32::MAX).then_some(Cpu(word as u32))
}

impl PerfEvent {
    fn sample_id_size(&self) -> usize {
        use SampleType as S;
        let fields = [S::TID, S::TIME, S::ID, S::STREAM_ID, S::CPU, S::IDENTIFIER];
        if self.has_sample_id() { self.sample_type.size_of(&fields) } else { 0 }
    }

    /// The ID in a record, which is at the same place for all events of a recording.
    fn id_in(&self, record: &RawRecord<'_>) -> Option<u64> {
        use SampleType as S;
        let fields = self.sample_type;
        let (before, after) = if fields.has(S::IDENTIFIER) {
            (0, 0)
        } else if fields.has(S::ID) {
            (fields.size_of(&[S::IP, S::TID, S::TIME, S::ADDR]), fields.size_of(&[S::STREAM_ID, S::CPU]))
        } else {
            return None;
        };
        let body = record.fields().0;
        let at = if record.kind == RecordKind::SAMPLE { before } else { body.len().checked_sub(after + 8)? };
        FieldReader::at(body, at).u64()
    }
}

impl PerfEvents {
    /// The place in the list of a kernel record's event. Records that the recorder made up have
    /// the ID 0, and belong to the first.
    pub fn index_of(&self, record: &RawRecord<'_>) -> Option<usize> {
        match self.first()?.id_in(record) {
            Some(id) if id != 0 && self.are_told_apart_by_id() => self.index_of_id(id),
            _ => Some(0),
        }
    }

    /// The sample ID of a record other than a sample. It is empty where there is none.
    pub fn sample_id(&self, record: &RawRecord<'_>) -> SampleId {
        self.read_sample_id(record).unwrap_or_default()
    }

    fn read_sample_id(&self, record: &RawRecord<'_>) -> Option<SampleId> {
        if !record.kind.is_from_kernel() || record.kind == RecordKind::SAMPLE {
            return None;
        }
        let event = self.get(self.index_of(record).unwrap_or(0))?;
        let (size, present) = (event.sample_id_size(), event.sample_type);
        let start = record.bytes.len().checked_sub(size).filter(|&start| start >= record.kind.least_size())?;
        let mut fields = FieldReader::at(record.bytes, start);
        let thread = if present.has(SampleType::TID) { fields.thread() } else { None };
        let [time, _, _, cpu] = [SampleType::TIME, SampleType::ID, SampleType::STREAM_ID, SampleType::CPU]
            .map(|field| if present.has(field) { fields.u64() } else { None });
        Some(SampleId { thread, time, cpu: cpu.and_then(cpu_in), size })
    }
}
