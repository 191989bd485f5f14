//! Turns queue packets into instruction and branch samples.

mod batch;
mod branch_history;
mod bulk;
mod flags;
mod ipc;
mod sample;
mod sampler;
mod serial;
#[cfg(test)]
mod tests;

pub use batch::{Batch, Batcher};
pub use branch_history::BranchHistory;
pub use bulk::{BulkSampler, DenseSink, LocalBranch};
pub use flags::{BranchFlags, BranchKind, TraceEdge};
pub use ipc::Ipc;
pub use sample::{BranchFilter, BranchSample, InstructionSample, LONGEST_PERIOD, Sample, SampleConsumer, Sampling};
pub use sampler::Sampler;
pub use serial::{Audience, Background, SerialSampler};
