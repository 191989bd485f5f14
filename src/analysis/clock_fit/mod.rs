//! Estimates kernel time from timestamps that count another clock.
//!
//! A thread's trace starts just after the record of its start, stops around the records of its switches, and ends just
//! before that of its exit. Each such pair is an anchor, and a line is fitted through them. It is fitted by medians,
//! since the kernel is sometimes slow, and a filter may leave a thread untraced for long.

mod activity;
mod anchors;

pub use activity::TraceActivity;

use self::anchors::ClockAnchor;
use crate::input::{Recording, TimeConversion};

/// Every pair of anchors is looked at, so no more than this many are used.
const MOST_ANCHORS: usize = 512;

/// How a trace's timestamps were turned into time.
#[derive(Clone, Copy, Debug)]
pub struct ClockFit {
    pub conversion: TimeConversion,
    /// Counts in a second.
    pub frequency: f64,
    /// Whether the frequency was fitted, rather than given.
    pub is_frequency_fitted: bool,
    /// How many records it was fitted to. With none, the times are not those of the records' clock.
    pub records: usize,
    /// The nanoseconds from the first of those to the last.
    pub span: u64,
    /// Three quarters of the records lie within so many nanoseconds of it. `None` if they are too few to check it.
    pub scatter: Option<u64>,
}

/// Time as a straight line over timestamps.
#[derive(Clone, Copy)]
struct ClockLine {
    through: ClockAnchor,
    nanoseconds_per_count: f64,
}

impl ClockFit {
    /// `None` if no frequency is given, and the records are too few to find one.
    pub fn new(activity: &TraceActivity, recording: &Recording, frequency: Option<f64>) -> Option<Self> {
        let given_slope = frequency.map(|frequency| 1e9 / frequency);
        let mut anchors =
            if recording.has_time { anchors::at_starts_and_ends(activity, recording) } else { Vec::new() };
        let rough = ClockLine::fit(&mut anchors, given_slope)?;
        if !anchors.is_empty() {
            anchors.extend(anchors::at_switches(activity, recording, rough));
        }
        let line = ClockLine::fit(&mut anchors, given_slope)?;

        let mut misses: Vec<_> =
            anchors.iter().map(|it| line.nanoseconds(it.timestamp).abs_diff(it.nanoseconds)).collect();
        misses.sort_unstable();
        let times = || anchors.iter().map(|anchor| anchor.nanoseconds);
        let unknowns = if frequency.is_some() { 1 } else { 2 };
        Some(Self {
            conversion: line.conversion(),
            frequency: 1e9 / line.nanoseconds_per_count,
            is_frequency_fitted: frequency.is_none(),
            records: anchors.len(),
            span: times().max().unwrap_or(0) - times().min().unwrap_or(0),
            scatter: (anchors.len() > unknowns).then(|| misses[misses.len() * 3 / 4]),
        })
    }

    /// By what share of its length an interval may be wrong, if the frequency was fitted and could be checked.
    pub fn uncertainty(&self) -> Option<f64> {
        self.scatter.filter(|_| self.is_frequency_fitted).map(|scatter| 2.0 * scatter as f64 / self.span as f64)
    }
}

/// `first - second`, which is exact for neighbours even where each is too large for a float.
fn difference(first: u64, second: u64) -> f64 {
    (i128::from(first) - i128::from(second)) as f64
}

/// The median of the slopes between all pairs, each weighed by how far apart its anchors are.
fn median_slope(sorted: &[ClockAnchor]) -> Option<f64> {
    let mut slopes = Vec::new();
    for (index, early) in sorted.iter().enumerate() {
        for late in sorted[index..].iter().filter(|late| late.timestamp > early.timestamp) {
            let counts = difference(late.timestamp, early.timestamp);
            slopes.push((difference(late.nanoseconds, early.nanoseconds) / counts, counts));
        }
    }
    slopes.sort_by(|first, second| first.0.total_cmp(&second.0));
    let mut weight_left = slopes.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    for (slope, weight) in slopes {
        weight_left -= weight;
        if weight_left <= 0.0 {
            return (slope > 0.0).then_some(slope);
        }
    }
    None
}

impl ClockLine {
    /// Sorts the anchors, and thins them out evenly if they are many.
    fn fit(anchors: &mut Vec<ClockAnchor>, given_slope: Option<f64>) -> Option<Self> {
        anchors.sort_unstable();
        *anchors = anchors.iter().copied().step_by(anchors.len().div_ceil(MOST_ANCHORS).max(1)).collect();
        let nanoseconds_per_count = given_slope.or_else(|| median_slope(anchors))?;
        let mut line = Self { through: ClockAnchor { timestamp: 0, nanoseconds: 0 }, nanoseconds_per_count };
        if let Some(&first) = anchors.first() {
            line.through = first;
            let miss = |anchor: &ClockAnchor| difference(anchor.nanoseconds, line.nanoseconds(anchor.timestamp));
            let mut misses: Vec<_> = anchors.iter().map(miss).collect();
            misses.sort_by(f64::total_cmp);
            let median = f64::midpoint(misses[(misses.len() - 1) / 2], misses[misses.len() / 2]);
            line.through.nanoseconds = first.nanoseconds.saturating_add_signed(median as i64);
        }
        Some(line)
    }

    fn nanoseconds(self, timestamp: u64) -> u64 {
        let later = difference(timestamp, self.through.timestamp) * self.nanoseconds_per_count;
        self.through.nanoseconds.saturating_add_signed(later as i64)
    }

    /// The same line in the fixed-point form that the decoder applies.
    fn conversion(self) -> TimeConversion {
        let shift = (30.0 - self.nanoseconds_per_count.log2().floor()).clamp(0.0, 63.0);
        let multiplier = (self.nanoseconds_per_count * shift.exp2()).round() as u32;
        let from_zero = TimeConversion { shift: shift as u32, multiplier, zero: 0, short_counter: None };
        let zero = self.through.nanoseconds.wrapping_sub(from_zero.nanoseconds(self.through.timestamp));
        TimeConversion { zero, ..from_zero }
    }
}
