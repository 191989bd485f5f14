//! Classifies A64, A32 and T32 instructions. Everything here is a pure function.

mod instruction;

pub use instruction::{Instruction, Isa, Kind, Target, Waypoints};
