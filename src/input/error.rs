//! What can be wrong with the input: all of it, or a part.

use std::io;

use super::limits::{MAX_CPUS, MAX_DECOMPRESSED_BASE, MAX_DECOMPRESSED_RATIO, MAX_RECORD_SIZE};
use crate::base::Escaped;

/// Why nothing could be read. The text reads well after the input's path and a colon.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the input is empty (0 bytes)")]
    Empty,
    #[error("not a perf.data file: it does not start with the magic PERFILE2")]
    NotPerfData,
    #[error("a big-endian perf.data file, which is not supported")]
    BigEndian,
    #[error("a perf.data file of version 1 (magic PERFFILE), which is not supported")]
    Version1,
    #[error("the perf.data header is damaged or cut short: {0}")]
    Header(&'static str),
    #[error(
        "it is a directory, with neither the snapshot.ini of an Arm snapshot nor the data file of `perf record --kcore`"
    )]
    Directory,
    #[error("the recording describes more than {MAX_CPUS} CPUs, which is the limit")]
    TooManyCpus,
    #[error("a record is larger than {} MiB, which is the limit", MAX_RECORD_SIZE >> 20)]
    RecordSize,
    #[error(
        "its compressed data grows past the limit: {} MiB plus {MAX_DECOMPRESSED_RATIO} times its size",
        MAX_DECOMPRESSED_BASE >> 20
    )]
    DecompressedSize,
    #[error("it is a terminal; give a file, or pipe `perf record -o -` in")]
    Terminal,
    #[error(transparent)]
    Snapshot(FileProblem),
    #[error("cannot keep the input in a temporary file (TMPDIR chooses the folder): {0}")]
    Spool(io::Error),
}

/// What is wrong with one file of an Arm snapshot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FileProblem(String);

impl FileProblem {
    pub(super) fn new(file: &str, problem: &str) -> Self {
        Self(format!("{}: {}", Escaped(file.as_bytes()), Escaped(problem.as_bytes())))
    }
}

/// Something wrong with the input that cost part of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Defect {
    #[error("the file is cut short at offset {offset:#x}")]
    Cut { offset: u64 },
    #[error("the recorder did not finish the file (was it killed?), so it has no build IDs or event names")]
    Unfinished,
    #[error("the perf.data header is damaged: {0}")]
    Header(&'static str),
    #[error("{count} of the header's feature sections cannot be read")]
    Features { count: u64 },
    #[error("damaged records: {places}, the first at offset {first:#x}; {skipped} bytes were skipped")]
    Records { places: u64, first: u64, skipped: u64 },
    #[error("the compressed data at offset {offset:#x} is damaged or cut short, which also loses what depends on it")]
    Compression { offset: u64 },
    #[error("{count} samples are damaged or belong to no known event")]
    Samples { count: u64 },
    #[error("the kernel could not write {count} samples")]
    LostSamples { count: u64 },
    #[error("trace arrived on the pipe after samples had been handled, and was not decoded; save the pipe to a file")]
    LateTrace,
    #[error("the description of the trace units (AUXTRACE_INFO) {0}")]
    Units(&'static str),
    #[error("{count} records of trace IDs name an unknown CPU, clash, or have an unknown version")]
    TraceIds { count: u64 },
    #[error("the kernel lost {count} records because the recorder read too slowly; record with a larger -m")]
    LostRecords { count: u64 },
    #[error("{bytes} bytes of trace that AUX records announce are not in the file")]
    MissingTrace { bytes: u64 },
    #[error("{bytes} bytes of trace have no sound AUX record, so their time and the gaps in them are unknown")]
    UnannouncedTrace { bytes: u64 },
    #[error("{bytes} bytes of trace come from a CPU whose trace unit is not described")]
    UndescribedTrace { bytes: u64 },
    #[error("tracing could not start {count} times because the trace buffer was full; record with a larger -m,SIZE")]
    FullBuffer { count: u64 },
    #[error(transparent)]
    Snapshot(FileProblem),
    #[error("the snapshot's files have {count} more problems")]
    MoreSnapshotProblems { count: u64 },
}

impl Defect {
    /// Those of the defects whose amount is not 0.
    pub(super) fn that_happened<const N: usize>(counted: [(u64, Self); N]) -> impl Iterator<Item = Self> {
        counted.into_iter().filter(|&(amount, _)| amount > 0).map(|(_, defect)| defect)
    }
}
