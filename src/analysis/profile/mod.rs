//! Profiles for compilers and BOLT.
//!
//! Counts by ELF address become a [`Profile`] by taking on one consumer's address convention, and
//! such profiles can be added up without the binary. With the binary's DWARF, counts become a
//! [`SourceProfile`], which a compiler reads. [`BranchLists`] come before counts: they need the
//! binary's code to become any.

mod bolt;
mod branch_lists;
mod counted;
mod counts;
mod layout;
mod model;
mod naming;
mod set;
mod source;
mod sum;
mod usage;

pub use branch_lists::{BranchList, BranchListCollector, BranchLists, ListedBinary, ListedKind, count_lists};
pub use counted::CountedBinary;
#[cfg(test)]
pub use layout::BinaryLayout;
pub use model::{AddressOrigin, BoltTrace, MergeError, Profile, ProfileFormat};
pub use naming::{BinaryId, parse_build_id, stem};
pub use set::ProfileSet;
pub use source::{BodyProfile, Compiler, GccVersion, LineKey, Producer, SourceProfile, source_profile};
pub use sum::{ProfileKind, ProfileSum};
pub use usage::{BinaryUsage, Verdict};
