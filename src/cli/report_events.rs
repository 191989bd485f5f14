//! `csdecode report` for the recording's own events.

use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::filters::time_span;
use super::input::{SessionArgs, program_of_events};
use super::outcome::{announce, conclude_input, note};
use super::search::SearchArgs;
use super::times::seconds;
use crate::analysis::events::{EventCounter, EventSums, Intervals, PairTimer, Pairing};
use crate::code::Program;
use crate::diagnostics::Conclusion;
use crate::input::{Input, LivePipe, PerfData, Recording};
use crate::output::Destination;
use crate::output::event_tables::EventTable;
use crate::perf_data::{RecordKind, TimedRecord};
use crate::session::{Filter, LiveEvent, follow_pipe};

/// How many begins may wait for their ends in a report by intervals, which can run for days.
const MOST_OPEN_BEGINS: usize = 1 << 16;

const ONLY_FOR_TRACE: [&str; 4] = ["sort", "order", "inline", "short"];

#[derive(clap::Args)]
#[command(next_help_heading = "Tracepoints and ordinary samples")]
pub struct ReportEventArgs {
    /// Count these by process and event, and leave the trace out [default if there is no trace]
    #[arg(long, conflicts_with_all = ONLY_FOR_TRACE)]
    no_itrace: bool,

    /// Sum the time from each BEGIN event to its END, in the same thread or with the same FIELD
    #[arg(long, value_name = "BEGIN,END[,FIELD]", conflicts_with_all = ONLY_FOR_TRACE)]
    pair: Option<Pairing>,

    /// Give each value of this field of BEGIN its own row, such as a system call's id
    #[arg(long, value_name = "FIELD", requires = "pair")]
    split: Option<String>,

    /// Print a table for each interval of this length; from a pipe, as soon as it is over
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with_all = ONLY_FOR_TRACE)]
    interval: Option<Duration>,
}

impl ReportEventArgs {
    /// Opens the recording. Only a report by intervals does not wait for the end of a pipe.
    pub fn open(&self, args: &SessionArgs) -> Result<Input> {
        match self.interval {
            Some(_) => args.input.open_live(),
            None => Ok(Input { recording: args.input.open()?, rest: None }),
        }
    }

    /// Whether the report is about events, rather than about trace.
    pub fn replace_trace(&self, recording: &Recording) -> bool {
        let has_samples = recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0);
        self.are_asked_for() || has_samples && !recording.has_trace()
    }

    fn are_asked_for(&self) -> bool {
        self.no_itrace || self.pair.is_some() || self.interval.is_some()
    }

    pub fn report(&self, mut input: Input, args: &SessionArgs, search: &SearchArgs, json: bool) -> Result<()> {
        let program = program_of_events(&mut input, search);
        let Input { mut recording, mut rest } = input;
        let Some(perf) = recording.perf.as_ref().filter(|perf| perf.sample_count > 0 || rest.is_some()) else {
            conclude_input(&recording, args.strict())?;
            bail!("the recording has no tracepoints or ordinary samples");
        };
        let filter = args.filters.filter(|| time_span(&recording))?;
        let report = EventReport { perf, program, pipe: rest.as_mut(), filter: &filter, json };
        let has_rows = match &self.pair {
            None => report.print(EventCounter::new(perf), self.interval)?,
            Some(pairing) => {
                let most_open = if self.interval.is_some() { MOST_OPEN_BEGINS } else { usize::MAX };
                report.print(PairTimer::new(pairing.roles(perf, self.split.as_deref())?, most_open), self.interval)?
            }
        };
        if let Some(pipe) = rest {
            pipe.finish(&mut recording);
        }
        if !has_rows && self.pair.is_some() {
            note("no pairs: neither event fired");
        } else if !has_rows && self.interval.is_some() {
            note("no counts: no event fired");
        }
        if let Some(foreign) = recording.foreign_trace.filter(|_| !self.are_asked_for()) {
            note(foreign);
        }
        let unmatched = Vec::from_iter(filter.unmatched());
        announce(Conclusion::of_input(&recording).with_unmatched_filters(&unmatched), args.strict())
    }
}

/// The events to be summed, and how to print the sums.
struct EventReport<'a> {
    perf: &'a PerfData,
    program: Program,
    pipe: Option<&'a mut LivePipe>,
    filter: &'a Filter,
    json: bool,
}

impl EventReport<'_> {
    /// Returns whether there was any row.
    fn print<S: EventSums<Row: EventTable>>(mut self, mut sums: S, interval: Option<Duration>) -> Result<bool> {
        let records = || self.perf.in_time_order(&|kind| kind == RecordKind::EXIT);
        let Some(interval) = interval else {
            let add = |record| {
                sums.add_record(&self.program.history, &record, |it| self.filter.passes_record(&self.program, it));
            };
            if S::NEEDS_ORDER {
                records().for_each(add)
            } else {
                self.perf.records().for_each(add)
            }
            sums.end_recording();
            let rows = sums.take_rows();
            Destination::print(EventTable::render(&rows, self.json)?)?;
            return Ok(!rows.is_empty());
        };
        ensure!(self.perf.events.has_time(), "--interval needs times, and the events were recorded without them");
        let length = u64::try_from(interval.as_nanos()).ok().and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MAX);
        let mut printer = IntervalPrinter {
            sums,
            intervals: Intervals::of_nanoseconds(length),
            filter: self.filter,
            json: self.json,
            out: Destination::stdout()?,
            has_rows: false,
        };
        let ending = match self.pipe {
            None => Ok(records().try_for_each(|record| printer.add(&self.program, &record))?),
            Some(pipe) => {
                let mut quiet_since = None;
                follow_pipe(pipe, self.perf, &mut self.program, |event| match event {
                    LiveEvent::Record(program, record) => {
                        quiet_since = quiet_since.filter(|_| record.sample.is_none());
                        printer.add(program, record)
                    }
                    // With no later sample to show that the interval is over, the clock must.
                    LiveEvent::Pause if quiet_since.get_or_insert_with(Instant::now).elapsed() > interval => {
                        printer.print_current()
                    }
                    LiveEvent::Pause | LiveEvent::Restart(_) => Ok(()),
                })?
            }
        };
        printer.sums.end_recording();
        printer.print_current()?;
        ending.context("standard input")?;
        Ok(printer.has_rows)
    }
}

/// Prints sums at the end of each interval.
struct IntervalPrinter<'a, S> {
    sums: S,
    intervals: Intervals,
    filter: &'a Filter,
    json: bool,
    out: Destination,
    has_rows: bool,
}

impl<S: EventSums<Row: EventTable>> IntervalPrinter<'_, S> {
    fn add(&mut self, program: &Program, record: &TimedRecord<'_>) -> io::Result<()> {
        let time = record.sample.as_ref().and_then(|sample| sample.time);
        if let Some(ended) = time.and_then(|time| self.intervals.advance_to(time)) {
            self.print(ended)?;
        }
        self.sums.add_record(&program.history, record, |sample| self.filter.passes_record(program, sample));
        Ok(())
    }

    fn print_current(&mut self) -> io::Result<()> {
        self.intervals.current().map_or(Ok(()), |current| self.print(current))
    }

    fn print(&mut self, interval: Range<u64>) -> io::Result<()> {
        let rows = self.sums.take_rows();
        self.has_rows |= !rows.is_empty();
        EventTable::write_interval(&rows, interval, self.json, &mut self.out)
    }
}
