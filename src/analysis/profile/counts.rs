//! Counts by address, kept in a list because most of them arrive in order.

use std::borrow::Cow;

use crate::base::sort_and_sum;

/// A count for each key. A count stops at the greatest value rather than wrapping.
#[derive(Clone, Debug)]
pub struct CountList<K> {
    entries: Vec<(K, u64)>,
    /// How many entries at the start are sorted, with no key twice.
    settled: usize,
}

impl<K> Default for CountList<K> {
    fn default() -> Self {
        Self { entries: Vec::new(), settled: 0 }
    }
}

impl<K: Ord + Copy> CountList<K> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each key once, in order, with its sum.
    pub fn sums(&self) -> Cow<'_, [(K, u64)]> {
        let mut sums = Cow::Borrowed(&self.entries[..]);
        if self.settled < sums.len() {
            sort_and_sum(sums.to_mut());
        }
        sums
    }

    pub fn add(&mut self, key: K, count: u64) {
        let is_in_order = self.settled == self.entries.len() && self.entries.last().is_none_or(|last| last.0 < key);
        self.entries.push((key, count));
        if is_in_order {
            self.settled += 1;
        } else if self.entries.len() > 2 * self.settled {
            // Waiting until the list has doubled bounds the memory and keeps the time in proportion.
            sort_and_sum(&mut self.entries);
            self.settled = self.entries.len();
        }
    }

    pub fn add_all(&mut self, other: Self) {
        other.entries.into_iter().for_each(|(key, count)| self.add(key, count));
    }
}

impl<K: Ord + Copy> PartialEq for CountList<K> {
    fn eq(&self, other: &Self) -> bool {
        self.sums() == other.sums()
    }
}
