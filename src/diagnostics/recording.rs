//! What to say when a recording has ended.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use crate::base::Escaped;
use crate::record::RecordSummary;

/// What was written and what was lost. `output` is `None` for a pipe, which is silent unless something is amiss.
pub fn recording_notes(summary: &RecordSummary, output: Option<&Path>) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(path) = output {
        let trace = summary.has_trace_event.then(|| format!("{} bytes of trace", summary.trace_bytes));
        let samples = (summary.samples > 0 || trace.is_none()).then(|| counted(summary.samples, "sample"));
        let contents: Vec<_> = trace.into_iter().chain(samples).collect();
        let kept = summary.kept_old.as_deref().map(|old| format!("; the earlier one is now {}", Escaped::path(old)));
        notes.push(format!("wrote {} to {}{}", contents.join(" and "), Escaped::path(path), kept.unwrap_or_default()));
    }
    if let Some(signal) = summary.command_status.and_then(|status| status.signal()) {
        let name = signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), String::from);
        let advice = if summary.trace_bytes > 0 { "; `csdecode postmortem` shows how it ended" } else { "" };
        notes.push(format!("the command died of {name}{advice}"));
    } else if let Some(code @ 1..) = summary.command_status.and_then(|status| status.code()) {
        notes.push(format!("the command exited with {code}"));
    }
    if summary.lost_records > 0 {
        notes.push(format!(
            "the kernel lost {} because a buffer was full; give a larger -m",
            counted(summary.lost_records, "record")
        ));
    }
    if summary.full_trace_buffers > 0 {
        let times = counted(summary.full_trace_buffers, "time");
        notes.push(format!("trace was lost {times} because its buffer was full; give a larger -m,SIZE or a --filter"));
    }
    if summary.failed_starts > 0 {
        let times = counted(summary.failed_starts, "time");
        notes.push(format!(
            "trace could not start {times}; its sink may be in use by sysfs, another recorder or a debugger"
        ));
    } else if summary.has_trace_event && summary.trace_bytes == 0 {
        notes
            .push("no trace came: nothing ran in the chosen modes and filters, or the firmware forbids tracing".into());
    }
    if summary.lacks_kernel_addresses {
        notes
            .push("the kernel's addresses are hidden, so its code cannot be placed; lower kernel.kptr_restrict".into());
    }
    notes
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
