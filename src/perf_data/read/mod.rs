//! Reads perf.data files, and all that is still readable of damaged ones.

mod walker;

pub use walker::*;
