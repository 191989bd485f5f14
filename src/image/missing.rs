//! Why a mapping has no code, and what to do about it.

use std::path::{Path, PathBuf};

use crate::base::{BuildId, Escaped, Mapping, MappingKind};

/// The reason that a mapping has no image.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Missing {
    #[error("not found")]
    NotFound,
    #[error("{} has {}", shown(path), found.map_or_else(|| "no build ID".into(), |id| format!("the wrong build ID, {id}")))]
    WrongBuildId { path: PathBuf, found: Option<BuildId> },
    #[error("{} is built for {machine}, not for Arm", shown(path))]
    WrongArchitecture { path: PathBuf, machine: String },
    #[error("{} holds debug information but no code", shown(path))]
    DebugOnly { path: PathBuf },
    #[error("{} cannot be read: {cause}", shown(path))]
    Unreadable { path: PathBuf, cause: String },
    #[error("not found, and {} is an archive rather than a folder", shown(path))]
    PackedArchive { path: PathBuf },
    #[error("{} does not say where the kernel put its code", shown(path))]
    UnknownModuleLayout { path: PathBuf },
    #[error("anonymous memory, such as a JIT compiler's code, is in no file")]
    Anonymous,
}

fn shown(path: &Path) -> Escaped<'_> {
    Escaped(path.as_os_str().as_encoded_bytes())
}

impl Missing {
    pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }

    /// What would supply the code of `mapping`.
    pub fn advice(&self, mapping: &Mapping) -> String {
        let supply = match mapping.kind {
            MappingKind::Kernel => "give the kernel with -k VMLINUX, or record with `perf record --kcore`",
            MappingKind::Module => {
                "give the module with --symdir DIR or --symfs DIR, or record with `perf record --kcore`"
            }
            MappingKind::Dump(_) => "put the memory dump where the snapshot's .ini file says",
            MappingKind::User if mapping.path.starts_with(b"[") => {
                "run `perf archive` on the traced machine, unpack the result, and give it with --buildid-dir DIR"
            }
            MappingKind::User => "give the traced machine's copy with --symfs DIR, --symdir DIR or --buildid-dir DIR",
        };
        match self {
            Self::Anonymous => "such code cannot be decoded; compile it ahead of time to trace it".into(),
            Self::PackedArchive { path } => {
                format!("unpack it with `mkdir DIR && tar -xf {} -C DIR`, and give --buildid-dir DIR", shown(path))
            }
            Self::UnknownModuleLayout { .. } => {
                "give the traced machine's /proc/kallsyms with --kallsyms FILE, or record with `perf record --kcore`"
                    .into()
            }
            Self::WrongBuildId { .. } => format!("{supply}; --ignore-build-ids takes this file as it is"),
            _ => supply.into(),
        }
    }
}
