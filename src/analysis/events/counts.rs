//! How often each of a recording's own events fired in each process.

use std::collections::BTreeMap;

use serde::Serialize;

use super::attribution::thread_at;
use super::sums::EventSums;
use crate::base::Tid;
use crate::input::PerfData;
use crate::perf_data::SampleRecord;
use crate::process::History;

/// A process under one name. One that runs `exec` has two.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NamedProcess {
    pub pid: i32,
    pub comm: String,
}

impl NamedProcess {
    pub fn of(history: &History, sample: &SampleRecord<'_>) -> Self {
        let leader = thread_at(history, sample.thread.map(|(pid, _)| (pid, Tid(pid.0))), sample.moment);
        let named = if leader.is_recorded() { leader } else { thread_at(history, sample.thread, sample.moment) };
        Self { pid: leader.pid.0, comm: history.name(&named) }
    }
}

/// How often one event fired in one process.
#[derive(Serialize)]
pub struct EventCount {
    #[serde(flatten)]
    pub process: NamedProcess,
    pub event: String,
    pub count: u64,
}

/// Counts samples by process and event.
pub struct EventCounter {
    event_names: Vec<String>,
    counts: BTreeMap<(NamedProcess, usize), u64>,
}

impl EventCounter {
    pub fn new(perf: &PerfData) -> Self {
        let formats = perf.formats();
        let event_names = perf.events.iter().map(|event| event.shown_name(&formats)).collect();
        Self { event_names, counts: BTreeMap::new() }
    }
}

impl EventSums for EventCounter {
    type Row = EventCount;

    const NEEDS_ORDER: bool = false;

    fn add(&mut self, history: &History, sample: &SampleRecord<'_>) {
        *self.counts.entry((NamedProcess::of(history, sample), sample.event)).or_default() += 1;
    }

    /// The most frequent come first.
    fn take_rows(&mut self) -> Vec<EventCount> {
        let row = |((process, event), count): ((NamedProcess, usize), u64)| EventCount {
            process,
            event: self.event_names[event].clone(),
            count,
        };
        let mut rows: Vec<_> = std::mem::take(&mut self.counts).into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        rows
    }
}
