//! The two records that tell of trace: the kernel's AUX, and the recorder's AUXTRACE.

use std::ops::Range;

use super::TraceScope;
use super::ring::AuxBuffer;
use crate::base::{Cpu, Pid, RecordTime, SharedBytes, Tid};
use crate::perf_data::TimedRecord;

pub(super) const TRUNCATED: u64 = 1;
pub(super) const OVERWRITE: u64 = 2;
pub(super) const PARTIAL: u64 = 4;
/// TRBE's sign that tracing stood still while a full buffer was changed.
pub(super) const COLLISION: u64 = 8;
pub(super) const RAW: u64 = 0x100;

/// Added to every offset, since a snapshot of a ring that has just wrapped starts below 0.
pub(super) const BIAS: u64 = 1 << 62;

/// An AUX record: the kernel's word that a stretch of a ring was written.
#[derive(Clone, Debug)]
pub(super) struct Aux {
    pub place: u64,
    pub moment: RecordTime,
    pub range: Range<u64>,
    pub flags: u64,
    pub thread: Option<(Pid, Tid)>,
    pub cpu: Option<Cpu>,
}

impl Aux {
    pub fn parse(record: &TimedRecord<'_>, place: u64) -> Option<Self> {
        let (mut fields, sample_id, moment) = (record.raw.body(), record.sample_id, record.moment);
        let (offset, size, flags) = (fields.u64()?.wrapping_add(BIAS), fields.u64()?, fields.u64()?);
        let range = match flags & OVERWRITE {
            0 => offset..offset.saturating_add(size),
            _ => offset.saturating_sub(size)..offset,
        };
        let thread = sample_id.thread.filter(|(_, tid)| tid.0 >= 0);
        Some(Self { place, moment, range, flags, thread, cpu: sample_id.cpu })
    }

    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }
}

/// An AUXTRACE record: a stretch of a ring, as the recorder copied it.
#[derive(Clone, Debug)]
pub(super) struct AuxTrace {
    pub buffer: AuxBuffer,
    pub tid: Tid,
    pub cpu: Option<Cpu>,
}

impl AuxTrace {
    pub fn parse(record: &TimedRecord<'_>, bytes: SharedBytes, place: u64) -> Option<Self> {
        let mut fields = record.raw.body();
        let (_size, offset, _reference, _index) = (fields.u64()?, fields.u64()?, fields.u64()?, fields.u32()?);
        let (tid, cpu) = (Tid(fields.i32()?), crate::perf_data::cpu_in(fields.u32()?.into()));
        Some(Self {
            buffer: AuxBuffer { place, moment: record.moment, offset: offset.wrapping_add(BIAS), bytes },
            tid,
            cpu,
        })
    }

    /// What was traced, going by this record of perf's.
    pub fn mode(&self) -> TraceScope {
        match self.cpu {
            None => TraceScope::PerThread,
            Some(_) if self.tid.0 < 0 => TraceScope::SystemWide,
            Some(_) => TraceScope::PerCpu,
        }
    }
}
