//! Counts every range and taken branch exactly, for profiles.
//!
//! A range here runs from a taken branch's target to the next taken branch. The workers count the
//! inside of each chunk, which is nearly everything. What is left lies at events and at the ends of
//! chunks. It is merged in order, and joined across chunks, interrupts and migrations.

mod continuations;
mod counters;
mod counts;
mod inner;
mod joiner;
mod like_simpleperf;
mod origin;
mod parallel;
#[cfg(test)]
mod tests;
mod totals;
mod traces;

pub use continuations::shared_continuations;
pub use counts::{BinaryCounts, BranchEnds, EdgeCounts, by_binary};
pub use joiner::EdgeJoiner;
pub use like_simpleperf::SimpleperfCounter;
pub use origin::{EnteredRange, Origin, OriginDetail};
pub use parallel::ChunkCounter;
