//! Opens a recording from its file.

use std::io;
use std::path::{Path, PathBuf};

use super::Recording;
use crate::code::Program;
use crate::decode::{DecodeInput, DecodeOptions};
use crate::image::{Firmware, SearchOptions};
use crate::input::{self, InputError};
use crate::session::Session;

/// Where to look for a recording's binaries. Each method is the command's option of the same name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions(SearchOptions);

impl OpenOptions {
    /// The recorded paths and `~/.debug`.
    pub fn new() -> Self {
        Self::default()
    }

    /// A copy of the traced machine's root.
    pub fn symfs(self, folder: impl Into<PathBuf>) -> Self {
        Self(SearchOptions { symfs: Some(folder.into()), ..self.0 })
    }

    /// perf's build-id cache, or an unpacked `perf archive`.
    pub fn buildid_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self(SearchOptions { build_id_dir: Some(folder.into()), ..self.0 })
    }

    /// Adds a folder to search by build ID, then by name.
    pub fn symdir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.symdirs.push(folder.into());
        self
    }

    /// The kernel's ELF file.
    pub fn vmlinux(self, file: impl Into<PathBuf>) -> Self {
        Self(SearchOptions { vmlinux: Some(file.into()), ..self.0 })
    }

    /// A copy of the traced machine's `/proc/kallsyms`.
    pub fn kallsyms(self, file: impl Into<PathBuf>) -> Self {
        Self(SearchOptions { kallsyms: Some(file.into()), ..self.0 })
    }

    /// Whether to use a binary even though its build ID is not the recorded one.
    pub fn ignore_build_ids(self, ignore_build_ids: bool) -> Self {
        Self(SearchOptions { ignore_build_ids, ..self.0 })
    }

    /// Whether to demangle C++ and Rust names, as is the default.
    pub fn demangle(self, demangle: bool) -> Self {
        Self(SearchOptions { keep_mangled: !demangle, ..self.0 })
    }

    /// Opens a recording.
    ///
    /// # Errors
    ///
    /// As for [`Recording::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Recording, OpenError> {
        let mut recording = input::open(path.as_ref()).map_err(|error| OpenError(OpenFailure::Unreadable(error)))?;
        if let Some(reason) = recording.why_no_trace() {
            return Err(OpenError(OpenFailure::NoTrace(reason)));
        }
        Firmware::default().add_to(&mut recording, &self.0);
        let program = Program::new(&recording, self.0.clone());
        Ok(Recording(Session::new(DecodeInput::new(recording, program, DecodeOptions::default()))))
    }
}

/// Why a recording could not be opened. Its text names the cause, but not the path.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct OpenError(OpenFailure);

/// What kind of failure an [`OpenError`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpenErrorKind {
    /// The input could not be read, or a temporary file could not be written.
    Io(io::ErrorKind),
    /// It is no recording, is of an unsupported form, or is past a limit or beyond repair.
    Invalid,
    /// It is a recording, but has no CoreSight or Intel PT trace.
    NoTrace,
}

impl OpenError {
    /// Its kind, for a program to act on.
    pub fn kind(&self) -> OpenErrorKind {
        match &self.0 {
            OpenFailure::Unreadable(InputError::Io(error) | InputError::Spool(error)) => {
                OpenErrorKind::Io(error.kind())
            }
            OpenFailure::Unreadable(_) => OpenErrorKind::Invalid,
            OpenFailure::NoTrace(_) => OpenErrorKind::NoTrace,
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum OpenFailure {
    #[error(transparent)]
    Unreadable(InputError),
    #[error("{0}")]
    NoTrace(String),
}
