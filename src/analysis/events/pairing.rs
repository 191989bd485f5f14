//! Which two of a recording's events make a pair, such as a system call's entry and exit.

use std::str::FromStr;

use crate::input::PerfData;
use crate::perf_data::{PerfEvent, SampleType, TracepointField};

/// The argument `BEGIN,END[,FIELD]`.
#[derive(Clone, Debug)]
pub struct Pairing {
    events: [String; 2],
    field: Option<String>,
}

impl FromStr for Pairing {
    type Err = &'static str;

    fn from_str(argument: &str) -> Result<Self, Self::Err> {
        match argument.split(',').collect::<Vec<_>>()[..] {
            ref names if names.contains(&"") => Err("a name is empty"),
            [begin, end, ref field @ ..] if field.len() < 2 => {
                Ok(Self { events: [begin.into(), end.into()], field: field.first().map(|&field| field.into()) })
            }
            _ => Err("give two events, and perhaps a field of both"),
        }
    }
}

/// Why a recording cannot be paired as asked.
#[derive(Debug, thiserror::Error)]
pub enum PairingError {
    #[error("the recording has no event '{0}'; `csdecode info` lists its events")]
    NoEvent(String),
    #[error("several events are called '{0}'; put the subsystem and a colon before it")]
    Ambiguous(String),
    #[error("the begin and the end are the same event")]
    SameEvent,
    #[error("the event '{0}' was recorded without times")]
    NoTime(String),
    #[error("the event '{event}' has no field '{field}'; it has: {known}")]
    NoField { event: String, field: String, known: String },
}

/// What an event is to a pair.
#[derive(Clone)]
pub struct PairRole {
    pub is_begin: bool,
    /// The field that a begin and its end share. Without one, they share their thread.
    pub key: Option<TracepointField>,
    /// The field whose values have rows of their own.
    pub split: Option<TracepointField>,
}

impl Pairing {
    /// The name of the event that `wanted` stands for, and one of its fields.
    fn resolve(
        perf: &PerfData,
        wanted: &str,
        field: Option<&str>,
    ) -> Result<(String, Option<TracepointField>), PairingError> {
        let formats = perf.formats();
        let all = perf.events.iter().map(|event| (event.shown_name(&formats), event));
        let mut matches = all.filter(|(name, _)| name == wanted || name.split(':').nth(1) == Some(wanted));
        let (name, event) = matches.next().ok_or_else(|| PairingError::NoEvent(wanted.into()))?;
        if matches.any(|(other, _)| other != name) {
            return Err(PairingError::Ambiguous(wanted.into()));
        }
        if !event.sample_type.has(SampleType::TIME) {
            return Err(PairingError::NoTime(name));
        }
        let Some(field) = field else { return Ok((name, None)) };
        let format = formats.get(event.config).filter(|_| event.pmu_type == PerfEvent::TRACEPOINT);
        let fields = format.map_or(&[][..], |format| &format.fields);
        match fields.iter().find(|known| known.name == field) {
            Some(field) => Ok((name, Some(field.clone()))),
            None => {
                let names = fields.iter().map(|known| known.name.escape_debug().to_string());
                Err(PairingError::NoField {
                    event: name,
                    field: field.to_owned(),
                    known: names.collect::<Vec<_>>().join(", "),
                })
            }
        }
    }

    /// The role of each of the recording's events, in their order.
    pub fn roles(&self, perf: &PerfData, split: Option<&str>) -> Result<Vec<Option<PairRole>>, PairingError> {
        let resolve = |index: usize, field| Self::resolve(perf, &self.events[index], field);
        let (begin_name, begin_key) = resolve(0, self.field.as_deref())?;
        let (end_name, end_key) = resolve(1, self.field.as_deref())?;
        let begin = PairRole { is_begin: true, key: begin_key, split: resolve(0, split)?.1 };
        // An end without a begin is counted under its own value, if it has the field too.
        let end =
            PairRole { is_begin: false, key: end_key, split: resolve(1, split).ok().and_then(|(_, field)| field) };
        if begin_name == end_name {
            return Err(PairingError::SameEvent);
        }
        let formats = perf.formats();
        let role = |event: &PerfEvent| match event.shown_name(&formats) {
            name if name == begin_name => Some(begin.clone()),
            name if name == end_name => Some(end.clone()),
            _ => None,
        };
        Ok(perf.events.iter().map(role).collect())
    }
}
