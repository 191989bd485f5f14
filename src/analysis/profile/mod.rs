//! Profiles for compilers and BOLT.
//!
//! Counts by ELF address become a [`Profile`] by taking on one consumer's address convention.
//! Profiles can be added up without the binary.

mod build;
mod counts;
mod layout;
mod model;
mod naming;
mod set;
mod usage;

pub use build::build_profiles;
#[cfg(test)]
pub use layout::BinaryLayout;
pub use model::{AddressOrigin, MergeError, Profile, ProfileFormat};
pub use naming::BinaryId;
pub use set::ProfileSet;
pub use usage::{BinaryUsage, Verdict};
