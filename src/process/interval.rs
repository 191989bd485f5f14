//! How long an answer about the past holds.

use crate::base::RecordTime;

/// The moments from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub first: RecordTime,
    pub last: RecordTime,
}

impl Interval {
    pub const ALWAYS: Self = Self { first: RecordTime(0), last: RecordTime::LAST };

    /// From `since` until just before `until`. A missing end is open.
    pub fn between(since: Option<RecordTime>, until: Option<RecordTime>) -> Self {
        Self {
            first: since.unwrap_or(Self::ALWAYS.first),
            last: until.map_or(Self::ALWAYS.last, |until| RecordTime(until.0.saturating_sub(1))),
        }
    }

    pub fn contains(self, moment: RecordTime) -> bool {
        self.first <= moment && moment <= self.last
    }

    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }
}
