//! Every call that depends on the host's operating system.

mod map;
mod paths;
mod stdio;

pub use map::map_file;
pub use paths::recorded_path;
pub use stdio::{raw_stdin, raw_stdout};

/// Whether two names lead to one file.
#[cfg(unix)]
pub fn is_same_file(one: &std::fs::Metadata, other: &std::fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Whether two names lead to one file, as far as its size and times tell.
#[cfg(not(unix))]
pub fn is_same_file(one: &std::fs::Metadata, other: &std::fs::Metadata) -> bool {
    let identity = |file: &std::fs::Metadata| (file.len(), file.created().ok(), file.modified().ok());
    identity(one) == identity(other)
}
