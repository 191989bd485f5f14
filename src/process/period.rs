//! How long an answer about the past holds.

use crate::base::Moment;

/// The moments from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub first: Moment,
    pub last: Moment,
}

impl Period {
    pub const ALWAYS: Self = Self { first: Moment(0), last: Moment::LAST };

    /// From `since` until just before `until`. A missing end is open.
    pub fn between(since: Option<Moment>, until: Option<Moment>) -> Self {
        Self {
            first: since.unwrap_or(Self::ALWAYS.first),
            last: until.map_or(Self::ALWAYS.last, |until| Moment(until.0.saturating_sub(1))),
        }
    }

    pub fn contains(self, moment: Moment) -> bool {
        self.first <= moment && moment <= self.last
    }

    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }
}
