//! Turns the records that describe threads and their mappings into [`SideBand`].

use std::sync::Arc;

use crate::base::{Pid, Tid};
use crate::input::recording::{Change, SideBand};
use crate::perf_data::{CommRecord, RecordBody, RecordKind, SwitchRecord, TaskRecord, TimedRecord};

impl TimedRecord<'_> {
    /// The change to threads or mappings that it describes.
    pub fn change(&self) -> Option<SideBand> {
        side_band_of(self, self.raw.body()?)
    }

    /// The thread that such a change is about.
    pub fn subject(&self) -> Option<(Pid, Tid)> {
        self.change().map(|change| (change.pid, change.tid))
    }
}

/// The change that a record with this `body` describes. A guest's mappings are left out.
pub(super) fn side_band_of(record: &TimedRecord<'_>, body: RecordBody<'_>) -> Option<SideBand> {
    let ((pid, tid), change) = match body {
        RecordBody::Map(map) if !map.mode.is_guest() => ((map.pid, map.tid), Change::Map(Arc::new(map.mapping()))),
        RecordBody::Comm(CommRecord { pid, tid, name, is_exec, .. }) => {
            ((pid, tid), Change::Name { name: name.into(), is_exec })
        }
        RecordBody::Fork(TaskRecord { pid, tid, parent_pid, parent_tid, is_synthesised }) => {
            ((pid, tid), Change::Fork { parent_pid, parent_tid, is_synthesised })
        }
        RecordBody::Exit(TaskRecord { pid, tid, parent_pid, parent_tid, .. }) => {
            ((pid, tid), Change::Exit { parent_pid, parent_tid })
        }
        RecordBody::ItraceStart { pid, tid } => ((pid, tid), Change::TraceStart),
        RecordBody::Switch(SwitchRecord { is_out, is_preempted, other }) => {
            (record.sample_id.thread?, Change::Switch { is_out, is_preempted, other })
        }
        _ if record.raw.kind == RecordKind::KSYMBOL => {
            ((Pid::NONE, Tid::NONE), Change::Map(Arc::new(record.raw.generated_code()?)))
        }
        _ => return None,
    };
    Some(SideBand { moment: record.moment, cpu: record.sample_id.cpu, pid, tid, change })
}
