//! What identifies a thread and its process at one moment.

use crate::base::{Pid, Tid};

/// A process from its fork or exec to its next exec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub(super) u32);

/// An index into the history's list of thread names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NameId(pub u32);

/// A thread as it was at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
    pub process: ProcessId,
    pub(super) name: NameId,
}

const NO_PROCESS: ProcessId = ProcessId(0);

pub(super) const NO_NAME: NameId = NameId(u32::MAX);

impl Thread {
    pub const NONE: Self = Self::unrecorded(Tid::NONE);

    pub(super) const fn unrecorded(tid: Tid) -> Self {
        Self { pid: Pid::NONE, tid, process: NO_PROCESS, name: NO_NAME }
    }

    /// Whether any record speaks of it.
    pub fn is_recorded(&self) -> bool {
        self.process != NO_PROCESS
    }
}
