//! What to record, and where to put it.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::EventSpec;
use crate::base::Pid;

/// All that a recording depends on.
#[derive(Default)]
pub struct RecordOptions {
    /// If there are none, the machine's trace unit records user mode.
    pub events: Vec<EventSpec>,
    /// Address filters for the trace, and expressions for the tracepoints.
    pub filters: Vec<String>,
    pub command: Vec<OsString>,
    pub pids: Vec<Pid>,
    pub all_cpus: bool,
    pub cpus: Vec<RangeInclusive<u32>>,
    pub per_thread: bool,
    pub buffers: BufferSizes,
    pub snapshot: Option<SnapshotMode>,
    pub duration: Option<Duration>,
    /// How often trace is stopped for an instant, so that a sink without an interrupt gives it up.
    pub flush_interval: Option<Duration>,
    /// Whether the kernel's code is saved too, which needs a folder.
    pub kcore: bool,
    /// Whether the output is a folder, with the recording as one of its files.
    pub is_folder: bool,
    /// `None` for standard output.
    pub output: Option<PathBuf>,
}

/// When the overwritten trace buffers are saved, besides on SIGUSR2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SnapshotMode {
    /// At the end, if the command died of a signal or nothing has been saved yet.
    OnDemand,
    AlwaysAtExit,
}

/// The sizes in bytes that were asked for: of each ring of records, and of each ring of trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferSizes {
    pub records: Option<usize>,
    pub trace: Option<usize>,
}

impl FromStr for BufferSizes {
    type Err = &'static str;

    /// Reads `RECORDS[,TRACE]`. Each is a number of pages, or bytes with a unit, and is rounded up to a power of two.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let page = rustix::param::page_size();
        let bytes = |text: &str| {
            let (digits, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
            let scale = ["B", "K", "M", "G"].iter().position(|known| known.eq_ignore_ascii_case(unit));
            let scale = if unit.is_empty() { page } else { 1 << (10 * scale?) };
            let bytes = digits.parse::<usize>().ok()?.checked_mul(scale).filter(|&bytes| bytes > 0)?;
            bytes.max(page).checked_next_power_of_two()
        };
        let size = |text: &str| match text {
            "" => Ok(None),
            text => bytes(text).map(Some).ok_or("a size is a number of pages, or of bytes with B, K, M or G after it"),
        };
        let (records, trace) = text.split_once(',').unwrap_or((text, ""));
        Ok(Self { records: size(records)?, trace: size(trace)? })
    }
}
