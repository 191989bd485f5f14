//! Opens trace, from a file or from bytes.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::{Packets, Samples, Sampling};
use crate::base::{Protocol, SharedBytes, TraceId};
use crate::code::{Memory, Program};
use crate::decode::{DecodeInput, DecodeOptions};
use crate::image::SearchOptions;
use crate::input::{self, Framing, InputError, UnitId};
use crate::session::Session;

/// Trace, and the code that it ran. It can be decoded many times, also from several threads at once.
pub struct Recording(pub(crate) Session);

impl Recording {
    /// Opens a perf.data file of perf or simpleperf, or the folder of an Arm snapshot or of
    /// `perf record --kcore`. Binaries are looked for at their recorded paths and in `~/.debug`;
    /// [`OpenOptions`] names other places.
    ///
    /// # Errors
    ///
    /// If nothing can be read, or there is no CoreSight trace. A file that is damaged in part
    /// opens, and has [`Self::defects`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        OpenOptions::new().open(path)
    }

    /// Takes the bytes of one trace unit, without frames, as TRBE writes them. Its CPU is 0.
    pub fn from_raw(protocol: Protocol, trace: impl AsRef<[u8]> + Send + Sync + 'static, memory: impl Memory) -> Self {
        Self::bare(
            input::Recording::bare(&[(None, protocol)], Framing::Raw(UnitId(0)), SharedBytes::new(trace)),
            memory,
        )
    }

    /// Takes the 16-byte frames that a sink such as an ETR writes. A unit's CPU is its place in
    /// `units`, and bytes under other trace IDs are passed over.
    pub fn from_frames(
        units: &[(TraceId, Protocol)],
        frames: impl AsRef<[u8]> + Send + Sync + 'static,
        memory: impl Memory,
    ) -> Self {
        let units: Vec<_> = units.iter().map(|&(id, protocol)| (Some(id), protocol)).collect();
        Self::bare(input::Recording::bare(&units, Framing::Frames, SharedBytes::new(frames)), memory)
    }

    fn bare(recording: input::Recording, memory: impl Memory) -> Self {
        let program = Program::in_memory(&recording, memory);
        Self(Session::new(DecodeInput::new(recording, program, DecodeOptions::default())))
    }

    /// Decodes on the calling thread, as far as the iterator is taken. Each queue's packets are in
    /// order, and the queues are merged by time where the trace has timestamps.
    pub fn packets(&self) -> Packets<'_> {
        Packets::new(&self.0)
    }

    /// Like [`Self::packets`], but makes samples of them.
    pub fn samples(&self, sampling: Sampling) -> Samples<'_> {
        Samples::new(&self.0, sampling)
    }

    /// Whether times are nanoseconds of the kernel's clock. If not, they only put trace in order.
    pub fn has_kernel_time(&self) -> bool {
        self.0.has_kernel_time()
    }

    /// What is wrong with the file, such as that it is cut short, in words.
    pub fn defects(&self) -> impl Iterator<Item = String> {
        self.0.recording().defects.iter().map(ToString::to_string)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input::Recording { units, fragments, .. } = self.0.recording();
        f.debug_struct("Recording").field("units", &units.len()).field("fragments", &fragments.len()).finish()
    }
}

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
        let recording = input::open(path.as_ref()).map_err(|error| OpenError(OpenFailure::Unreadable(error)))?;
        if let Some(reason) = recording.why_no_trace() {
            return Err(OpenError(OpenFailure::NoTrace(reason)));
        }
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
    /// It is a recording, but has no CoreSight trace.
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
