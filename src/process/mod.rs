//! History: which thread had which name and which mappings, and ran on which CPU, at which time.

mod history;
mod period;
mod space;

pub use history::{History, MappingId, ProcessId, Thread};
pub use period::Period;
pub use space::Region;
