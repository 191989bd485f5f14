//! ETMv3 and PTM, which share most of their packets.
//!
//! ETMv3 has an atom for every instruction. PTM has one for every waypoint, and a branch packet
//! stands for an E atom as well as for the target.
//!
//! ETMv3 is specified in Arm IHI 0014, *Embedded Trace Macrocell Architecture Specification*, and PTM's protocol in
//! Arm IHI 0035, *Program Flow Trace Architecture Specification*.

mod branch;
mod config;
mod describe;
mod fast_path;
mod interpret;
mod joined;
mod packet;
mod parse;

pub use config::Etm3Config;
pub use interpret::Etm3Interpreter;
pub use parse::Etm3Parser;
