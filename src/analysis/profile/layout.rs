//! How each consumer numbers the addresses of a binary.

use super::model::{AddressOrigin, Profile, ProfileFormat};
use crate::analysis::edges::BranchEnds;
use crate::image::{Image, Segment};

/// The parts of a binary's headers that address conventions rest on.
#[derive(Clone, Debug)]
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
    #[inline]
    fn convert(&self, format: ProfileFormat, address: u64) -> Option<u64> {
        let Some(first) = self.executable_segments.first().filter(|_| !format.is_bolt()) else {
            return Some(address);
        };
        let segment = self.executable_segments.iter().find(|segment| segment.holds_address(address))?;
        match format {
            ProfileFormat::Autofdo(AddressOrigin::File) => {
                address.wrapping_sub(segment.address).checked_add(segment.file_offset)
            }
            ProfileFormat::Autofdo(AddressOrigin::FirstLoad) => address.checked_sub(self.first_load_address),
            _ => address.checked_sub(first.address & !0xfff),
        }
    }

    /// The ELF address that `format` writes as `address`. It is the reverse of [`Self::convert`].
    pub fn restore(&self, format: ProfileFormat, address: u64) -> Option<u64> {
        let Some(first) = self.executable_segments.first().filter(|_| !format.is_bolt()) else {
            return Some(address);
        };
        match format {
            ProfileFormat::Autofdo(AddressOrigin::File) => self.executable_segments.iter().find_map(|segment| {
                let offset = address.wrapping_sub(segment.file_offset);
                (offset < segment.file_size).then_some(segment.address.wrapping_add(offset))
            }),
            ProfileFormat::Autofdo(AddressOrigin::FirstLoad) => address.checked_add(self.first_load_address),
            _ => address.checked_add(first.address & !0xfff),
        }
    }

    /// The profile of ranges and branches that are counted by ELF address. A branch's end is
    /// `None` if it is outside the binary.
    pub fn profile(
        &self,
        format: ProfileFormat,
        ranges: &[((u64, u64), u64)],
        branches: &[(BranchEnds, u64)],
    ) -> Profile {
        let convert = |address| self.convert(format, address);
        let mut profile = Profile::new(format);
        for &((first, last), count) in ranges {
            if let Some(range) = convert(first).zip(convert(last)) {
                profile.ranges.add(range, count);
            }
        }
        for &((from, to), count) in branches {
            match (from.and_then(convert), to.and_then(convert)) {
                (None, None) => {}
                (_, None) if !format.marks_exits() => {}
                (from, to) => profile.branches.add((from.unwrap_or(0), to.unwrap_or(0)), count),
            }
        }
        profile
    }
}
