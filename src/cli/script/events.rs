//! `csdecode script` with no trace to decode: the recording's own events, from a file or live.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::cli::input::shown;
use crate::cli::outcome::{conclude_input, note};
use crate::cli::search::SearchArgs;
use crate::code::Program;
use crate::input::{Arrival, Change, Input, LivePipe, PerfData, Recording, RoundSorter, open_live};
use crate::output::OutBuf;
use crate::output::events::{EventOptions, EventPrinter, OtherEvents, write_header};
use crate::output::script::EventSource;
use crate::platform;
use crate::session::Filter;

const WRITE_SIZE: usize = 256 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "The recording's other events")]
pub struct EventArgs {
    /// Leave the trace out: print only ordinary samples and tracepoints
    #[arg(long)]
    pub no_itrace: bool,

    /// Start with comment lines about the machine and the events
    #[arg(long)]
    pub header: bool,

    /// Also print the records of new mappings
    #[arg(long)]
    show_mmap_events: bool,

    /// Also print the records of forks, exits and new names
    #[arg(long)]
    show_task_events: bool,

    /// Also print the records of context switches
    #[arg(long)]
    show_switch_events: bool,
}

impl EventArgs {
    /// The options, but for those that also apply to samples of trace.
    pub fn options(&self) -> EventOptions {
        EventOptions {
            shows_mappings: self.show_mmap_events,
            shows_tasks: self.show_task_events,
            shows_switches: self.show_switch_events,
            ..EventOptions::default()
        }
    }
}

/// Opens a recording, without waiting for the end of a pipe that has no trace.
pub fn open_input(path: &Path) -> Result<Input> {
    open_live(path).with_context(|| shown(path).to_string())
}

/// What the command line asks for.
pub struct Request<'a> {
    pub args: &'a EventArgs,
    pub options: EventOptions,
    pub filter: &'a Filter,
    pub strict: bool,
}

impl Request<'_> {
    /// Whether there is something to print, but no trace to decode for it.
    pub fn is_without_trace(&self, Input { recording, rest }: &Input) -> bool {
        let has_events = rest.is_some() || self.options.shows_anything_of(recording);
        self.args.no_itrace || has_events && !recording.has_trace()
    }

    pub fn run(&self, Input { mut recording, rest }: Input, search: &SearchArgs) -> Result<()> {
        let mut out =
            Output { file: platform::raw_stdout().context("standard output")?, text: OutBuf::default(), len: 0 };
        let mut program = match rest {
            Some(_) => Program::live(&mut recording, search.options()),
            None => Program::new(&recording, search.options()),
        };
        let printer = recording.perf.as_ref().map(|perf| EventPrinter::new(perf, &self.options));
        if let Some(field) = printer.as_ref().and_then(|printer| printer.unrecorded_fields().iter().next()) {
            bail!("no event of the recording has the field '{}'", field.name());
        }
        if self.args.header {
            write_header(&mut out.text, &recording);
        }
        let header_len = out.text.len();
        if let (Some(mut stream), Some(perf), Some(printer)) = (rest, &recording.perf, printer) {
            self.follow(&mut stream, perf, printer, &mut program, &mut out)?;
            stream.finish(&mut recording);
        } else if let Some(mut events) = OtherEvents::new(&recording, &program, self.filter, &self.options) {
            while events.next_time().is_some() {
                events.write_next(&mut out.text);
                out.write_from(WRITE_SIZE)?;
            }
        }
        out.write_from(0)?;
        self.conclude(&recording, out.len > header_len)
    }

    /// Prints a live pipe's events as each round of the recorder ends.
    fn follow(
        &self,
        stream: &mut LivePipe,
        perf: &PerfData,
        mut printer: EventPrinter,
        program: &mut Program,
        out: &mut Output,
    ) -> Result<()> {
        let mut rounds = RoundSorter::default();
        loop {
            let arrival = stream.next().transpose();
            let (is_round, is_last) = (matches!(arrival, Ok(Some(Arrival::Round))), !matches!(arrival, Ok(Some(_))));
            let outcome = arrival.map(|arrival| arrival.into_iter().for_each(|arrival| rounds.add(arrival)));
            if is_last {
                rounds.end();
            }
            while let Some(held) = rounds.pop_due() {
                // Only trace needs to know who ran where, and remembering that has no bound.
                if let Some(change) = held.change.as_ref().filter(|it| !matches!(it.change, Change::Switch { .. })) {
                    program.apply(change);
                }
                if let Some(record) = held.parse(&perf.events) {
                    printer.print(&mut out.text, (perf, program, self.filter), &record);
                }
                out.write_from(WRITE_SIZE)?;
            }
            if is_round || is_last {
                out.write_from(0)?;
            }
            if is_last {
                return outcome.context("standard input");
            }
        }
    }

    fn conclude(&self, recording: &Recording, has_printed: bool) -> Result<()> {
        if let Some(foreign) = recording.foreign_trace.filter(|_| !self.args.no_itrace) {
            note(foreign);
        }
        conclude_input(recording, self.strict)?;
        if has_printed {
            // What an event did not record passes, so a filter can match nothing and hold nothing back.
            self.filter
                .unmatched()
                .for_each(|option| note(format_args!("{option} had no effect: the events lack what it tests")));
        } else {
            let unmatched: Vec<_> = self.filter.unmatched().collect();
            match recording.perf.as_ref().map_or(0, |perf| perf.sample_count) {
                0 => note("no samples: the recording has no ordinary samples or tracepoints"),
                _ if self.filter.is_open() => note("no samples: -F leaves out every event that has any"),
                _ if unmatched.is_empty() => note("no samples: none passes all the filters at once"),
                _ => note(format_args!("no samples: nothing matched {}", unmatched.join(", "))),
            }
        }
        Ok(())
    }
}

struct Output {
    file: std::fs::File,
    text: OutBuf,
    /// How many bytes were written.
    len: usize,
}

impl Output {
    /// Writes the text out if there are at least `least` bytes of it.
    fn write_from(&mut self, least: usize) -> Result<()> {
        if self.text.len() >= least {
            self.file.write_all(self.text.bytes()).context("cannot write the output")?;
            self.len += self.text.len();
            self.text.clear();
        }
        Ok(())
    }
}
