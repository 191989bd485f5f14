//! The perf.data file format, as perf and simpleperf write it.

mod event;
mod event_name;
mod features;
mod field_reader;
mod read;
mod record;
mod tracepoint;

pub use event::*;
pub use features::*;
pub use field_reader::*;
pub use read::*;
pub use record::*;
pub use tracepoint::*;
