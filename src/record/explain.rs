//! Says why the kernel refused an event or a ring, and what to do.

use std::{fs, io};

use anyhow::{Error, anyhow};
use rustix::io::Errno;

use super::plan::{EventRole, PlannedEvent};
use crate::perf_data::attr_flag;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

fn name(planned: &PlannedEvent) -> impl std::fmt::Display {
    String::from_utf8_lossy(planned.event.name.as_deref().unwrap_or_default())
}

pub fn refused_event(error: &io::Error, planned: &PlannedEvent, is_of_cpus: bool) -> Error {
    let paranoid = fs::read_to_string(PARANOID).ok().and_then(|text| text.trim().parse().ok());
    let reason = match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => {
            permission(planned, is_of_cpus, paranoid.filter(|_| !rustix::process::geteuid().is_root()))
        }
        Some(Errno::BUSY) => "the trace unit or its sink is in use; stop the other recorder or the debugger".into(),
        Some(Errno::NOSYS) => "this kernel or sandbox has no perf_event_open".into(),
        Some(Errno::MFILE) => {
            "each event needs a file for each thread and CPU; raise `ulimit -n`, or record with -a".into()
        }
        Some(Errno::INVAL | Errno::OPNOTSUPP | Errno::NOENT | Errno::NODEV) if planned.role == EventRole::Trace => {
            "the driver refuses these terms or modifiers; try without them, and see `dmesg`".into()
        }
        _ => return anyhow!("cannot open {}: {error}", name(planned)),
    };
    anyhow!("cannot open {}: {error}: {reason}", name(planned))
}

/// `paranoid` is the setting, if it binds this user.
pub fn permission(planned: &PlannedEvent, is_of_cpus: bool, paranoid: Option<i32>) -> String {
    let (what, needed, instead) = match planned.role {
        EventRole::Tracepoint => ("a tracepoint", -1, ""),
        EventRole::KernelChanges => ("following the kernel's patches", 0, ""),
        _ if is_of_cpus => ("recording whole CPUs", 0, ", record a command or -p PID"),
        _ if planned.event.flags & attr_flag::EXCLUDE_KERNEL == 0 => {
            ("recording the kernel", 1, ", add the modifier u")
        }
        _ => ("recording your own processes", 2, ""),
    };
    match paranoid {
        Some(level) if level > needed => format!(
            "{what} needs kernel.perf_event_paranoid at {needed} or less, and it is {level}; \
             run as root{instead}, or run `sysctl kernel.perf_event_paranoid={needed}`"
        ),
        _ => "the process is another user's, or a security policy forbids it; in a container, add CAP_PERFMON".into(),
    }
}

pub fn refused_ring(error: &io::Error, bytes: usize, is_trace: bool) -> Error {
    let reason = match Errno::from_io_error(error) {
        Some(Errno::PERM | Errno::AGAIN) => {
            "that is more locked memory than is allowed; give a smaller -m, or raise `ulimit -l` or \
             kernel.perf_event_mlock_kb"
        }
        Some(Errno::BUSY) => "the sink is in use; stop the other recorder or the debugger",
        _ if is_trace => {
            "no free sink can be reached, or it cannot take that size; name one with @SINK, or give a smaller -m"
        }
        _ => "give a smaller -m",
    };
    anyhow!(
        "cannot map a ring of {} KiB for {}: {error}: {reason}",
        bytes >> 10,
        if is_trace { "trace" } else { "records" }
    )
}

pub fn refused_filter(error: &io::Error, planned: &PlannedEvent, filter: &str) -> Error {
    let reason = if planned.role == EventRole::Trace {
        "the trace unit has too few address comparators or lacks that action; a filter with a file cannot go with -a or -C"
    } else {
        "every tracepoint must have the fields that it names"
    };
    anyhow!("{} refuses the filter '{filter}': {error}: {reason}", name(planned))
}
