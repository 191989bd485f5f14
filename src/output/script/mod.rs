//! Samples as the lines of `perf script`.

pub(super) mod columns;
mod fields;
mod filter;
mod layout;
mod lines;
mod location_cache;
mod prefix;

pub use fields::{EventClass, Field, FieldChange, FieldChoice, Fields};
pub use filter::{Criteria, Filter};
pub use layout::{Layout, SampleTime};
pub use lines::Lines;
