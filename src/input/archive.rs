//! The layout of a folder that holds a recording together with all that it needs.
//!
//! ```text
//! data         the recording, where `perf record --kcore` puts it
//! kcore_dir/   what that command copied of the running kernel
//! kallsyms     the file that was given with --kallsyms
//! sysroot/     a --symfs, with perf's build-id cache in sysroot/.debug
//! ```

use std::path::{Path, PathBuf};

/// The path of such a folder.
#[derive(Clone, Debug)]
pub struct ArchiveFolder(pub PathBuf);

impl ArchiveFolder {
    /// `None` for a folder that has no binaries, as `perf record` leaves it.
    pub fn at(folder: &Path) -> Option<Self> {
        Some(Self(folder.to_owned())).filter(|archive| archive.root().is_dir())
    }

    pub fn recording(&self) -> PathBuf {
        self.0.join("data")
    }

    pub fn kcore_dir(&self) -> PathBuf {
        self.0.join("kcore_dir")
    }

    pub fn kallsyms(&self) -> PathBuf {
        self.0.join("kallsyms")
    }

    pub fn root(&self) -> PathBuf {
        self.0.join("sysroot")
    }

    pub fn cache(&self) -> PathBuf {
        self.root().join(".debug")
    }
}
