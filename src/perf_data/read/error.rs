//! What can be wrong with a perf.data file, and the limits past which it is refused.

use std::io;

/// Bytes in a record that has to be held in memory: one that simpleperf split or compressed, or
/// the tracepoint formats on a live pipe.
pub const MAX_RECORD_SIZE: usize = 128 << 20;

/// Compressed input may always grow to this many bytes.
pub const MAX_DECOMPRESSED_BASE: u64 = 256 << 20;

/// Beyond [`MAX_DECOMPRESSED_BASE`], it may grow to this many times its size.
pub const MAX_DECOMPRESSED_RATIO: u64 = 1000;

/// Why a file cannot be read at all. The text reads well after its path and a colon.
#[derive(Debug, thiserror::Error)]
pub enum PerfDataError {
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
    #[error("a record is larger than {} MiB, which is the limit", MAX_RECORD_SIZE >> 20)]
    RecordSize,
    #[error(
        "its compressed data grows past the limit: {} MiB plus {MAX_DECOMPRESSED_RATIO} times its size",
        MAX_DECOMPRESSED_BASE >> 20
    )]
    DecompressedSize,
    #[error("cannot start to decompress it: {0}")]
    Decompressor(io::Error),
}

/// Something that cost a file part of its content, though the rest can be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileDefect {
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
    #[error("the kernel lost {count} records because the recorder read too slowly; record with a larger -m")]
    LostRecords { count: u64 },
}
