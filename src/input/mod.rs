//! Reads perf.data files and snapshots into one [`Recording`].

mod recording;

pub use recording::*;
