//! `csdecode report` for the recording's own events.

use std::io::Write;

use anyhow::{Context, Result, bail};

use super::outcome::{conclude_input, note};
use crate::input::Recording;
use crate::output::events::{Pairing, Summary, count_events};
use crate::platform;
use crate::process::History;

#[derive(clap::Args)]
#[command(next_help_heading = "Tracepoints and ordinary samples")]
pub struct EventArgs {
    /// Count these by process and event, and leave the trace out [default if there is no trace]
    #[arg(long, conflicts_with_all = ["sort", "order"])]
    no_itrace: bool,

    /// Sum the time from each BEGIN event to its END, in the same thread or with the same FIELD
    #[arg(long, value_name = "BEGIN,END[,FIELD]", conflicts_with_all = ["sort", "order"])]
    pair: Option<Pairing>,
}

impl EventArgs {
    /// Whether the report is about events, rather than about trace.
    pub fn apply_to(&self, recording: &Recording) -> bool {
        let has_samples = recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0);
        self.no_itrace || self.pair.is_some() || has_samples && !recording.has_trace()
    }

    pub fn report(&self, recording: &Recording, json: bool, strict: bool) -> Result<()> {
        let Some(perf) = recording.perf.as_ref().filter(|perf| perf.sample_count > 0) else {
            conclude_input(recording, strict)?;
            bail!("the recording has no tracepoints or ordinary samples");
        };
        let history = History::new(recording);
        let text = match &self.pair {
            None => Summary::render(&count_events(perf, &history), json)?,
            Some(pairing) => {
                let rows = pairing.times(perf, &history)?;
                if rows.is_empty() {
                    note("no pairs: neither event fired");
                }
                Summary::render(&rows, json)?
            }
        };
        platform::raw_stdout().and_then(|mut out| out.write_all(text.as_bytes())).context("cannot write the output")?;
        recording.foreign_trace.filter(|_| !self.no_itrace && self.pair.is_none()).inspect(|foreign| note(foreign));
        conclude_input(recording, strict)
    }
}
