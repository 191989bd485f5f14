//! ETMv3 and PTM, which share most of their packets.
//!
//! ETMv3 has an atom for every instruction. PTM has one for every waypoint, and a branch packet
//! stands for an E atom as well as for the target.

mod branch;
mod config;
mod describe;
mod interpret;
mod packet;
mod parse;

pub use config::Config;
pub use interpret::Interpreter;
pub use parse::Parser;
