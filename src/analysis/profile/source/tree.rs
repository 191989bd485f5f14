//! The counts of one function and of all that is inlined into it.

use std::collections::BTreeMap;
use std::rc::Rc;

/// A place in a function that stays the same when the lines above the function change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineKey {
    /// How many lines it lies past the function's declaration. It wraps.
    pub offset: u16,
    pub discriminator: u32,
}

/// How often a line ran, and which functions it called.
#[derive(Clone, Debug, Default)]
pub struct LineProfile {
    pub count: u64,
    pub calls: BTreeMap<Rc<str>, u64>,
}

/// The profile of a function, or of one inlined copy of it.
#[derive(Clone, Debug, Default)]
pub struct BodyProfile {
    /// How often it was called. An inlined copy never is.
    pub entries: u64,
    /// How many bytes of instructions ran in it and in what it inlines, which is LLVM's measure of heat.
    pub bytes_run: u64,
    pub lines: BTreeMap<LineKey, LineProfile>,
    /// By the place of the call and the name of the callee.
    pub inlined: BTreeMap<(LineKey, Rc<str>), BodyProfile>,
}

/// Counts stop at the greatest value rather than wrapping.
pub fn add_count(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl BodyProfile {
    /// Adds the counts of other code that has the same source, keeping only the bits of `mask` of each discriminator.
    pub fn add(&mut self, other: Self, mask: u32) {
        let masked = |key: LineKey| LineKey { discriminator: key.discriminator & mask, ..key };
        add_count(&mut self.entries, other.entries);
        add_count(&mut self.bytes_run, other.bytes_run);
        for (key, line) in other.lines {
            let sum = self.lines.entry(masked(key)).or_default();
            add_count(&mut sum.count, line.count);
            for (callee, count) in line.calls {
                add_count(sum.calls.entry(callee).or_default(), count);
            }
        }
        for ((key, callee), body) in other.inlined {
            self.inlined.entry((masked(key), callee)).or_default().add(body, mask);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_a_block_that_differ_only_outside_the_mask_are_added_up() {
        let mut copies = BodyProfile::default();
        for (discriminator, count) in [(0x102, 3), (0x202, 4), (0x103, 5)] {
            copies.lines.entry(LineKey { offset: 1, discriminator }).or_default().count = count;
        }
        let mut sum = BodyProfile::default();
        sum.add(copies, 0xff);
        assert_eq!(
            Vec::from_iter(sum.lines.iter().map(|(key, line)| (key.discriminator, line.count))),
            [(2, 7), (3, 5)]
        );
    }
}
