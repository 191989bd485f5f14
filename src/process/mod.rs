//! History: which thread had which name and which mappings, and ran on which CPU, at which time.

mod history;
mod mappings;
mod period;
mod space;
#[cfg(test)]
mod tests;
mod thread;

pub use history::History;
pub use mappings::MappingId;
pub use period::Period;
pub use space::Region;
pub use thread::{ProcessId, Thread};
