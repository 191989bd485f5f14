//! A span of code at its run-time address.

use crate::base::{Address, Mapping, SharedBytes};

/// Contiguous code. Equal spans of one image are the same memory in every process.
#[derive(Clone, Debug)]
pub struct Code {
    /// The run-time address of the first byte.
    pub start: Address,
    pub bytes: SharedBytes,
}

impl Code {
    /// Itself, if the address is within it.
    pub fn holding(self, address: Address) -> Option<Self> {
        (address.offset_from(self.start) < self.bytes.len() as u64).then_some(self)
    }

    /// The part around `address`, once it is cut at each of the rising `offsets`.
    pub(super) fn cut_at(self, offsets: [u64; 2], address: Address) -> Option<Self> {
        let within = address.offset_from(self.start);
        let from = offsets.into_iter().rfind(|&offset| offset <= within).unwrap_or(0);
        let to = offsets.into_iter().find(|&offset| offset > within).unwrap_or(u64::MAX);
        Some(Self { start: self.start.plus(from), bytes: self.bytes.at_most(from, to - from)? })
    }

    /// The part within `mapping`, given an address that is in both.
    pub(super) fn within(&self, mapping: &Mapping, address: Address) -> Option<Self> {
        let (in_code, in_mapping) = (address.offset_from(self.start), address.offset_from(mapping.start));
        let skipped = in_code.saturating_sub(in_mapping);
        let size = (in_code - skipped).saturating_add(mapping.len - in_mapping);
        Some(Self { start: self.start.plus(skipped), bytes: self.bytes.at_most(skipped, size)? })
    }
}
