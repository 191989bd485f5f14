//! Builds programs, trace and recordings without hardware.
//!
//! The tests, the fixture generator and the benchmarks share this module. It uses nothing from the library, so that a
//! misreading of a format cannot cancel itself out.

pub mod choices;
pub mod elf;
pub mod events;
pub mod frames;
pub mod intel_pt;
pub mod opcodes;
pub mod patching;
pub mod path;
pub mod perf_data;
pub mod program;
pub mod random_program;
pub mod story;
pub mod trace;
pub mod walker;
pub mod workload;
