//! Finds the file behind a mapping, and gives its code, symbols and source lines.
//!
//! Everything is lazy: a file is opened when its mapping is first asked for something, and its
//! symbols and line table are read when they are first used.

mod catalogue;
mod code;
mod elf;
mod file;
mod firmware;
mod functions;
mod images;
mod instructions;
mod jitdump;
mod kernel;
mod kernel_binary;
mod line_rows;
mod lines;
mod loaded_image;
mod missing;
mod module;
mod needed;
mod options;
mod patches;
mod resolve;
mod search;
mod symbols;
#[cfg(test)]
mod tests;

pub use code::Code;
pub use elf::Segment;
pub use file::Image;
pub use firmware::{Firmware, FirmwareElf, MemoryImage};
pub use images::Images;
pub use instructions::InstructionReader;
pub use jitdump::{JitDump, JitFunction, announces_jitdump};
pub use kernel::check_kallsyms;
pub use line_rows::{LineRow, LineRows};
#[cfg(test)]
pub use lines::{Declaration, LineSpan};
pub use lines::{FunctionBody, LinePosition, SourceFrame, SourceFunction, SourceLine};
pub use loaded_image::LoadedImage;
pub use missing::Missing;
pub use needed::{FilePlace, NeededFile};
pub use options::{RecordedHints, SearchOptions};
pub use patches::{PatchSite, PatchSwitch, PatchTables, TableProblem, with_shadow_call_stack};
pub use search::SharedSymdirIndex;
pub use symbols::Symbol;
