//! `csdecode report` for the recording's own events.

use anyhow::{Result, bail};

use super::filters::time_span;
use super::input::SessionArgs;
use super::outcome::{announce, conclude_input, note};
use super::search::SearchArgs;
use crate::analysis::events::{Pairing, count_events};
use crate::code::Program;
use crate::diagnostics::Conclusion;
use crate::input::Recording;
use crate::output::Destination;
use crate::output::event_tables::EventTable;
use crate::perf_data::SampleRecord;

#[derive(clap::Args)]
#[command(next_help_heading = "Tracepoints and ordinary samples")]
pub struct ReportEventArgs {
    /// Count these by process and event, and leave the trace out [default if there is no trace]
    #[arg(long, conflicts_with_all = ["sort", "order"])]
    no_itrace: bool,

    /// Sum the time from each BEGIN event to its END, in the same thread or with the same FIELD
    #[arg(long, value_name = "BEGIN,END[,FIELD]", conflicts_with_all = ["sort", "order"])]
    pair: Option<Pairing>,

    /// Give each value of this field of BEGIN its own row, such as a system call's id
    #[arg(long, value_name = "FIELD", requires = "pair")]
    split: Option<String>,
}

impl ReportEventArgs {
    /// Whether the report is about events, rather than about trace.
    pub fn apply_to(&self, recording: &Recording) -> bool {
        let has_samples = recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0);
        self.no_itrace || self.pair.is_some() || has_samples && !recording.has_trace()
    }

    pub fn report(&self, recording: &Recording, args: &SessionArgs, search: &SearchArgs, json: bool) -> Result<()> {
        let strict = args.strict();
        let Some(perf) = recording.perf.as_ref().filter(|perf| perf.sample_count > 0) else {
            conclude_input(recording, strict)?;
            bail!("the recording has no tracepoints or ordinary samples");
        };
        let program = Program::new(recording, search.options());
        let filter = args.filters.filter(|| time_span(recording))?;
        let passes = |sample: &SampleRecord<'_>| filter.passes_record(&program, sample);
        let text = match &self.pair {
            None => EventTable::render(&count_events(perf, &program.history, passes), json)?,
            Some(pairing) => {
                let rows = pairing.times(perf, &program.history, self.split.as_deref(), passes)?;
                if rows.is_empty() {
                    note("no pairs: neither event fired");
                }
                EventTable::render(&rows, json)?
            }
        };
        Destination::print(text)?;
        if let Some(foreign) = recording.foreign_trace.filter(|_| !self.no_itrace && self.pair.is_none()) {
            note(foreign);
        }
        announce(Conclusion::of_input(recording).with_unmatched_filters(&Vec::from_iter(filter.unmatched())), strict)
    }
}
