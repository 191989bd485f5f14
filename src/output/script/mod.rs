//! Samples as the lines of `perf script`.

mod bulk;
pub(super) mod columns;
mod disasm;
mod fields;
mod format;
mod gate;
mod indent;
mod json;
mod layout;
mod lines;
mod listing;
mod location_cache;
mod memo;
mod prefix;
mod rich;
mod sequence;
mod source;
mod tail;

pub(super) use disasm::disassemble_a64;
pub use fields::{EventClass, FIELDS, Field, FieldChange, FieldChoice, Fields};
pub(super) use format::Caller;
pub use format::Format;
pub use gate::Filtered;
pub use json::JsonLines;
pub use layout::{Layout, SampleTime};
pub use lines::Lines;
pub use rich::RichLines;
pub(super) use rich::{write_frames, write_source_line};
pub use sequence::{EventSource, Excerpt, Sequence};
pub use source::Sources;
