//! ETMv4 and its successor ETE.
//!
//! ETMv4 is specified in Arm IHI 0064, *Embedded Trace Macrocell Architecture Specification ETMv4*, and ETE in
//! Arm DDI 0487, *Arm Architecture Reference Manual for A-profile architecture*.

mod config;
mod describe;
mod fast_path;
mod interpret;
mod packet;
mod parse;
mod speculation;

pub use config::Etm4Config;
pub use interpret::Etm4Interpreter;
pub use parse::Etm4Parser;
