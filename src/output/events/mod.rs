//! What a recording holds besides trace: ordinary samples, tracepoints and side-band records.

mod header;
mod layout;
mod print;
mod printer;

pub use header::write_header;
pub use layout::EventOptions;
pub(super) use print::WithEvents;
pub use printer::EventPrinter;
