//! What is the same for every line of a run.

use std::num::NonZeroUsize;

use super::{Field, FieldChoice, Fields};
use crate::frontend::Sampling;
use crate::input::Recording;

/// What the time column shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleTime {
    /// There is no such column.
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

#[derive(Clone, Debug)]
pub struct Layout {
    pub sampling: Sampling,
    /// The fields of a branch sample. An instruction sample has no `addr`.
    pub fields: Fields,
    pub time: SampleTime,
    pub nanoseconds: bool,
    pub instructions_name: String,
    pub branches_name: String,
    /// The length of the longest name of any event.
    pub name_width: usize,
    /// What a binary's name is padded to, before `callindent`.
    pub dso_width: usize,
    /// The most addresses in an instruction sample's call chain.
    pub call_chain: Option<NonZeroUsize>,
}

const DEFAULT_FIELDS: Fields = {
    use Field::{Addr, Comm, Cpu, Dso, Event, Ip, Period, Sym, Symoff, Tid, Time};
    Fields::of(&[Comm, Tid, Cpu, Time, Period, Event, Ip, Addr, Sym, Symoff, Dso])
};

impl Layout {
    /// `modifiers` are the trace event's, and `longest_name` is the length of the longest name
    /// among the recording's own events.
    pub fn new(
        sampling: Sampling,
        choice: &FieldChoice,
        time: SampleTime,
        modifiers: &str,
        longest_name: usize,
    ) -> Self {
        let name = |event: &str| if modifiers.is_empty() { event.to_owned() } else { format!("{event}:{modifiers}") };
        let (instructions_name, branches_name) = (name("instructions"), name("branches"));
        let name_width = longest_name
            .max(sampling.period.map_or(0, |_| instructions_name.len()))
            .max(sampling.branches.map_or(0, |_| branches_name.len()));
        // As in perf, a branch's target has to be asked for once the fields are changed.
        let unasked = Fields::of(if choice.is_adjusted() { &[Field::Addr] } else { &[] });
        let fields = choice.applied_to(DEFAULT_FIELDS.without(unasked));
        let sampling =
            if choice.hides_events() { Sampling { losses: sampling.losses, ..Sampling::default() } } else { sampling };
        let fields = if time == SampleTime::None { fields.without(Fields::of(&[Field::Time])) } else { fields };
        Self {
            sampling,
            fields,
            time,
            nanoseconds: false,
            instructions_name,
            branches_name,
            name_width,
            dso_width: 0,
            call_chain: None,
        }
    }
}
