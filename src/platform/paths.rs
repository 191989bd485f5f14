//! Turns the traced machine's paths into the host's.

use std::path::PathBuf;

/// The host's path for a path from a recording.
#[cfg(unix)]
pub fn recorded_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

/// The host's path for a path from a recording.
#[cfg(not(unix))]
pub fn recorded_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
