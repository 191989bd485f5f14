//! Turns one recording into a profile for each chosen binary.

use super::layout::BinaryLayout;
use super::{BinaryId, BinaryUsage, Profile, ProfileFormat, Verdict};
use crate::analysis::edges::BinaryCounts;

/// The profiles of the binaries whose names are chosen, and how much ran in each binary.
pub fn build_profiles(
    binaries: &[BinaryCounts<'_>],
    format: ProfileFormat,
    chooses: impl Fn(&str) -> bool,
) -> (Vec<Profile>, BinaryUsage) {
    let (mut profiles, mut usage, mut chosen) = (Vec::new(), BinaryUsage::default(), Vec::new());
    for binary in binaries {
        let (Ok(image), name) = (binary.loaded_image.image(), binary.loaded_image.binary_name()) else { continue };
        let is_chosen = chooses(&name);
        let (ranges, branches) =
            if is_chosen { (&binary.ranges[..], &binary.branches[..]) } else { Default::default() };
        let mut profile = BinaryLayout::of(image).profile(format, ranges, branches);
        profile.name = Some(name.clone());
        profile.build_id = image.build_id();
        let Some(id) = BinaryId::of(&profile) else { continue };
        let verdict = match (is_chosen, profile.is_empty()) {
            (false, _) => Verdict::NotChosen,
            (true, true) => Verdict::NoAddresses,
            (true, false) => Verdict::Profiled,
        };
        usage.count(id.clone(), name, instructions(binary), verdict);
        chosen.push((id, image));
        profiles.push(profile);
    }
    // Looking for a debug file takes time. What is hot in the sum is hot in some recording.
    if format != ProfileFormat::Bolt {
        usage.check_line_tables(|id| chosen.iter().any(|(other, image)| other == id && image.has_line_table()));
    }
    (profiles, usage)
}

/// An estimate, which takes every instruction for four bytes.
fn instructions(binary: &BinaryCounts<'_>) -> u64 {
    let sizes =
        binary.ranges.iter().map(|&((first, last), count)| (last.wrapping_sub(first) / 4 + 1).saturating_mul(count));
    sizes.fold(0, u64::saturating_add)
}
