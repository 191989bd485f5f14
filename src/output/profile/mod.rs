//! The files that compilers, their converters, BOLT and simpleperf read.
//!
//! Those that count by address, and branch lists, can be read back without the binary.

mod branch_list;
mod clang;
mod gcc;
mod read;
#[cfg(test)]
mod tests;
mod text;

pub use branch_list::{ListForm, is_branch_list, read_branch_lists, write_branch_lists};
pub use clang::write_for_clang;
pub use gcc::write_for_gcc;
pub use read::read_profiles;
pub use text::write_like_simpleperf;
