//! The profiles of many binaries, summed over many inputs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{BinaryId, MergeError, Profile, ProfileFormat};

/// A profile for each binary, all in one format.
#[derive(Default)]
pub struct ProfileSet {
    /// Profiles that do not say which binary they are of are taken to be of one.
    by_binary: BTreeMap<Option<BinaryId>, Profile>,
}

impl ProfileSet {
    pub fn format(&self) -> Option<ProfileFormat> {
        self.by_binary.values().next().map(|profile| profile.format)
    }

    /// Changes nothing if it fails, or if the profile is empty.
    pub fn add(&mut self, binary: Option<BinaryId>, profile: Profile) -> Result<(), MergeError> {
        if profile.is_empty() {
            return Ok(());
        }
        if let Some(expected) = self.format().filter(|&format| format != profile.format) {
            return Err(MergeError::OtherFormat { expected, found: profile.format });
        }
        match self.by_binary.entry(binary) {
            Entry::Occupied(sum) => sum.into_mut().add(profile)?,
            Entry::Vacant(place) => drop(place.insert(profile)),
        }
        Ok(())
    }

    /// If only one binary is named, takes the profiles that name none for its own.
    pub fn adopt_unnamed(&mut self) -> Result<(), MergeError> {
        if self.by_binary.len() == 2
            && let Some(unnamed) = self.by_binary.remove(&None)
            && let Some(named) = self.by_binary.values_mut().next()
        {
            named.add(unnamed)?;
        }
        Ok(())
    }

    pub fn into_profiles(self) -> impl Iterator<Item = (Option<BinaryId>, Profile)> {
        self.by_binary.into_iter()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Option<&BinaryId>, &Profile)> {
        self.by_binary.iter().map(|(binary, profile)| (binary.as_ref(), profile))
    }
}
