//! What a recording holds besides trace: ordinary samples, tracepoints and side-band records.

mod details;
mod header;
mod json;
mod kinds;
mod line;
mod memory_access;
mod printer;
mod seen;

pub use header::write_header;
pub use kinds::EventOptions;
pub use printer::{EventPrinter, OtherEvents};
