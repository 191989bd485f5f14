//! Repeatable random choices.

/// A SplitMix64 sequence. It is spelt out here because the committed fixtures depend on every value.
#[derive(Clone, Debug)]
pub struct Choices {
    state: Option<u64>,
}

impl Choices {
    pub fn seeded(seed: u64) -> Self {
        Self { state: Some(seed) }
    }

    /// Always takes the first option and never takes a chance.
    pub fn plain() -> Self {
        Self { state: None }
    }

    /// An independent sequence of the same kind.
    pub fn split(&mut self) -> Self {
        Self { state: self.next() }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.next().map_or(0, |value| (value % limit as u64) as usize)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.next().is_some_and(|value| value.is_multiple_of(odds as u64))
    }

    pub fn pick<'a, T>(&mut self, options: &'a [T]) -> &'a T {
        &options[self.below(options.len())]
    }

    /// The first option as a rule, as hardware takes the shortest form, and now and then any other.
    pub fn mostly_first<'a, T>(&mut self, options: &'a [T]) -> &'a T {
        if self.one_in(4) { self.pick(options) } else { &options[0] }
    }

    fn next(&mut self) -> Option<u64> {
        let state = self.state.as_mut()?;
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Some(mixed ^ (mixed >> 31))
    }
}
