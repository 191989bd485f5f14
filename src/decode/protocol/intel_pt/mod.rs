//! Intel Processor Trace.
//!
//! It is specified in the *Intel 64 and IA-32 Architectures Software Developer's Manual* (SDM), volume 3, chapter
//! "Intel Processor Trace".

mod clock;
mod describe;
mod fast_path;
mod interpret;
mod packet;
mod parse;

pub use interpret::PtInterpreter;
pub use parse::PtParser;
