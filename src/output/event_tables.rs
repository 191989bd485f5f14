//! The sums of a recording's own events, as a table or as JSON.

use std::io::{self, Write};
use std::ops::Range;

use serde::Serialize;

use super::table::Table;
use crate::analysis::events::{EventCount, PairSums, PairTimes};
use crate::base::Nanoseconds;

/// Rows of a table, or objects of JSON.
pub trait EventTable: Serialize + Sized {
    fn headings(rows: &[Self]) -> &'static [&'static str];

    fn cells(&self) -> Vec<String>;

    fn render(rows: &[Self], json: bool) -> serde_json::Result<String> {
        if json {
            rows.iter().map(|row| Ok(serde_json::to_string(row)? + "\n")).collect()
        } else {
            Ok(Table::new("# ", Self::headings(rows), rows.iter().map(Self::cells)).to_string())
        }
    }

    /// Writes the rows of one interval, if it has any, and flushes them.
    fn write_interval(rows: &[Self], interval: Range<u64>, json: bool, out: &mut impl Write) -> io::Result<()> {
        if json {
            for row in rows {
                serde_json::to_writer(
                    &mut *out,
                    &RowOfInterval { start_ns: interval.start, end_ns: interval.end, row },
                )?;
                writeln!(out)?;
            }
        } else if !rows.is_empty() {
            let [start, end] = [interval.start, interval.end].map(|time| Nanoseconds(time).in_seconds());
            write!(out, "# from {start} to {end}\n{}\n", Self::render(rows, false)?)?;
        }
        out.flush()
    }
}

#[derive(Serialize)]
struct RowOfInterval<'a, Row> {
    start_ns: u64,
    end_ns: u64,
    #[serde(flatten)]
    row: &'a Row,
}

impl EventTable for EventCount {
    fn headings(_: &[Self]) -> &'static [&'static str] {
        &[">count", ">pid", "comm", "event"]
    }

    fn cells(&self) -> Vec<String> {
        vec![self.count.to_string(), self.process.pid.to_string(), self.process.comm.clone(), self.event.clone()]
    }
}

impl EventTable for PairTimes {
    fn headings(rows: &[Self]) -> &'static [&'static str] {
        let all = &[">count", ">total-s", ">mean-s", ">longest-s", ">no-end", ">no-begin", ">pid", "comm", "value"];
        if rows.iter().any(|row| row.split.is_some()) { all } else { &all[..all.len() - 1] }
    }

    fn cells(&self) -> Vec<String> {
        let PairSums { count, total_ns, longest_ns, unmatched_begins, unmatched_ends } = self.sums;
        let seconds = |time| Nanoseconds(time).in_seconds();
        let mut cells = vec![count.to_string()];
        cells.extend([total_ns, total_ns / count.max(1), longest_ns].map(seconds));
        cells.extend([unmatched_begins.to_string(), unmatched_ends.to_string()]);
        cells.extend([self.process.pid.to_string(), self.process.comm.clone()]);
        cells.extend(self.split.clone());
        cells
    }
}
