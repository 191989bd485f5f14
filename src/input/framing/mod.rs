//! The frames in which a sink interleaves its sources: how to find them in a capture, and how to take them apart.

mod boundary;
pub mod frames;
pub(super) mod port;
mod sources;

pub use boundary::looks_framed;
pub(super) use boundary::misalignment;
pub use sources::{SyncCounts, sources_in};
