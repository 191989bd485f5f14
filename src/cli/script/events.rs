//! `csdecode script` with no trace to decode: the recording's own events, from a file or live.

use std::io::Write;

use anyhow::{Context, Result, bail};

use crate::cli::input::program_of_events;
use crate::cli::outcome::{conclude_input, note, require_trace};
use crate::cli::search::SearchArgs;
use crate::diagnostics::why_no_events;
use crate::input::{Input, Recording};
use crate::output::events::{EventOptions, EventPrinter, write_header};
use crate::output::{Destination, OutBuf, TextOutput};
use crate::session::Filter;

#[derive(clap::Args)]
#[command(next_help_heading = "The recording's other events")]
pub struct OtherEventArgs {
    /// Leave the trace out: print only ordinary samples and tracepoints
    #[arg(long)]
    pub no_itrace: bool,

    /// Start with comment lines about the machine and the events
    #[arg(long)]
    pub header: bool,

    /// Print only those comment lines
    #[arg(long, conflicts_with = "json")]
    pub header_only: bool,

    /// Also print the records of new mappings
    #[arg(long)]
    show_mmap_events: bool,

    /// Also print the records of forks, exits and new names
    #[arg(long)]
    show_task_events: bool,

    /// Also print the records of context switches
    #[arg(long)]
    show_switch_events: bool,

    /// Also print the records that say how many others the kernel dropped
    #[arg(long)]
    show_lost_events: bool,
}

impl OtherEventArgs {
    /// The options, but for those that also apply to samples of trace.
    pub fn options(&self) -> EventOptions {
        EventOptions {
            shows_mappings: self.show_mmap_events,
            shows_tasks: self.show_task_events,
            shows_switches: self.show_switch_events,
            shows_lost_records: self.show_lost_events,
            ..EventOptions::default()
        }
    }

    /// Opens standard output, and starts it with the header if that is asked for.
    pub fn start_output(&self, recording: &Recording) -> Result<TextOutput<Destination>> {
        let mut out = Destination::stdout()?;
        if self.header || self.header_only {
            let mut text = OutBuf::default();
            write_header(&mut text, recording);
            out.write_all(text.bytes())?;
            out.flush()?;
        }
        Ok(TextOutput::new(out))
    }
}

/// What the command line asks for, where there is no trace to decode.
pub struct EventRequest<'a> {
    pub args: &'a OtherEventArgs,
    pub options: EventOptions,
    pub filter: &'a Filter,
    pub strict: bool,
}

impl EventRequest<'_> {
    /// Whether there is something to print, but no trace to decode for it.
    pub fn is_without_trace(&self, Input { recording, rest }: &Input) -> bool {
        let has_events = rest.is_some() || self.options.shows_anything_of(recording);
        self.args.no_itrace || has_events && !recording.has_trace()
    }

    pub fn run(&self, mut input: Input, search: &SearchArgs) -> Result<()> {
        let mut program = program_of_events(&mut input, search);
        let Input { mut recording, rest } = input;
        let printer = recording.perf.as_ref().map(|perf| EventPrinter::new(perf, self.filter, &self.options));
        if let Some(field) = printer.as_ref().and_then(|printer| printer.unrecorded_fields().iter().next()) {
            bail!("no event of the recording has the field '{}'", field.name());
        }
        let mut out = self.args.start_output(&recording)?;
        match (printer, rest) {
            (Some(mut printer), Some(mut pipe)) => {
                printer.print_live(&mut pipe, &mut program, &mut out)?.context("standard input")?;
                pipe.finish(&mut recording);
                if out.is_empty() && !self.args.no_itrace && !self.options.shows_anything_of(&recording) {
                    require_trace(&recording)?;
                }
            }
            (Some(mut printer), None) => printer.print_all(&program, &mut out)?,
            (None, _) => {}
        }
        self.conclude(&recording, !out.is_empty())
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
            note(format_args!("no samples: {}", why_no_events(recording, self.filter)));
        }
        Ok(())
    }
}
