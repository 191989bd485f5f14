//! The counts of a stretch in one word, so that one addition does for all three.

use std::ops::{AddAssign, SubAssign};

use crate::analysis::call_tree::RunCounts;
use crate::code::LONGEST_BLOCK;

const BITS: u32 = 21;

const _: () = assert!(2 * LONGEST_BLOCK <= 1 << (BITS - 1), "a step must fit in counts that are not half full");

/// [`RunCounts`] that are below 2 to the [`BITS`] each, with the same wrapping arithmetic.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct PackedCounts(u64);

impl PackedCounts {
    pub const NONE: Self = Self(0);

    /// There are never more branches or calls than instructions, so only those need a look.
    #[inline(always)]
    pub fn is_half_full(self) -> bool {
        self.0 & 1 << (BITS - 1) != 0
    }

    /// The counts if a condition holds, and else none. It takes no branch.
    #[inline(always)]
    pub fn only_if(self, condition: bool) -> Self {
        Self(self.0 & u64::from(condition).wrapping_neg())
    }
}

impl From<RunCounts> for PackedCounts {
    fn from(counts: RunCounts) -> Self {
        Self(counts.instructions | counts.branches << BITS | counts.calls << (2 * BITS))
    }
}

impl From<PackedCounts> for RunCounts {
    fn from(PackedCounts(word): PackedCounts) -> Self {
        let field = |index: u32| word >> (index * BITS) & ((1 << BITS) - 1);
        Self { instructions: field(0), branches: field(1), calls: field(2) }
    }
}

impl AddAssign for PackedCounts {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

impl SubAssign for PackedCounts {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        self.0 = self.0.wrapping_sub(other.0);
    }
}
