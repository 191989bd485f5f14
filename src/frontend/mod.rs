//! Turns queue packets into instruction and branch samples.

mod batch;
mod branch_history;
mod bulk;
mod flags;
mod ipc;
mod memo;
mod sample;
mod sampler;
mod serial;
#[cfg(test)]
mod tests;
mod time;

pub use batch::{Batcher, SampleBatch};
pub use branch_history::BranchHistory;
pub use bulk::{BulkBranch, BulkSampler, CodePlace};
pub use flags::{BranchFlags, BranchKind, TraceEdge};
pub use ipc::Ipc;
pub use memo::{InstructionMemo, KeyedMemo, Memo};
pub use sample::{
    BranchFilter, BranchSample, InstructionSample, LONGEST_PERIOD, SampleConsumer, SampleExtras, Sampling, TraceSample,
};
use sampler::Sampler;
pub use serial::SerialSampler;
pub use time::SampleTime;
