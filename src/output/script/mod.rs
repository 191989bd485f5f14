//! Samples as the lines of `perf script`.

mod columns;
mod fields;
mod layout;
mod lines;
mod location_cache;
mod prefix;

pub use fields::{Field, FieldChange, FieldChoice, Fields};
pub use layout::{Layout, SampleTime};
pub use lines::Lines;
