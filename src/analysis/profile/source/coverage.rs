//! How often each byte of code ran.

use std::ops::Range;

/// How much some addresses ran.
#[derive(Clone, Copy, Default)]
pub struct Heat {
    /// The count of the most executed of them.
    pub greatest: u64,
    /// The sum of the counts of all their bytes.
    pub bytes_run: u64,
}

/// The stretches of code that ran, in order and without overlaps, each with its count.
pub struct ByteCounts(Vec<(Range<u64>, u64)>);

impl ByteCounts {
    /// Adds up ranges that may overlap.
    pub fn new(ranges: impl Iterator<Item = (Range<u64>, u64)>) -> Self {
        let mut changes = Vec::new();
        for (range, count) in ranges.filter(|(range, _)| !range.is_empty()) {
            changes.extend([(range.start, i128::from(count)), (range.end, -i128::from(count))]);
        }
        changes.sort_unstable();
        let (mut stretches, mut running) = (Vec::new(), 0);
        for (&(start, change), &(end, _)) in changes.iter().zip(changes.iter().skip(1)) {
            running += change;
            if running > 0 && start < end {
                stretches.push((start..end, u64::try_from(running).unwrap_or(u64::MAX)));
            }
        }
        Self(stretches)
    }

    fn overlapping(&self, addresses: &Range<u64>) -> impl Iterator<Item = &(Range<u64>, u64)> {
        let first = self.0.partition_point(|(stretch, _)| stretch.end <= addresses.start);
        self.0[first..].iter().take_while(|(stretch, _)| stretch.start < addresses.end)
    }

    pub fn any_ran(&self, addresses: &Range<u64>) -> bool {
        self.overlapping(addresses).next().is_some()
    }

    pub fn heat(&self, addresses: &Range<u64>) -> Heat {
        let mut heat = Heat::default();
        for (stretch, count) in self.overlapping(addresses) {
            let bytes = stretch.end.min(addresses.end) - stretch.start.max(addresses.start);
            heat.greatest = heat.greatest.max(*count);
            heat.bytes_run = heat.bytes_run.saturating_add(bytes.saturating_mul(*count));
        }
        heat
    }
}
