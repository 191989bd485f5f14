//! What is counted of the code that ran.

use std::ops::{AddAssign, SubAssign};

use crate::analysis::stacks::Transfer;
use crate::queue::Range;

/// How much ran.
///
/// The arithmetic wraps, so a sum can have a running total taken off when a call starts, and added when it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunCounts {
    pub instructions: u64,
    /// Those that were taken, calls and returns among them.
    pub branches: u64,
    /// Those that were made.
    pub calls: u64,
}

/// How much ran in one place, and how often it was entered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlowCounts {
    pub run: RunCounts,
    /// How often a call led here.
    pub called: u64,
    /// How often a jump from another function led to the start of this one.
    pub jumped_to: u64,
}

impl RunCounts {
    #[inline]
    pub fn of(range: &Range<'_>) -> Self {
        Self {
            instructions: range.instructions.into(),
            branches: range.ends_in_taken_branch().into(),
            calls: (Transfer::of(range) == Transfer::Call).into(),
        }
    }

    /// The counts if a condition holds, and else none. It takes no branch.
    #[inline(always)]
    pub fn only_if(self, condition: bool) -> Self {
        let mask = u64::from(condition).wrapping_neg();
        Self { instructions: self.instructions & mask, branches: self.branches & mask, calls: self.calls & mask }
    }
}

impl AddAssign for RunCounts {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.instructions = self.instructions.wrapping_add(other.instructions);
        self.branches = self.branches.wrapping_add(other.branches);
        self.calls = self.calls.wrapping_add(other.calls);
    }
}

impl SubAssign for RunCounts {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        self.instructions = self.instructions.wrapping_sub(other.instructions);
        self.branches = self.branches.wrapping_sub(other.branches);
        self.calls = self.calls.wrapping_sub(other.calls);
    }
}

impl AddAssign for FlowCounts {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.run += other.run;
        self.called += other.called;
        self.jumped_to += other.jumped_to;
    }
}
