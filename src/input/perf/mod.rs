//! Makes a recording out of a perf.data file or pipe.
//!
//! `scan` makes one pass over the records. `units` learns the trace units and sinks from them, and `ring` and
//! `fragments` cut the trace into fragments; `intel_pt` does both for Intel PT.
//! `pipe` and `rounds` read a pipe while it is still being written.

mod aux_records;
mod contents;
mod deferred;
mod expand;
mod fragments;
mod intel_pt;
mod pipe;
mod ring;
mod rounds;
mod scan;
mod side_band;
#[cfg(test)]
mod tests;
mod units;

pub use contents::{PerfData, TraceScope};
pub(super) use pipe::read_pipe;
pub use pipe::{Arrival, Input, LivePipe};
pub use rounds::RoundSorter;
pub(super) use scan::read;
