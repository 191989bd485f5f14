//! The quantiles of any number of values, in bounded memory.

use rustc_hash::FxHashMap;

/// Up to this many different values are kept exactly.
const MOST_EXACT: usize = 2048;
/// Past that, each keeps so many of its leading bits, which makes it less than 0.4% too small.
const ROUNDED_BITS: u32 = 9;

/// How often each value occurred.
#[derive(Default)]
pub struct Distribution {
    counts: FxHashMap<u64, u64>,
    is_rounded: bool,
}

fn rounded(value: u64) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(ROUNDED_BITS);
    value >> dropped << dropped
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, value: u64) {
        *self.counts.entry(if self.is_rounded { rounded(value) } else { value }).or_default() += 1;
        if self.counts.len() > MOST_EXACT && !self.is_rounded {
            self.round();
        }
    }

    #[cold]
    fn round(&mut self) {
        self.is_rounded = true;
        for (value, count) in std::mem::take(&mut self.counts) {
            *self.counts.entry(rounded(value)).or_default() += count;
        }
    }

    /// The least value that so many percent of all are no larger than. `None` if there are no values.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let mut counts: Vec<_> = self.counts.iter().map(|(&value, &count)| (value, count)).collect();
        counts.sort_unstable();
        let mut left = (self.counts.values().sum::<u64>() * percent).div_ceil(100);
        counts.into_iter().find_map(|(value, count)| {
            left = left.saturating_sub(count);
            (left == 0).then_some(value)
        })
    }
}
