//! Sums of a recording's own events: its ordinary samples and tracepoints.

mod attribution;
mod counts;
mod pairs;
mod switches;

pub use attribution::{mapping_at, sampled_mapping, thread_at};
pub use counts::{EventCount, count_events};
pub use pairs::{PairSums, PairTimes, Pairing};
pub use switches::OffCpuSpans;
