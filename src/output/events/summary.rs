//! How often each of a recording's own events fired in each process.

use std::collections::BTreeMap;

use serde::Serialize;

use super::seen::thread_at;
use crate::base::Tid;
use crate::input::PerfData;
use crate::output::table::Table;
use crate::perf_data::SampleRecord;
use crate::process::History;

/// A process under one name. One that runs `exec` has two.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Process {
    pub pid: i32,
    pub comm: String,
}

impl Process {
    pub fn of(history: &History, sample: &SampleRecord<'_>) -> Self {
        let leader = thread_at(history, sample.thread.map(|(pid, _)| (pid, Tid(pid.0))), sample.moment);
        let named = if leader.is_recorded() { leader } else { thread_at(history, sample.thread, sample.moment) };
        Self { pid: leader.pid.0, comm: history.name(&named) }
    }
}

/// Rows of a table, or objects of JSON.
pub trait Summary: Serialize + Sized {
    const HEADINGS: &[&str];

    fn cells(&self) -> Vec<String>;

    fn render(rows: &[Self], json: bool) -> serde_json::Result<String> {
        if json {
            rows.iter().map(|row| Ok(serde_json::to_string(row)? + "\n")).collect()
        } else {
            Ok(Table::new("# ", Self::HEADINGS, rows.iter().map(Self::cells)).to_string())
        }
    }
}

#[derive(Serialize)]
pub struct EventCount {
    #[serde(flatten)]
    process: Process,
    event: String,
    count: u64,
}

impl Summary for EventCount {
    const HEADINGS: &[&str] = &[">count", ">pid", "comm", "event"];

    fn cells(&self) -> Vec<String> {
        vec![self.count.to_string(), self.process.pid.to_string(), self.process.comm.clone(), self.event.clone()]
    }
}

/// The most frequent first.
pub fn count_events(perf: &PerfData, history: &History) -> Vec<EventCount> {
    let mut counts = BTreeMap::new();
    for sample in perf.unsorted_samples() {
        *counts.entry((Process::of(history, &sample), sample.event)).or_default() += 1;
    }
    let formats = perf.formats();
    let row = |((process, event), count): ((Process, usize), u64)| EventCount {
        process,
        event: perf.events[event].shown_name(&formats),
        count,
    };
    let mut rows: Vec<_> = counts.into_iter().map(row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.count));
    rows
}
