//! The stated limits on input. `docs/inputs.md` lists them.

/// Trace units in one recording. Linux on Arm has at most 4,096 CPUs.
pub const MAX_CPUS: usize = 8192;
