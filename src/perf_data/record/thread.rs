//! The records that tell of threads: their names, their starts and ends, and when they run.

use super::kind::RecordKind;
use super::raw::RawRecord;
use crate::base::{Pid, Tid, until_nul};
use crate::perf_data::abi::{CpuMode, misc_flag};

/// A COMM record, which gives a thread a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommRecord<'a> {
    pub mode: CpuMode,
    pub pid: Pid,
    pub tid: Tid,
    pub name: &'a [u8],
    /// Whether the name comes from an `exec`, which also ends the process's mappings.
    pub is_exec: bool,
}

impl<'a> CommRecord<'a> {
    pub(super) fn parse(record: &RawRecord<'a>) -> Option<Self> {
        let mut fields = record.fields();
        let (pid, tid) = fields.thread()?;
        let is_exec = record.has(misc_flag::COMM_IS_EXEC);
        Some(Self { mode: CpuMode::of(record.misc), pid, tid, name: until_nul(fields.0), is_exec })
    }
}

/// A FORK or EXIT record: a thread has started or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskRecord {
    pub pid: Pid,
    pub parent_pid: Pid,
    pub tid: Tid,
    pub parent_tid: Tid,
    /// Whether the recorder made the record up for a thread that it found running.
    pub is_synthesised: bool,
}

impl TaskRecord {
    pub(super) fn parse(record: &RawRecord<'_>) -> Option<Self> {
        let mut fields = record.fields();
        Some(Self {
            pid: Pid(fields.i32()?),
            parent_pid: Pid(fields.i32()?),
            tid: Tid(fields.i32()?),
            parent_tid: Tid(fields.i32()?),
            is_synthesised: record.has(misc_flag::FORK_IS_SYNTHESISED),
        })
    }
}

/// A SWITCH or SWITCH_CPU_WIDE record: the thread in its sample ID starts or stops running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchRecord {
    pub is_out: bool,
    pub is_preempted: bool,
    /// The thread on the other side of the switch, which only SWITCH_CPU_WIDE names.
    pub other: Option<(Pid, Tid)>,
}

impl SwitchRecord {
    pub(super) fn parse(record: &RawRecord<'_>) -> Self {
        Self {
            is_out: record.has(misc_flag::SWITCH_IS_OUT),
            is_preempted: record.has(misc_flag::SWITCH_IS_PREEMPTED),
            other: if record.kind == RecordKind::SWITCH { None } else { record.fields().thread() },
        }
    }
}
