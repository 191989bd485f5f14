//! Why a mapping has no code.

use std::path::{Path, PathBuf};

use crate::base::{BuildId, Escaped};

/// The reason that a mapping has no image.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Missing {
    #[error("not found")]
    NotFound,
    #[error("{} has {}", Escaped::path(path), found.map_or_else(|| "no build ID".into(), |id| format!("the wrong build ID, {id}")))]
    WrongBuildId { path: PathBuf, found: Option<BuildId> },
    #[error("{} is built for {machine}, not for {traced}", Escaped::path(path))]
    WrongArchitecture { path: PathBuf, machine: String, traced: crate::base::Architecture },
    #[error("{} holds debug information but no code", Escaped::path(path))]
    DebugOnly { path: PathBuf },
    #[error("{} cannot be read: {cause}", Escaped::path(path))]
    Unreadable { path: PathBuf, cause: String },
    #[error("not found, and {} is an archive rather than a folder", Escaped::path(path))]
    PackedArchive { path: PathBuf },
    #[error("{} does not say where the kernel put its code", Escaped::path(path))]
    UnknownModuleLayout { path: PathBuf },
    #[error("anonymous memory, such as a JIT compiler's code, is in no file")]
    Anonymous,
    #[error("the kernel generated it, and the recording holds no copy")]
    Generated,
}

impl Missing {
    pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }
}
