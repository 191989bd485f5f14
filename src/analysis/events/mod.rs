//! Sums of a recording's own events: its ordinary samples and tracepoints.

mod attribution;
mod counts;
mod pairing;
mod pairs;
mod sums;
mod switches;

pub use attribution::{mapping_at, sampled_mapping, thread_at};
pub use counts::{EventCount, EventCounter};
pub use pairing::Pairing;
pub use pairs::{PairSums, PairTimer, PairTimes};
pub use sums::{EventSums, Intervals};
pub use switches::OffCpuSpans;
