//! Writes a perf.data file or pipe.
//!
//! Records are encoded into plain buffers, which any thread can do. A [`PerfWriter`] takes those buffers in order, and
//! puts the header, the events and the feature sections around them.

mod encode;
mod features;
mod records;
mod sample;
mod writer;

pub use encode::*;
pub use features::NewFeatures;
pub use records::*;
pub use sample::*;
pub use writer::*;
