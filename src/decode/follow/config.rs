//! What a follower is told about the trace unit and the fragment.

use super::retry::PatchedKernel;
use crate::base::{Cpu, Protocol, RecordTime, Tid};
use crate::code::{Program, TableOptions};
use crate::input::TimeConversion;
use crate::isa::{Isa, Waypoints};
use crate::process::Interval;

/// All that a follower needs to know before the first byte of trace.
#[derive(Clone, Copy)]
pub struct FollowerConfig<'p> {
    pub program: &'p Program,
    pub cpu: Cpu,
    pub protocol: &'p Protocol,
    pub has_return_stack: bool,
    pub clock: TraceClock,
    pub timing: Timing,
    /// From the sink's previous fragment to this one's AUX record.
    pub interval: Interval,
    pub threads: ThreadSource,
    /// The thread that owns the ring, if a thread does.
    pub ring_owner: Option<Tid>,
    pub code_source: CodeSource,
    /// Whether the recorder was asked to trace user code.
    pub traces_user: bool,
    /// Gives the code of the kernel's mappings in the place of the program.
    pub kernel: Option<&'p dyn PatchedKernel>,
}

/// What says which code lies at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeSource {
    /// The recorded mappings of the running process, and of the kernel.
    Mappings,
    /// The memory dumps of the core, each of which some exception levels and security states see.
    Dumps,
    /// The reader in the follower's workspace.
    Reader,
}

/// What the trace's timestamps are good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceClock {
    /// There are none.
    None,
    /// They only put the queues in order.
    Counter,
    /// They are kernel time, once converted, and `dates_records` if the side-band has that too.
    Kernel { conversion: Option<TimeConversion>, dates_records: bool },
}

impl TraceClock {
    /// Whether a timestamp says which threads and mappings there were.
    pub fn dates_records(self) -> bool {
        matches!(self, Self::Kernel { dates_records: true, .. })
    }

    /// The time that a timestamp is queued with, if any.
    #[inline(always)]
    pub(super) fn time(self, counter: u64) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Kernel { conversion: Some(conversion), .. } => Some(conversion.nanoseconds(counter)),
            Self::Kernel { conversion: None, .. } | Self::Counter => Some(counter),
        }
    }

    /// The same, if the threads and the mappings at that time are still those of an interval.
    #[inline(always)]
    pub(super) fn time_within(self, counter: u64, interval: Interval) -> Option<u64> {
        self.time(counter).filter(|&time| !self.dates_records() || interval.contains(RecordTime(time)))
    }
}

/// Which timestamps are queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    #[default]
    Exact,
    /// Every exception, context and discontinuity has its time, but the ranges between them need not.
    /// Their paths are then longer, and recur more often.
    EventsOnly,
}

/// What says which thread runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadSource {
    /// The VMID, or until the first one the given thread, or else the one that switch records give.
    Vmid(Option<Tid>),
    /// The context ID, or until the first one the given thread, or else the one that switch records give.
    ContextId(Option<Tid>),
    Fixed(Tid),
    Switches,
}

impl<'p> FollowerConfig<'p> {
    /// For the trace of one unit, of which there is no recording, and whose code comes from a reader.
    pub fn with_reader(program: &'p Program, protocol: &'p Protocol) -> Self {
        Self {
            program,
            cpu: Cpu(0),
            protocol,
            has_return_stack: protocol.has_return_stack(),
            clock: if protocol.has_timestamps() { TraceClock::Counter } else { TraceClock::None },
            timing: Timing::Exact,
            interval: Interval::ALWAYS,
            threads: ThreadSource::ContextId(None),
            ring_owner: None,
            code_source: CodeSource::Reader,
            traces_user: true,
            kernel: None,
        }
    }

    pub fn table_options(&self, isa: Isa) -> TableOptions {
        let waypoints =
            Waypoints { waits: self.protocol.traces_waits(), data_barriers: self.protocol.traces_data_barriers() };
        TableOptions { isa, waypoints }
    }

    /// Whether the code may be other than what ran. A file may be, but a dump or a reader gives the core's own memory,
    /// so a mismatch with that is the fault of the trace.
    pub fn doubts_code(&self) -> bool {
        self.code_source == CodeSource::Mappings
    }

    /// The time of the fragment's AUX record.
    pub fn end(&self) -> RecordTime {
        self.interval.last
    }

    /// Whether it takes a trial to tell which of a process's states the trace belongs to.
    pub fn needs_fitting(&self) -> bool {
        !self.clock.dates_records() && self.program.history.has_changes(self.interval)
    }
}
