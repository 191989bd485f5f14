//! Turns trace bytes into queue packets.

#[cfg(feature = "files")]
mod ambiguous_threads;
pub mod element;
mod follow;
mod group_reader;
#[cfg(feature = "files")]
mod input;
#[cfg(feature = "files")]
pub mod listing;
#[cfg(feature = "files")]
mod parallel;
#[cfg(feature = "files")]
mod patches;
pub mod protocol;
mod source;

pub use follow::{FollowerConfig, FollowerOutput, MemoryContext, PathCache, Workspace};
#[cfg(feature = "files")]
pub use input::{DecodeInput, DecodeOptions};
#[cfg(feature = "files")]
pub use parallel::Scheduler;
#[cfg(feature = "files")]
pub use patches::{Decision, Evidence};
pub use source::{SourceDecoder, SuspendedSource};

#[cfg(feature = "files")]
pub use crate::input::framing::frames;
