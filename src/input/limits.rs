//! The stated limits on input. `docs/inputs.md` lists them.

/// Trace units in one recording. Linux on Arm has at most 4,096 CPUs.
pub const MAX_CPUS: usize = 8192;

/// Devices, and trace buffers, that an Arm snapshot lists: a core and a source for each CPU.
pub const MAX_SNAPSHOT_DEVICES: usize = 2 * MAX_CPUS;

/// Bytes in one `.ini` file of an Arm snapshot.
pub const MAX_INI_SIZE: usize = 16 << 20;

/// Bytes in a record that has to be held in memory: one that simpleperf split or compressed, or
/// the tracepoint formats on a live pipe.
pub const MAX_RECORD_SIZE: usize = 128 << 20;

/// Compressed input may always grow to this many bytes.
pub const MAX_DECOMPRESSED_BASE: u64 = 256 << 20;

/// Beyond [`MAX_DECOMPRESSED_BASE`], it may grow to this many times its size.
pub const MAX_DECOMPRESSED_RATIO: u64 = 1000;

/// Bytes of records that wait on a live pipe for older ones. Past it, the oldest stops waiting.
pub const MAX_HELD_SIZE: usize = 256 << 20;
