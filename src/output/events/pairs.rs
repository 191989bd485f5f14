//! The time between two events, such as a system call's entry and exit, summed for each process.

use std::collections::BTreeMap;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::summary::{Process, Summary};
use crate::base::{Cpu, Tid};
use crate::input::PerfData;
use crate::perf_data::{FieldValue, PerfEvent, SampleType, TracepointField};
use crate::process::History;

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

#[derive(Serialize)]
pub struct PairTimes {
    #[serde(flatten)]
    process: Process,
    #[serde(flatten)]
    sums: Sums,
}

#[derive(Default, Serialize)]
struct Sums {
    count: u64,
    total_ns: u64,
    longest_ns: u64,
    unmatched_begins: u64,
    unmatched_ends: u64,
}

impl Summary for PairTimes {
    const HEADINGS: &[&str] = &[">count", ">total-s", ">mean-s", ">longest-s", ">no-end", ">no-begin", ">pid", "comm"];

    fn cells(&self) -> Vec<String> {
        let Sums { count, total_ns, longest_ns, unmatched_begins, unmatched_ends } = self.sums;
        let seconds = |time: u64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
        let mut cells = vec![count.to_string()];
        cells.extend([total_ns, total_ns / count.max(1), longest_ns].map(seconds));
        cells.extend([unmatched_begins.to_string(), unmatched_ends.to_string()]);
        cells.extend([self.process.pid.to_string(), self.process.comm.clone()]);
        cells
    }
}

/// A thread. Every CPU's idle thread has the ID 0, so the CPU tells those apart.
type Runner = (Option<Tid>, Option<Cpu>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key<'a> {
    Thread(Runner),
    Text(&'a [u8]),
    Numbers(Vec<i128>),
}

/// The begins with one key that wait for their ends.
#[derive(Default)]
struct Waiting {
    /// By the order of their coming.
    begins: BTreeMap<usize, (Runner, Process, u64)>,
    of_runner: FxHashMap<Runner, usize>,
}

impl Waiting {
    /// An end belongs to its own thread's begin if there is one, and otherwise to the oldest.
    fn take(&mut self, runner: Runner) -> Option<(Process, u64)> {
        let place = *self.of_runner.get(&runner).or(self.begins.keys().next())?;
        let (runner, process, time) = self.begins.remove(&place)?;
        self.of_runner.remove(&runner);
        Some((process, time))
    }
}

impl Pairing {
    /// The name of the event that `wanted` stands for, and its field to match by.
    fn resolve(&self, perf: &PerfData, wanted: &str) -> Result<(String, Option<TracepointField>), PairingError> {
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
        let Some(field) = &self.field else { return Ok((name, None)) };
        let format = formats.get(event.config).filter(|_| event.pmu_type == PerfEvent::TRACEPOINT);
        let fields = format.map_or(&[][..], |format| &format.fields);
        match fields.iter().find(|known| known.name == *field) {
            Some(field) => Ok((name, Some(field.clone()))),
            None => {
                let names = fields.iter().map(|known| known.name.escape_debug().to_string());
                Err(PairingError::NoField {
                    event: name,
                    field: field.clone(),
                    known: names.collect::<Vec<_>>().join(", "),
                })
            }
        }
    }

    /// A pair's time goes to the process of its begin. The longest total comes first.
    pub fn times(&self, perf: &PerfData, history: &History) -> Result<Vec<PairTimes>, PairingError> {
        let (begin, end) = (self.resolve(perf, &self.events[0])?, self.resolve(perf, &self.events[1])?);
        if begin.0 == end.0 {
            return Err(PairingError::SameEvent);
        }
        let formats = perf.formats();
        let role = |event: &PerfEvent| {
            [(true, &begin), (false, &end)].into_iter().find(|it| it.1.0 == event.shown_name(&formats))
        };
        let roles: Vec<_> = perf.events.iter().map(role).collect();
        let (mut waiting, mut sums) = (FxHashMap::<Key<'_>, Waiting>::default(), BTreeMap::<Process, Sums>::new());
        let mut samples: Vec<_> = perf
            .unsorted_samples()
            .filter_map(|sample| {
                let (is_begin, (_, field)) = roles[sample.event]?;
                let tid = sample.thread.map(|(_, tid)| tid);
                let runner = (tid, sample.cpu.filter(|_| tid.is_none_or(|tid| tid.0 == 0)));
                let key =
                    field.as_ref().map_or(Some(Key::Thread(runner)), |field| field.value(sample.raw).map(Key::from));
                Some((sample.time?, is_begin, runner, key, Process::of(history, &sample)))
            })
            .collect();
        samples.sort_by_key(|sample| sample.0);
        for (place, (time, is_begin, runner, key, process)) in samples.into_iter().enumerate() {
            if is_begin {
                sums.entry(process.clone()).or_default().unmatched_begins += 1;
                let Some(open) = key.map(|key| waiting.entry(key).or_default()) else { continue };
                // A thread that begins again has given its earlier begin up.
                open.of_runner.insert(runner, place).and_then(|earlier| open.begins.remove(&earlier));
                open.begins.insert(place, (runner, process, time));
            } else if let Some((owner, since)) = key.and_then(|key| waiting.get_mut(&key)?.take(runner)) {
                let sum = sums.entry(owner).or_default();
                (sum.count, sum.unmatched_begins) = (sum.count + 1, sum.unmatched_begins - 1);
                sum.total_ns = sum.total_ns.saturating_add(time - since);
                sum.longest_ns = sum.longest_ns.max(time - since);
            } else {
                sums.entry(process).or_default().unmatched_ends += 1;
            }
        }
        let mut rows: Vec<_> = sums.into_iter().map(|(process, sums)| PairTimes { process, sums }).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.sums.total_ns));
        Ok(rows)
    }
}

impl<'a> From<FieldValue<'a>> for Key<'a> {
    fn from(value: FieldValue<'a>) -> Self {
        match value {
            FieldValue::Text(text) => Self::Text(text),
            FieldValue::Number(number) => Self::Numbers(vec![number.value]),
            FieldValue::Array(items) => Self::Numbers(items.iter().map(|item| item.value).collect()),
        }
    }
}
