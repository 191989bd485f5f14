//! The time that samples of trace are given.

use crate::input::Recording;

/// Which time the samples of a trace have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SampleTime {
    /// They have no time.
    #[default]
    None,
    /// The trace's own time.
    Traced,
    /// One time for all, since the trace's is not kernel time.
    Fixed(u64),
}

impl SampleTime {
    pub fn of_last_fragment(recording: &Recording) -> Self {
        let last_aux = recording.fragments.iter().map(|fragment| fragment.moment).max();
        Self::Fixed(last_aux.filter(|_| recording.has_time).map_or(0, |moment| moment.0))
    }

    #[inline]
    pub fn of(self, traced: u64) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Traced => Some(traced),
            Self::Fixed(time) => Some(time),
        }
    }
}
