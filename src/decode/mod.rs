//! Turns trace bytes into queue packets.

pub mod element;
mod follow;
pub mod frames;
mod input;
pub mod listing;
mod parallel;
pub mod protocol;
mod source;
mod unsure;

pub use follow::{FollowerConfig, FollowerOutput, MemoryContext, PathCache, Workspace};
pub use input::{DecodeInput, DecodeOptions};
pub use parallel::Scheduler;
pub use source::{SourceDecoder, SuspendedSource};
