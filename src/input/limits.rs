//! The stated limits on input. `docs/limits.md` lists them, with those of the perf.data reader.

/// Trace units in one recording. Linux on Arm has at most 4,096 CPUs.
pub const MAX_CPUS: usize = 8192;

/// Devices, and trace buffers, that an Arm snapshot lists: a core and a source for each CPU.
pub const MAX_SNAPSHOT_DEVICES: usize = 2 * MAX_CPUS;

/// Bytes in one `.ini` file of an Arm snapshot.
pub const MAX_INI_SIZE: usize = 16 << 20;

/// Bytes of records that wait on a live pipe for older ones. Past it, the oldest stops waiting.
pub const MAX_HELD_SIZE: usize = 256 << 20;

/// Bytes of a raw capture that comes from a pipe or a device, either of which may never end.
pub const MAX_STREAMED_CAPTURE: u64 = 4 << 30;
