//! What can be wrong with the input: all of it, or a part.

use std::io;

use super::limits::MAX_CPUS;
use crate::base::Escaped;
#[cfg(feature = "files")]
use crate::perf_data::{FileDefect, PerfDataError};

/// Why nothing could be read. The text reads well after the input's path and a colon.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[cfg(feature = "files")]
    #[error(transparent)]
    PerfData(#[from] PerfDataError),
    #[error(
        "it is a directory, with neither the snapshot.ini of an Arm snapshot nor the data file of `perf record --kcore`"
    )]
    Directory,
    #[error("the recording describes more than {MAX_CPUS} CPUs, which is the limit")]
    TooManyCpus,
    #[error("it is a terminal; give a file, or pipe `perf record -o -` in")]
    Terminal,
    #[error(transparent)]
    Snapshot(FileProblem),
    /// A raw capture does not fit what was said of it.
    #[error("{0}")]
    Capture(String),
    #[error("cannot keep the input in a temporary file (TMPDIR chooses the folder): {0}")]
    Spool(io::Error),
}

/// What is wrong with one file of an Arm snapshot, or with one that goes with a raw capture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FileProblem(String);

impl FileProblem {
    pub(super) fn new(file: &str, problem: &str) -> Self {
        Self(format!("{}: {}", Escaped(file.as_bytes()), Escaped(problem.as_bytes())))
    }

    /// A problem whose text names its files.
    pub(crate) fn whole(text: &str) -> Self {
        Self(Escaped(text.as_bytes()).to_string())
    }
}

/// Something wrong with the input that cost part of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Defect {
    #[cfg(feature = "files")]
    #[error(transparent)]
    File(#[from] FileDefect),
    #[error("trace arrived on the pipe after samples had been handled, and was not decoded; save the pipe to a file")]
    LateTrace,
    #[error("the description of the trace units (AUXTRACE_INFO) {0}")]
    Units(&'static str),
    #[error("{count} records of trace IDs name an unknown CPU, clash, or have an unknown version")]
    TraceIds { count: u64 },
    #[error("{count} records give a trace ID that the header does not list, and do not say whose it is")]
    TraceIdsWithoutCpu { count: u64 },
    #[error("{bytes} bytes of trace that AUX records announce are not in the file")]
    MissingTrace { bytes: u64 },
    #[error("{bytes} bytes of trace have no sound AUX record, so their time and the gaps in them are unknown")]
    UnannouncedTrace { bytes: u64 },
    #[error("{bytes} bytes of trace come from a CPU whose trace unit is not described")]
    UndescribedTrace { bytes: u64 },
    #[error("tracing could not start {count} times because the trace buffer was full, or a device was busy")]
    FullBuffer { count: u64 },
    #[error("the kernel could not enable the trace unit or its path to the sink, {count} times")]
    NotEnabled { count: u64 },
    #[error(transparent)]
    Snapshot(FileProblem),
    #[error("{bytes} bytes of the capture are in frames that are broken off")]
    BrokenFrames { bytes: u64 },
    #[error("the snapshot's files have {count} more problems")]
    MoreSnapshotProblems { count: u64 },
}

impl Defect {
    /// Those of the defects whose amount is not 0.
    pub(super) fn that_happened<const N: usize>(counted: [(u64, Self); N]) -> impl Iterator<Item = Self> {
        counted.into_iter().filter(|&(amount, _)| amount > 0).map(|(_, defect)| defect)
    }
}
