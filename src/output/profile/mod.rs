//! Profiles for AutoFDO, llvm-profgen and BOLT.
//!
//! Counts by ELF address become a [`ProfileText`] by taking on one consumer's address convention.
//! Texts can be written, read back and added up without the binary.

mod counts;
mod layout;
mod naming;
mod read;
mod set;
#[cfg(test)]
mod tests;
mod text;

pub use layout::BinaryLayout;
pub use naming::BinaryId;
pub use read::read_profiles;
pub use set::ProfileSet;
pub use text::{Format, MergeError, Origin, ProfileText, write_like_simpleperf};
