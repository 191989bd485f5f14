//! Turns queue packets into instruction and branch samples.

mod batch;
mod branch_history;
mod cursor;
mod dense;
mod edges;
mod flags;
mod pace;
mod player;
mod sample;
mod stacks;
#[cfg(test)]
mod tests;

pub use batch::{Batch, Batcher};
pub use branch_history::BranchHistory;
pub use cursor::Cursor;
pub use dense::{Dense, DenseSink, NearBranch};
pub use edges::{BinaryCounts, BranchEnds, count_edges, count_like_simpleperf};
pub use flags::{BranchFlags, BranchKind, TraceEdge};
pub use pace::Pace;
pub use player::{Audience, Background, Player};
pub use sample::{BranchFilter, BranchSample, InstructionSample, LONGEST_PERIOD, Sample, SampleSink, Sampling};
pub use stacks::{CallStacks, Frame, FrameKind, Landing, StackId, StackObserver};
