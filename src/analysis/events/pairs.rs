//! The time between the two events of a pair, summed for each process.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::counts::NamedProcess;
use super::pairing::PairRole;
use super::sums::EventSums;
use crate::base::{Cpu, Tid};
use crate::perf_data::{FieldValue, SampleRecord};
use crate::process::History;
use crate::queue::ThreadKey;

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

/// What a begin and its end have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum PairKey {
    Thread(ThreadKey),
    Text(Vec<u8>),
    Numbers(Vec<i128>),
}

impl From<FieldValue<'_>> for PairKey {
    fn from(value: FieldValue<'_>) -> Self {
        match value {
            FieldValue::Text(text) => Self::Text(text.to_vec()),
            FieldValue::Number(number) => Self::Numbers(vec![number.value]),
            FieldValue::Array(items) => Self::Numbers(items.iter().map(|item| item.value).collect()),
        }
    }
}

/// What tells rows apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PairGroup {
    process: NamedProcess,
    split: Option<String>,
}

/// A begin's place in the order of their coming.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct BeginNumber(u64);

/// A begin that waits for its end.
struct OpenBegin {
    key: PairKey,
    thread: ThreadKey,
    group: PairGroup,
    time: u64,
}

/// The begins that wait for their ends. A thread has at most one for each key.
#[derive(Default)]
struct OpenBegins {
    all: BTreeMap<BeginNumber, OpenBegin>,
    by_key: BTreeSet<(PairKey, BeginNumber)>,
    by_thread: FxHashMap<(PairKey, ThreadKey), BeginNumber>,
    next: BeginNumber,
}

impl OpenBegins {
    fn insert(&mut self, begin: OpenBegin) {
        self.by_key.insert((begin.key.clone(), self.next));
        self.by_thread.insert((begin.key.clone(), begin.thread), self.next);
        self.all.insert(self.next, begin);
        self.next.0 += 1;
    }

    fn remove(&mut self, number: BeginNumber) -> Option<OpenBegin> {
        let begin = self.all.remove(&number)?;
        self.by_key.remove(&(begin.key.clone(), number));
        self.by_thread.remove(&(begin.key.clone(), begin.thread));
        Some(begin)
    }

    fn take_own(&mut self, key: &PairKey, thread: ThreadKey) -> Option<OpenBegin> {
        self.remove(*self.by_thread.get(&(key.clone(), thread))?)
    }

    fn take_oldest_with(&mut self, key: &PairKey) -> Option<OpenBegin> {
        let next = self.by_key.range((key.clone(), BeginNumber(0))..).next();
        self.remove(next.filter(|(found, _)| found == key)?.1)
    }

    fn take_oldest(&mut self) -> Option<OpenBegin> {
        self.remove(*self.all.first_key_value()?.0)
    }
}

/// Matches ends to begins. A pair counts when it ends, for the process and the splitting value of its begin.
pub struct PairTimer {
    roles: Vec<Option<PairRole>>,
    open: OpenBegins,
    most_open: usize,
    sums: BTreeMap<PairGroup, PairSums>,
}

impl PairTimer {
    /// Beyond `most_open` waiting begins, the oldest is counted as one without an end.
    pub fn new(roles: Vec<Option<PairRole>>, most_open: usize) -> Self {
        Self { roles, open: OpenBegins::default(), most_open, sums: BTreeMap::new() }
    }

    fn give_up(&mut self, begin: Option<OpenBegin>) {
        if let Some(begin) = begin {
            self.sums.entry(begin.group).or_default().unmatched_begins += 1;
        }
    }

    fn begin(&mut self, begin: OpenBegin) {
        // A thread that begins again has given its earlier begin up.
        let earlier = self.open.take_own(&begin.key, begin.thread);
        self.give_up(earlier);
        self.open.insert(begin);
        if self.open.all.len() > self.most_open {
            let oldest = self.open.take_oldest();
            self.give_up(oldest);
        }
    }

    fn end(&mut self, begin: OpenBegin, time: u64) {
        let duration = time.saturating_sub(begin.time);
        let sums = self.sums.entry(begin.group).or_default();
        sums.count += 1;
        sums.total_ns = sums.total_ns.saturating_add(duration);
        sums.longest_ns = sums.longest_ns.max(duration);
    }
}

impl EventSums for PairTimer {
    type Row = PairTimes;

    const NEEDS_ORDER: bool = true;

    fn add(&mut self, history: &History, sample: &SampleRecord<'_>) {
        let (Some(role), Some(time)) = (&self.roles[sample.event], sample.time) else { return };
        let tid = sample.thread.map_or(Tid::NONE, |(_, tid)| tid);
        let thread = ThreadKey::new(tid, sample.cpu.unwrap_or_default());
        let key = match &role.key {
            None => Some(PairKey::Thread(thread)),
            Some(field) => field.value(sample.raw).map(PairKey::from),
        };
        let group = || PairGroup {
            process: NamedProcess::of(history, sample),
            split: role.split.as_ref().and_then(|field| field.value(sample.raw)).map(|value| value.to_string()),
        };
        if role.is_begin {
            match key {
                Some(key) => self.begin(OpenBegin { key, thread, group: group(), time }),
                None => self.sums.entry(group()).or_default().unmatched_begins += 1,
            }
            return;
        }
        // An end belongs to its own thread's begin if there is one, and otherwise to the oldest.
        match key.and_then(|key| self.open.take_own(&key, thread).or_else(|| self.open.take_oldest_with(&key))) {
            Some(begin) => self.end(begin, time),
            None => self.sums.entry(group()).or_default().unmatched_ends += 1,
        }
    }

    /// The ID's next thread is another one, and cannot end what this one began.
    fn end_thread(&mut self, tid: Tid) {
        let thread = ThreadKey::new(tid, Cpu::default());
        let last = self.open.take_own(&PairKey::Thread(thread), thread);
        self.give_up(last);
    }

    fn end_recording(&mut self) {
        while let Some(begin) = self.open.take_oldest() {
            self.give_up(Some(begin));
        }
    }

    /// The longest total comes first.
    fn take_rows(&mut self) -> Vec<PairTimes> {
        let row = |(PairGroup { process, split }, sums)| PairTimes { process, split, sums };
        let mut rows: Vec<_> = std::mem::take(&mut self.sums).into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.sums.total_ns));
        rows
    }
}
