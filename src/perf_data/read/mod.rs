//! Reads a perf.data file, and all that is still readable of a damaged one.
//!
//! [`FileLayout`] finds the parts of the file. [`RecordWalker`] steps through its records, [`Inflater`] unpacks
//! compressed ones, [`RecordClock`] gives each its time, and [`FileSummary`] gathers what they say about the whole.

mod build_ids;
mod clock;
mod error;
mod inflate;
mod layout;
mod simpleperf;
mod summary;
mod walker;

pub use clock::*;
pub use error::*;
pub use inflate::*;
pub use layout::*;
pub use simpleperf::*;
pub use summary::*;
pub use walker::*;
