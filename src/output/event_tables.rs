//! The sums of a recording's own events, as a table or as JSON.

use serde::Serialize;

use super::table::Table;
use crate::analysis::events::{EventCount, PairSums, PairTimes};

/// Rows of a table, or objects of JSON.
pub trait EventTable: Serialize + Sized {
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

impl EventTable for EventCount {
    const HEADINGS: &[&str] = &[">count", ">pid", "comm", "event"];

    fn cells(&self) -> Vec<String> {
        vec![self.count.to_string(), self.process.pid.to_string(), self.process.comm.clone(), self.event.clone()]
    }
}

impl EventTable for PairTimes {
    const HEADINGS: &[&str] = &[">count", ">total-s", ">mean-s", ">longest-s", ">no-end", ">no-begin", ">pid", "comm"];

    fn cells(&self) -> Vec<String> {
        let PairSums { count, total_ns, longest_ns, unmatched_begins, unmatched_ends } = self.sums;
        let seconds = |time: u64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
        let mut cells = vec![count.to_string()];
        cells.extend([total_ns, total_ns / count.max(1), longest_ns].map(seconds));
        cells.extend([unmatched_begins.to_string(), unmatched_ends.to_string()]);
        cells.extend([self.process.pid.to_string(), self.process.comm.clone()]);
        cells
    }
}
