//! The records that tell of trace. The kernel writes trace into an AUX buffer, and the recorder copies it from there.

use super::sample_id::cpu_in;
use crate::base::{Address, Cpu, Pid, Tid};
use crate::perf_data::field_reader::FieldReader;

/// The CPU or the thread that a ring belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RingOwner {
    Cpu(Cpu),
    Thread(Tid),
}

impl RingOwner {
    pub fn cpu(self) -> Option<Cpu> {
        if let Self::Cpu(cpu) = self { Some(cpu) } else { None }
    }
}

/// An AUX record: the kernel says that it wrote `size` bytes of trace into an AUX buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuxRecord {
    pub offset: u64,
    pub size: u64,
    /// See [`aux_flag`](crate::perf_data::aux_flag).
    pub flags: u64,
}

impl AuxRecord {
    pub(super) fn parse(mut fields: FieldReader<'_>) -> Option<Self> {
        Some(Self { offset: fields.u64()?, size: fields.u64()?, flags: fields.u64()? })
    }
}

/// An AUXTRACE record: the recorder copied `size` bytes out of an AUX buffer. They follow the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuxTraceRecord {
    pub size: u64,
    pub offset: u64,
    /// A number that tells this record from the others.
    pub reference: u64,
    /// The buffer's place in the recorder's list of buffers.
    pub index: i32,
    pub tid: Tid,
    /// `None` if the buffer is a thread's.
    pub cpu: Option<Cpu>,
}

impl AuxTraceRecord {
    pub(super) fn parse(mut fields: FieldReader<'_>) -> Option<Self> {
        Some(Self {
            size: fields.u64()?,
            offset: fields.u64()?,
            reference: fields.u64()?,
            index: fields.i32()?,
            tid: Tid(fields.i32()?),
            cpu: cpu_in(fields.u32()?.into()),
        })
    }
}

/// The technology that made a recording's trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuxTraceKind(pub u32);

impl AuxTraceKind {
    pub const INTEL_PT: Self = Self(1);
    pub const CORESIGHT: Self = Self(3);

    /// Words that read well before "trace".
    pub fn name(self) -> &'static str {
        match self.0 {
            1 => "Intel PT",
            2 => "Intel BTS",
            3 => "CoreSight",
            4 => "Arm SPE",
            5 => "s390 CPU-measurement",
            6 => "HiSilicon PTT",
            _ => "an unknown kind of",
        }
    }
}

/// An AUXTRACE_INFO record, which says how to decode the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuxTraceInfoRecord<'a> {
    pub kind: AuxTraceKind,
    /// Words whose meaning depends on the kind.
    pub settings: &'a [u8],
}

impl<'a> AuxTraceInfoRecord<'a> {
    pub(super) fn parse(mut fields: FieldReader<'a>) -> Option<Self> {
        let kind = AuxTraceKind(fields.u32()?);
        let _reserved = fields.u32()?;
        Some(Self { kind, settings: fields.0 })
    }
}

/// An AUXTRACE_ERROR record, which stands among samples where their trace could not be decoded.
#[derive(Clone, Copy, Debug)]
pub struct AuxTraceErrorRecord<'a> {
    pub cpu: Cpu,
    pub pid: Pid,
    pub tid: Tid,
    pub address: Address,
    pub time: u64,
    pub message: &'a str,
}

/// A TIME_CONV record, which says how the hardware's counter becomes kernel time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeConvRecord {
    pub shift: u64,
    pub multiplier: u64,
    pub zero: u64,
    /// For a counter of under 64 bits: a recent reading, and the mask of its bits.
    pub short_counter: Option<(u64, u64)>,
}

impl TimeConvRecord {
    pub(super) fn parse(mut fields: FieldReader<'_>) -> Option<Self> {
        Some(Self {
            shift: fields.u64()?,
            multiplier: fields.u64()?,
            zero: fields.u64()?,
            // Older recorders end the record before these fields.
            short_counter: match (fields.u64(), fields.u64(), fields.take(2)) {
                (Some(recent), Some(mask), Some(&[_, is_short])) if is_short != 0 => Some((recent, mask)),
                _ => None,
            },
        })
    }
}
