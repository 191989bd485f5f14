//! The perf.data file format, as perf and simpleperf write it.
//!
//! A file describes its [events](PerfEvent), then has a run of [records](RawRecord), and ends with
//! [feature sections](Features) about the machine and the recorder. A pipe has the same content, all as records.
//! The kernel's part of the format is in Linux's `include/uapi/linux/perf_event.h`, and the recorder's in
//! `tools/perf/Documentation/perf.data-file-format.txt`.

mod abi;
mod bpf;
mod event;
mod event_name;
mod features;
mod field_reader;
mod print_format;
mod read;
mod record;
#[cfg(test)]
mod tests;
mod tracepoint;
mod write;

pub use abi::*;
pub use bpf::*;
pub use event::*;
pub use features::*;
pub use field_reader::*;
pub use read::*;
pub use record::*;
pub use tracepoint::*;
pub use write::*;
