//! Turns queue packets into instruction and branch samples.

mod batch;
mod branch_history;
mod cursor;
mod flags;
mod sample;

pub use batch::{Batch, Batcher};
pub use branch_history::{BranchHistory, TakenBranch};
pub use cursor::Cursor;
pub use flags::{BranchFlags, BranchKind, TraceEdge};
pub use sample::{BranchFilter, BranchSample, InstructionSample, SampleSink, Sampling};
