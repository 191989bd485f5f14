//! The time between two events, such as a system call's entry and exit, summed for each process.

use std::collections::BTreeMap;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::counts::NamedProcess;
use crate::base::Tid;
use crate::input::PerfData;
use crate::perf_data::{FieldValue, PerfEvent, SampleRecord, SampleType, TracepointField};
use crate::process::History;
use crate::queue::ThreadKey;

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

/// The pairs that one process began.
#[derive(Serialize)]
pub struct PairTimes {
    #[serde(flatten)]
    pub process: NamedProcess,
    /// The value of the field that they are split by, if their begins have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    #[serde(flatten)]
    pub sums: PairSums,
}

/// How many pairs there were and how long they took, and how many events had no partner.
#[derive(Default, Serialize)]
pub struct PairSums {
    pub count: u64,
    pub total_ns: u64,
    pub longest_ns: u64,
    pub unmatched_begins: u64,
    pub unmatched_ends: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum PairKey<'a> {
    Thread(ThreadKey),
    Text(&'a [u8]),
    Numbers(Vec<i128>),
}

/// The process and the value of the splitting field, which tell rows apart.
type PairGroup = (NamedProcess, Option<String>);

/// The begins with one key that wait for their ends.
#[derive(Default)]
struct OpenBegins {
    /// By the order of their coming.
    begins: BTreeMap<usize, (ThreadKey, PairGroup, u64)>,
    of_thread: FxHashMap<ThreadKey, usize>,
}

impl OpenBegins {
    /// An end belongs to its own thread's begin if there is one, and otherwise to the oldest.
    fn take(&mut self, thread: ThreadKey) -> Option<(PairGroup, u64)> {
        let place = *self.of_thread.get(&thread).or(self.begins.keys().next())?;
        let (thread, group, time) = self.begins.remove(&place)?;
        self.of_thread.remove(&thread);
        Some((group, time))
    }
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

    /// A pair's time goes to the process of its begin, and to the value that that has in the field `split`. The longest total comes first.
    pub fn times(
        &self,
        perf: &PerfData,
        history: &History,
        split: Option<&str>,
        passes: impl Fn(&SampleRecord<'_>) -> bool,
    ) -> Result<Vec<PairTimes>, PairingError> {
        let resolve = |index: usize, field| Self::resolve(perf, &self.events[index], field);
        let (begin, end) = (resolve(0, self.field.as_deref())?, resolve(1, self.field.as_deref())?);
        // An end without a begin is counted under its own value, if it has the field too.
        let (begin_split, end_split) = (resolve(0, split)?.1, resolve(1, split).ok().and_then(|(_, field)| field));
        if begin.0 == end.0 {
            return Err(PairingError::SameEvent);
        }
        let formats = perf.formats();
        let role = |event: &PerfEvent| {
            [(true, &begin), (false, &end)].into_iter().find(|it| it.1.0 == event.shown_name(&formats))
        };
        let roles: Vec<_> = perf.events.iter().map(role).collect();
        let (mut waiting, mut sums) =
            (FxHashMap::<PairKey<'_>, OpenBegins>::default(), BTreeMap::<PairGroup, PairSums>::new());
        let mut samples: Vec<_> = perf
            .unsorted_samples()
            .filter(passes)
            .filter_map(|sample| {
                let (is_begin, (_, field)) = roles[sample.event]?;
                let tid = sample.thread.map_or(Tid::NONE, |(_, tid)| tid);
                let thread = ThreadKey::new(tid, sample.cpu.unwrap_or_default());
                let key = field
                    .as_ref()
                    .map_or(Some(PairKey::Thread(thread)), |field| field.value(sample.raw).map(PairKey::from));
                let split = if is_begin { &begin_split } else { &end_split };
                let value = split.as_ref().and_then(|field| field.value(sample.raw)).map(|value| value.to_string());
                Some((sample.time?, is_begin, thread, key, (NamedProcess::of(history, &sample), value)))
            })
            .collect();
        samples.sort_by_key(|sample| sample.0);
        for (place, (time, is_begin, thread, key, group)) in samples.into_iter().enumerate() {
            if is_begin {
                sums.entry(group.clone()).or_default().unmatched_begins += 1;
                let Some(open) = key.map(|key| waiting.entry(key).or_default()) else { continue };
                // A thread that begins again has given its earlier begin up.
                open.of_thread.insert(thread, place).and_then(|earlier| open.begins.remove(&earlier));
                open.begins.insert(place, (thread, group, time));
            } else if let Some((owner, since)) = key.and_then(|key| waiting.get_mut(&key)?.take(thread)) {
                let sum = sums.entry(owner).or_default();
                sum.count += 1;
                sum.unmatched_begins -= 1;
                sum.total_ns = sum.total_ns.saturating_add(time - since);
                sum.longest_ns = sum.longest_ns.max(time - since);
            } else {
                sums.entry(group).or_default().unmatched_ends += 1;
            }
        }
        let mut rows: Vec<_> =
            sums.into_iter().map(|((process, split), sums)| PairTimes { process, split, sums }).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.sums.total_ns));
        Ok(rows)
    }
}

impl<'a> From<FieldValue<'a>> for PairKey<'a> {
    fn from(value: FieldValue<'a>) -> Self {
        match value {
            FieldValue::Text(text) => Self::Text(text),
            FieldValue::Number(number) => Self::Numbers(vec![number.value]),
            FieldValue::Array(items) => Self::Numbers(items.iter().map(|item| item.value).collect()),
        }
    }
}
