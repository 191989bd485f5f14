//! Profiles by source line, as the compilers themselves read them.
//!
//! Counts by ELF address are laid over the binary's DWARF. A line has the count of its most
//! executed instruction, and an inlined function has a profile of its own at each place that calls it.

mod annotate;
mod compiler;
mod coverage;
mod tree;

pub use annotate::{SourceProfile, source_profile};
pub use compiler::{Compiler, GccVersion, Producer};
pub use tree::{BodyProfile, LineKey};
