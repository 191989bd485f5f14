//! Parses a record by its type.

use super::aux_trace::{AuxRecord, AuxTraceInfoRecord, AuxTraceRecord, TimeConvRecord};
use super::kind::RecordKind;
use super::mmap::MapRecord;
use super::raw::{RawRecord, TRACING_DATA_SIZE};
use super::thread::{CommRecord, SwitchRecord, TaskRecord};
use crate::base::{Pid, Tid, until_nul};
use crate::perf_data::abi::{LEAST_ATTR_SIZE, attr_offset, misc_flag};
use crate::perf_data::features::Feature;
use crate::perf_data::field_reader::FieldReader;

/// The type of an EVENT_UPDATE record that gives a name.
const UPDATE_OF_NAME: u64 = 2;

/// The fields of a record, between its header and its sample ID.
#[derive(Clone, Copy, Debug)]
pub enum RecordBody<'a> {
    /// Its fields depend on its event: see [`SampleRecord`](super::SampleRecord).
    Sample,
    Map(MapRecord<'a>),
    Comm(CommRecord<'a>),
    Fork(TaskRecord),
    Exit(TaskRecord),
    Switch(SwitchRecord),
    /// The kernel had no room for `count` records of the event with this ID.
    Lost {
        id: u64,
        count: u64,
    },
    /// Samples are missing. If `were_filtered`, the user asked for that.
    LostSamples {
        count: u64,
        were_filtered: bool,
    },

    /// Tracing starts, in this thread.
    ItraceStart {
        pid: Pid,
        tid: Tid,
    },
    Aux(AuxRecord),
    /// The number by which the hardware marks the trace of the CPU in the record's sample ID.
    AuxOutputHwId(u64),
    AuxTraceInfo(AuxTraceInfoRecord<'a>),
    AuxTrace(AuxTraceRecord),
    TimeConv(TimeConvRecord),

    /// An event on a pipe: its `perf_event_attr`, and its IDs as words.
    Attr {
        attr: &'a [u8],
        ids: &'a [u8],
    },
    /// The name of the event with this ID.
    EventName {
        id: u64,
        name: &'a [u8],
    },
    /// More IDs, from simpleperf: pairs of words, each an event's place in the list and an ID.
    EventIds(&'a [u8]),
    /// A feature section that comes as a record.
    Feature {
        feature: Feature,
        section: &'a [u8],
    },
    /// A [`BuildIdRecord`](super::BuildIdRecord) with its header, which is a list of build IDs with one entry.
    BuildIds(&'a [u8]),
    /// The text of `/proc/kallsyms`, from simpleperf.
    Kallsyms(&'a [u8]),

    /// A type whose fields are not read here.
    Other,
}

impl<'a> RawRecord<'a> {
    /// Its fields, or `None` if it is too short for its type.
    pub fn body(&self) -> Option<RecordBody<'a>> {
        let mut fields = self.fields();
        Some(match self.kind {
            RecordKind::SAMPLE => RecordBody::Sample,
            RecordKind::MMAP | RecordKind::MMAP2 => RecordBody::Map(MapRecord::parse(self)?),
            RecordKind::COMM => RecordBody::Comm(CommRecord::parse(self)?),
            RecordKind::FORK => RecordBody::Fork(TaskRecord::parse(self)?),
            RecordKind::EXIT => RecordBody::Exit(TaskRecord::parse(self)?),
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => RecordBody::Switch(SwitchRecord::parse(self)),
            RecordKind::LOST => RecordBody::Lost { id: fields.u64()?, count: fields.u64()? },
            RecordKind::LOST_SAMPLES => RecordBody::LostSamples {
                count: fields.u64()?,
                were_filtered: self.has(misc_flag::SAMPLES_WERE_FILTERED),
            },
            RecordKind::ITRACE_START => {
                let (pid, tid) = fields.thread()?;
                RecordBody::ItraceStart { pid, tid }
            }
            RecordKind::AUX => RecordBody::Aux(AuxRecord::parse(fields)?),
            RecordKind::AUX_OUTPUT_HW_ID => RecordBody::AuxOutputHwId(fields.u64()?),
            RecordKind::AUXTRACE_INFO => RecordBody::AuxTraceInfo(AuxTraceInfoRecord::parse(fields)?),
            RecordKind::AUXTRACE => RecordBody::AuxTrace(AuxTraceRecord::parse(fields)?),
            RecordKind::TIME_CONV => RecordBody::TimeConv(TimeConvRecord::parse(fields)?),
            RecordKind::ATTR => {
                let size = FieldReader::at(fields.0, attr_offset::SIZE).u32()? as usize;
                let (attr, ids) = fields.0.split_at_checked(size.max(LEAST_ATTR_SIZE))?;
                RecordBody::Attr { attr, ids }
            }
            RecordKind::EVENT_UPDATE if fields.u64()? == UPDATE_OF_NAME => {
                RecordBody::EventName { id: fields.u64()?, name: until_nul(fields.0) }
            }
            RecordKind::SIMPLEPERF_EVENT_ID => {
                let count = fields.u64()?;
                RecordBody::EventIds(fields.items(count, 16)?)
            }
            RecordKind::FEATURE => RecordBody::Feature { feature: Feature(fields.u64()? as u32), section: fields.0 },
            RecordKind::TRACING_DATA if !self.payload.is_empty() => {
                RecordBody::Feature { feature: Feature::TRACING_DATA, section: self.payload }
            }
            RecordKind::TRACING_DATA if self.bytes.len() <= TRACING_DATA_SIZE => RecordBody::Other,
            RecordKind::TRACING_DATA | RecordKind::SIMPLEPERF_TRACING_DATA => {
                RecordBody::Feature { feature: Feature::TRACING_DATA, section: fields.counted()? }
            }
            RecordKind::BUILD_ID => RecordBody::BuildIds(self.bytes),
            RecordKind::SIMPLEPERF_KALLSYMS => RecordBody::Kallsyms(fields.counted()?),
            _ => RecordBody::Other,
        })
    }
}
