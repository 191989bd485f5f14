//! What a recording holds besides trace: ordinary samples, tracepoints and side-band records.

mod details;
mod header;
mod json;
mod kinds;
mod line;
mod memory_access;
mod pairs;
mod printer;
mod seen;
mod summary;

pub use header::write_header;
pub use kinds::EventOptions;
pub use pairs::Pairing;
pub use printer::{EventPrinter, OtherEvents};
pub use seen::sampled_mapping;
pub use summary::{Summary, count_events};
