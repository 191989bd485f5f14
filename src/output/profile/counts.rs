//! What ran in one binary, and how each consumer numbers its addresses.

use std::collections::BTreeMap;

use super::text::{Format, Origin, ProfileText};
use crate::base::BuildId;
use crate::image::{Image, Segment};

/// Adds to a count, which stops at the greatest value rather than wrapping.
pub fn tally<K: Ord>(counts: &mut BTreeMap<K, u64>, key: K, count: u64) {
    let sum = counts.entry(key).or_default();
    *sum = sum.saturating_add(count);
}

/// The parts of a binary's headers that address conventions rest on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BinaryLayout {
    pub first_load_address: u64,
    /// Empty for raw memory, whose addresses are its file offsets.
    pub executable_segments: Vec<Segment>,
}

impl BinaryLayout {
    pub fn of(image: &Image) -> Self {
        Self {
            first_load_address: image.first_load_address(),
            executable_segments: image.executable_segments().collect(),
        }
    }

    /// How `format` writes an ELF address. `None` if it lies outside the code.
    fn convert(&self, format: Format, address: u64) -> Option<u64> {
        let Some(first) = self.executable_segments.first().filter(|_| format != Format::Bolt) else {
            return Some(address);
        };
        let segment = self.executable_segments.iter().find(|segment| segment.holds_address(address))?;
        match format {
            Format::Autofdo(Origin::File) => address.wrapping_sub(segment.address).checked_add(segment.file_offset),
            Format::Autofdo(Origin::FirstLoad) => address.checked_sub(self.first_load_address),
            _ => address.checked_sub(first.address & !0xfff),
        }
    }
}

/// How often each range and each taken branch of one binary ran, by ELF address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BinaryProfile {
    /// The recorded path, escaped.
    pub name: String,
    pub build_id: Option<BuildId>,
    pub layout: BinaryLayout,
    /// By the addresses of the first and the last instruction.
    pub ranges: BTreeMap<(u64, u64), u64>,
    /// By source and target. `None` is outside the binary.
    pub branches: BTreeMap<(Option<u64>, Option<u64>), u64>,
}

impl BinaryProfile {
    pub fn new(name: String, build_id: Option<BuildId>, layout: BinaryLayout) -> Self {
        Self { name, build_id, layout, ..Self::default() }
    }

    pub fn add_range(&mut self, first: u64, last: u64, count: u64) {
        tally(&mut self.ranges, (first, last), count);
    }

    pub fn add_branch(&mut self, from: Option<u64>, to: Option<u64>, count: u64) {
        tally(&mut self.branches, (from, to), count);
    }

    /// Adds the counts of another profile of the same binary.
    pub fn add(&mut self, other: &Self) {
        other.ranges.iter().for_each(|(&(first, last), &count)| self.add_range(first, last, count));
        other.branches.iter().for_each(|(&(from, to), &count)| self.add_branch(from, to, count));
    }

    pub fn to_text(&self, format: Format) -> ProfileText {
        let convert = |address| self.layout.convert(format, address);
        let mut text = ProfileText::new(format);
        text.name = Some(self.name.clone());
        text.build_id = self.build_id;
        for (&(first, last), &count) in &self.ranges {
            if let Some(range) = convert(first).zip(convert(last)) {
                tally(&mut text.ranges, range, count);
            }
        }
        for (&(from, to), &count) in &self.branches {
            let branch = match (from.and_then(convert), to.and_then(convert)) {
                (None, None) => continue,
                // llvm-profgen would see a call to whatever function starts the executable segment.
                (_, None) if format == Format::Llvm => continue,
                (from, to) => (from.unwrap_or(0), to.unwrap_or(0)),
            };
            tally(&mut text.branches, branch, count);
        }
        text
    }
}
