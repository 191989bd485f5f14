//! Reads perf.data files and snapshots into one [`Recording`].

mod cursor;
mod error;
mod limits;
mod perf;
mod recording;
mod snapshot;
mod spool;

use std::fs::File;
use std::path::Path;

pub use error::{Defect, InputError};
pub use perf::*;
pub use recording::*;

use crate::platform;

/// Reads a recording. The text of an error leaves the path for the caller to add.
pub fn open(path: &Path) -> Result<Recording, InputError> {
    if path.is_dir() {
        return if snapshot::is_snapshot(path) { snapshot::read(path) } else { Err(InputError::Directory) };
    }
    perf::read(platform::map_file(&File::open(path)?)?)
}
