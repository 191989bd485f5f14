//! Reads perf.data files and snapshots into one [`Recording`].

mod archive;
mod bare;
#[cfg(feature = "files")]
mod build_ids;
#[cfg(feature = "files")]
pub mod cores;
mod error;
#[cfg(feature = "files")]
pub mod framing;
mod limits;
#[cfg(feature = "files")]
mod open;
#[cfg(feature = "files")]
mod perf;
#[cfg(feature = "files")]
pub mod raw;
mod recording;
#[cfg(feature = "files")]
mod snapshot;
#[cfg(feature = "files")]
mod spool;

pub use archive::ArchiveFolder;
#[cfg(feature = "files")]
pub use build_ids::{RecordedBinary, listed_binaries};
pub use error::{Defect, FileProblem, InputError};
#[cfg(feature = "files")]
pub use open::{checked_stream, open, open_live};
#[cfg(feature = "files")]
pub use perf::*;
pub use recording::*;

/// No recording has one, since no file is read.
#[cfg(not(feature = "files"))]
pub type PerfData = std::convert::Infallible;
