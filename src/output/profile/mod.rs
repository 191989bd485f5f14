//! Profiles for AutoFDO, llvm-profgen and BOLT.
//!
//! A [`BinaryProfile`] counts in ELF addresses. It becomes a [`ProfileText`] by taking on one
//! consumer's address convention. Texts can be written, read back and added up without the binary.

mod counts;
mod read;
#[cfg(test)]
mod tests;
mod text;

pub use counts::{BinaryLayout, BinaryProfile};
pub use read::{ReadError, read_profiles};
pub use text::{Format, MergeError, Origin, ProfileText, write_like_simpleperf};
