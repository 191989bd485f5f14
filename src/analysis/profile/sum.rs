//! Turns counts into what is kept of each chosen binary, and adds that up over many inputs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::bolt::separate_origins;
use super::layout::BinaryLayout;
use super::naming::stem;
use super::{
    AddressOrigin, BinaryId, BinaryUsage, Compiler, CountedBinary, MergeError, ProfileFormat, ProfileSet, Verdict,
};
use crate::analysis::edges::{BinaryCounts, OriginDetail};
use crate::base::BuildId;
use crate::image::Image;

/// What counts are made into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileKind {
    /// Counts by address, for a converter or for BOLT.
    ByAddress(ProfileFormat),
    /// Counts by source line, for the compiler itself.
    ByLine(Compiler),
}

impl ProfileKind {
    /// How much it needs to know of what leads into each range.
    pub fn origin_detail(self) -> OriginDetail {
        match self {
            Self::ByAddress(ProfileFormat::Bolt) => OriginDetail::SharedReturns,
            Self::ByAddress(ProfileFormat::BoltTrace) => OriginDetail::Branches,
            _ => OriginDetail::Ignored,
        }
    }

    /// What keeps its consumer from making anything of a binary's profile.
    fn obstacle(self, image: &Image) -> Option<Verdict> {
        match self {
            Self::ByAddress(ProfileFormat::Bolt | ProfileFormat::BoltTrace) | Self::ByLine(_) => None,
            Self::ByAddress(_) if !image.has_line_table() => Some(Verdict::ProfiledWithoutLines),
            Self::ByAddress(ProfileFormat::Autofdo(AddressOrigin::FirstLoad)) => {
                image.has_dwarf_5().then_some(Verdict::ProfiledWithDwarf5)
            }
            Self::ByAddress(_) => None,
        }
    }
}

/// The counts of the chosen binaries, and how much ran in every binary.
#[derive(Default)]
pub struct ProfileSum {
    /// For [`ProfileKind::ByAddress`].
    pub profiles: ProfileSet,
    /// For [`ProfileKind::ByLine`].
    pub binaries: BTreeMap<BinaryId, CountedBinary>,
    pub usage: BinaryUsage,
}

impl ProfileSum {
    /// `chooses` is given each binary's recorded path and build ID.
    pub fn of_counts(
        binaries: &[BinaryCounts<'_>],
        kind: ProfileKind,
        chooses: impl Fn(&str, Option<BuildId>) -> bool,
    ) -> Result<Self, MergeError> {
        let (mut sum, mut images) = (Self::default(), BTreeMap::new());
        for binary in binaries {
            let (Ok(image), name) = (binary.loaded_image.image(), binary.loaded_image.binary_name()) else { continue };
            let id = BinaryId::new(image.build_id(), &name);
            let verdict = if chooses(&name, image.build_id()) {
                sum.keep(&id, &name, image, binary, kind)?
            } else {
                Verdict::NotChosen
            };
            sum.usage.count(id.clone(), name, instructions(binary), verdict);
            images.insert(id, image);
        }
        // Looking for a debug file takes time. What is hot in the sum is hot in some recording.
        sum.usage.check_hot(|id| kind.obstacle(images.get(id)?));
        Ok(sum)
    }

    fn keep(
        &mut self,
        id: &BinaryId,
        name: &str,
        image: &Arc<Image>,
        counts: &BinaryCounts<'_>,
        kind: ProfileKind,
    ) -> Result<Verdict, MergeError> {
        match kind {
            ProfileKind::ByAddress(format) => {
                let mut profile = BinaryLayout::of(image).profile(format, &counts.ranges, &counts.branches);
                if profile.is_empty() {
                    return Ok(Verdict::NoAddresses);
                }
                if !counts.entered.is_empty() {
                    separate_origins(&mut profile, &counts.entered);
                }
                profile.name = Some(name.into());
                profile.build_id = image.build_id();
                self.profiles.add(Some(id.clone()), profile)?;
            }
            ProfileKind::ByLine(_) if counts.ranges.is_empty() => return Ok(Verdict::NoAddresses),
            ProfileKind::ByLine(_) => {
                let mut binary = CountedBinary::new(name.into(), image);
                counts.ranges.iter().for_each(|&(range, count)| binary.ranges.add(range, count));
                counts.branches.iter().for_each(|&(ends, count)| binary.branches.add(ends, count));
                self.add_binary(id.clone(), binary);
            }
        }
        Ok(Verdict::Profiled)
    }

    pub fn add_binary(&mut self, id: BinaryId, binary: CountedBinary) {
        match self.binaries.entry(id) {
            Entry::Vacant(place) => drop(place.insert(binary)),
            Entry::Occupied(sum) => {
                let sum = sum.into_mut();
                // One build can have many paths. Taking the least keeps the sum the same in any order.
                if (stem(&binary.name), &binary.name) < (stem(&sum.name), &sum.name) {
                    sum.name.clone_from(&binary.name);
                }
                sum.add(binary);
            }
        }
    }

    pub fn add(&mut self, other: Self) -> Result<(), MergeError> {
        self.usage.add(other.usage);
        other.binaries.into_iter().for_each(|(id, binary)| self.add_binary(id, binary));
        other.profiles.into_profiles().try_for_each(|(id, profile)| self.profiles.add(id, profile))
    }

    pub fn is_empty(&self) -> bool {
        self.profiles.format().is_none() && self.binaries.is_empty()
    }
}

/// An estimate that only ranks binaries. It takes every instruction for four bytes.
fn instructions(binary: &BinaryCounts<'_>) -> u64 {
    let sizes =
        binary.ranges.iter().map(|&((first, last), count)| (last.wrapping_sub(first) / 4 + 1).saturating_mul(count));
    sizes.fold(0, u64::saturating_add)
}
