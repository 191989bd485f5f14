//! Single calls and their statistics, as text and as JSON.

mod json;
mod text;
mod words;

use std::io::{self, Write};

pub(super) use words::{SourceNames, coroutine_name, mark_name, track_name};

use super::OutBuf;
use crate::analysis::calls::{CallListing, FunctionSummary, PlacedMark, SlowCall};
use crate::analysis::events::OffCpuSpans;
use crate::analysis::timeline::{Mark, TimeAxis, TimelineNames, TraceClocks, TrackId};
use crate::session::Session;

/// Writes what `csdecode calls` prints.
pub struct CallWriter<W> {
    pub out: W,
    line: OutBuf,
    is_json: bool,
    clocks: TraceClocks,
    axis: TimeAxis,
    off_cpu: OffCpuSpans,
    sources: SourceNames,
    /// The track of the last line of text.
    track: Option<TrackId>,
}

impl<W: Write> CallWriter<W> {
    pub fn new(out: W, session: &Session, axis: TimeAxis, is_json: bool) -> Self {
        Self {
            out,
            line: OutBuf::default(),
            is_json,
            clocks: session.clocks(),
            axis,
            off_cpu: OffCpuSpans::new(session.recording()),
            sources: SourceNames::default(),
            track: None,
        }
    }

    /// Writes all lines that the listing has.
    pub fn write_lines(&mut self, listing: &mut CallListing<'_>, names: &TimelineNames<'_>) -> io::Result<()> {
        for line in listing.take_lines() {
            if self.is_json {
                self.line_as_json(&line, names)
            } else {
                self.line_as_text(&line, names)
            }
            self.send()?;
        }
        self.out.flush()
    }

    pub fn write_slow_call(&mut self, slow: &SlowCall<'_>, names: &TimelineNames<'_>) -> io::Result<()> {
        if self.is_json {
            self.slow_call_as_json(slow, names)
        } else {
            self.slow_call_as_text(slow, names)
        }
        self.send()
    }

    pub fn write_summary(&mut self, rows: &[FunctionSummary], names: &TimelineNames<'_>) -> io::Result<()> {
        if self.is_json {
            self.summary_as_json(rows, names)
        } else {
            self.summary_as_text(rows, names)
        }
        self.send()
    }

    fn send(&mut self) -> io::Result<()> {
        self.out.write_all(self.line.bytes())?;
        self.line.clear();
        Ok(())
    }

    /// The nanoseconds of a pause in which, by the switch records, the thread was off its CPU.
    fn time_off_cpu(&self, mark: &PlacedMark<'_>, names: &TimelineNames<'_>) -> u64 {
        let (start, end) = (start_of(mark), mark.reading.time);
        self.off_cpu
            .overlapping(names.track(mark.track).thread.tid, start, end)
            .map(|span| span.within(start, end))
            .sum()
    }
}

fn start_of(mark: &PlacedMark<'_>) -> u64 {
    mark.reading.time - if let Mark::Pause { length, .. } = mark.mark { length } else { 0 }
}
