//! AUX and AUXTRACE records, with what it takes to match the one kind to the other.

use std::ops::Range;

use super::ring::AuxBuffer;
use crate::base::{Cpu, Pid, RecordTime, SharedBytes, Tid};
use crate::perf_data::{AuxRecord, AuxTraceRecord, TimedRecord, aux_flag};

/// Added to every offset, since a snapshot of a ring that has just wrapped starts below 0.
pub(super) const OFFSET_BIAS: u64 = 1 << 62;

/// A range of a ring that the kernel announced in an AUX record.
#[derive(Clone, Debug)]
pub(super) struct AnnouncedTrace {
    /// Its record's place among the file's records.
    pub place: u64,
    pub moment: RecordTime,
    /// The offsets in the ring, with [`OFFSET_BIAS`].
    pub range: Range<u64>,
    pub flags: u64,
    pub thread: Option<(Pid, Tid)>,
    pub cpu: Option<Cpu>,
}

impl AnnouncedTrace {
    pub fn new(record: &TimedRecord<'_>, AuxRecord { offset, size, flags }: AuxRecord, place: u64) -> Self {
        let offset = offset.wrapping_add(OFFSET_BIAS);
        let range = match flags & aux_flag::OVERWRITE {
            0 => offset..offset.saturating_add(size),
            _ => offset.saturating_sub(size)..offset,
        };
        let thread = record.sample_id.thread.filter(|(_, tid)| tid.0 >= 0);
        Self { place, moment: record.moment, range, flags, thread, cpu: record.sample_id.cpu }
    }

    /// Whether the driver gave up before the ring held a byte. The ring cannot have been full, then.
    pub fn is_failure_to_enable(&self) -> bool {
        self.has(aux_flag::TRUNCATED) && self.range == (OFFSET_BIAS..OFFSET_BIAS)
    }

    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }
}

/// The bytes of a ring that the recorder saved with an AUXTRACE record, and whose ring it is.
#[derive(Clone, Debug)]
pub(super) struct SavedTrace {
    pub buffer: AuxBuffer,
    pub tid: Tid,
    pub cpu: Option<Cpu>,
    /// With Intel PT, the time-stamp counter when it was saved.
    pub reference: u64,
}

impl SavedTrace {
    pub fn new(record: AuxTraceRecord, moment: RecordTime, bytes: SharedBytes, place: u64) -> Self {
        let buffer = AuxBuffer { place, moment, offset: record.offset.wrapping_add(OFFSET_BIAS), bytes };
        Self { buffer, tid: record.tid, cpu: record.cpu, reference: record.reference }
    }
}
