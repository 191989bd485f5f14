//! The fields of `-F`: one table of them, and their text and JSON for every kind of sample.
//!
//! A new field is a row in [`table`], which names a function in [`text`] and one in [`members`].

mod call_chain;
mod choice;
pub(super) mod columns;
mod details;
pub(super) mod disasm;
mod indent;
mod members;
mod memory_access;
mod ordinary;
mod recent_instructions;
mod source_listing;
mod table;
mod text;
mod text_cache;
mod time_origin;
mod view;
mod writer;

pub use choice::{EventClass, FieldChange, FieldChoice, Fields};
pub(super) use details::Machine;
pub(super) use ordinary::{EventTraits, OrdinarySample};
pub(super) use table::Availability;
pub use table::{Field, Needs};
pub use time_origin::{ReferenceLine, TimeOrigin};
pub use view::LineStyle;
pub(super) use view::{ColumnState, LineKind, SampleView, Subject};
pub(super) use writer::LineWriter;
