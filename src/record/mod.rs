//! Records trace and tracepoints through `perf_event_open`, into a perf.data that perf reads too.
//!
//! [`plan`] turns the options into events, [`rings`] opens and drains them, and [`recorder`] runs the
//! recording from start to end. The other files each gather one kind of fact that a decoder will need.

mod address_filter;
mod bpf;
mod build_ids;
mod coresight;
mod event_spec;
mod explain;
mod intel_pt;
mod kcore;
mod kernel;
mod machine;
mod options;
mod output;
mod plan;
mod pmu;
mod recorder;
mod ring_reader;
mod rings;
mod scope;
mod tasks;
#[cfg(test)]
mod tests;
mod trace_plan;
mod tracepoints;
mod writer;

pub use event_spec::EventSpec;
pub use options::{RecordOptions, SnapshotMode};
pub use recorder::{RecordSummary, record};
