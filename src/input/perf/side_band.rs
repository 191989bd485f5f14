//! The records that describe threads and their mappings.

use std::sync::Arc;

use crate::base::{Pid, Tid, until_nul};
use crate::input::{Change, SideBand};
use crate::perf_data::{CpuMode, MapRecord, RecordKind, TimedRecord, read_thread};

const COMM_IS_EXEC: u16 = 1 << 13;
const FORK_IS_SYNTHESISED: u16 = 1 << 13;
const SWITCH_IS_OUT: u16 = 1 << 13;
const SWITCH_IS_PREEMPTED: u16 = 1 << 14;

impl TimedRecord<'_> {
    /// The change to threads or mappings that it describes.
    pub fn change(&self) -> Option<SideBand> {
        parse(self)
    }

    /// The thread that such a change is about.
    pub fn subject(&self) -> Option<(Pid, Tid)> {
        self.change().map(|change| (change.pid, change.tid))
    }
}

/// The change that a record describes, if it describes one to the host.
pub(super) fn parse(timed: &TimedRecord<'_>) -> Option<SideBand> {
    let (record, sample_id, moment) = (&timed.raw, timed.sample_id, timed.moment);
    let mut fields = record.body();
    let flag = |bit| record.misc & bit != 0;
    let ((pid, tid), change) = match record.kind {
        RecordKind::MMAP | RecordKind::MMAP2 => {
            let mode = Some(CpuMode::of(record.misc)).filter(|mode| !mode.is_guest())?;
            let map = MapRecord::parse(record)?;
            ((map.pid, map.tid), Change::Map(Arc::new(map.mapping(mode))))
        }
        RecordKind::COMM => {
            let thread = read_thread(&mut fields)?;
            (thread, Change::Name { name: until_nul(fields.0).into(), is_exec: flag(COMM_IS_EXEC) })
        }
        RecordKind::FORK | RecordKind::EXIT => {
            let (pid, parent_pid) = (Pid(fields.i32()?), Pid(fields.i32()?));
            let (tid, parent_tid) = (Tid(fields.i32()?), Tid(fields.i32()?));
            let change = match record.kind {
                RecordKind::FORK => Change::Fork { parent_pid, parent_tid, is_synthesised: flag(FORK_IS_SYNTHESISED) },
                _ => Change::Exit { parent_pid, parent_tid },
            };
            ((pid, tid), change)
        }
        RecordKind::ITRACE_START => (read_thread(&mut fields)?, Change::TraceStart),
        RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => {
            let other = if record.kind == RecordKind::SWITCH { None } else { read_thread(&mut fields) };
            let (is_out, is_preempted) = (flag(SWITCH_IS_OUT), flag(SWITCH_IS_PREEMPTED));
            (sample_id.thread?, Change::Switch { is_out, is_preempted, other })
        }
        _ => return None,
    };
    Some(SideBand { moment, cpu: sample_id.cpu, pid, tid, change })
}
