//! `csdecode script`.

use anyhow::{Context, Result};

use super::input::{InputArgs, SearchArgs, open_recording};
use super::itrace::Itrace;
use super::outcome::{conclude, note, require_trace};
use super::progress::Progress;
use super::script_events::{EventArgs, Request, open_input};
use crate::decode::Trace;
use crate::frontend::Batcher;
use crate::output::dump::Selection;
use crate::output::events::EventOptions;
use crate::output::script::{EventClass, FieldChange, FieldChoice, Filter, Layout, Lines};
use crate::output::write_batches;
use crate::platform;
use crate::queue::Tally;
use crate::workers::Workers;

/// Print samples of the trace, a line each, as `perf script` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode script -i perf.data --itrace=i4 -F comm,tid,ip,sym | grep main")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Which samples to make; ? lists the letters
    #[arg(long, value_name = "OPTS", default_value = "c", num_args = 0..=1, default_missing_value = "ib", overrides_with = "itrace")]
    itrace: Itrace,

    /// The columns, as a list or as +field and -field; ? lists them
    #[arg(short = 'F', long, value_name = "LIST", allow_hyphen_values = true)]
    fields: Vec<FieldChange>,

    /// Show times in nanoseconds
    #[arg(long)]
    ns: bool,

    /// List the records and trace packets instead, as `csdecode dump` does
    #[arg(short = 'D', long)]
    dump_raw_trace: bool,

    /// Show a sample's own address in place of its call chain
    #[arg(short = 'G', long)]
    hide_call_graph: bool,

    #[command(flatten)]
    events: EventArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if args.dump_raw_trace {
        let recording = open_recording(&args.input.input)?;
        return super::dump::list(&recording, &Selection::default(), args.input.run.strict);
    }
    let (fields, nanoseconds, hides_call_chains) = (args.fields.clone(), args.ns, args.hide_call_graph);
    let options = EventOptions { fields, nanoseconds, hides_call_chains, ..args.events.options() };
    let request = Request { args: &args.events, options, filter: &Filter::default(), strict: args.input.run.strict };
    let input = open_input(&args.input.input)?;
    if request.is_without_trace(&input) {
        return request.run(input, search);
    }
    let recording = input.recording;
    require_trace(&recording)?;
    let trace = args.input.run.trace(recording, search, args.itrace.trusts_timestamps);
    let (layout, sampling) = (args.layout(&trace), args.itrace.sampling);
    let order = args.itrace.order(&trace);
    let mut out = platform::raw_stdout().context("standard output")?;

    let (written, tally) = Workers::scoped(args.input.run.jobs(), |workers| -> Result<(u64, Tally)> {
        let (mut drain, mut batcher) = (trace.drain(workers, order), Batcher::new(&trace.program, sampling));
        let mut progress = Progress::new(&trace.recording);
        let batches = std::iter::from_fn(|| {
            progress.update(drain.supply().bytes_done());
            batcher.next(&mut drain)
        });
        let written = write_batches(workers, || Lines::new(&trace.program, layout.clone()), batches, &mut out);
        Ok((written.context("cannot write the output")?, drain.supply().tally().clone()))
    })?;

    conclude(&trace, &tally, args.input.run.strict)?;
    match (written, sampling.period, sampling.branches) {
        (0, Some(period), None) => note(format_args!(
            "no samples: the period of {period} is too long for the {} instructions decoded; try --itrace=i1",
            tally.instructions
        )),
        (0, _, Some(_)) => note("no samples: the trace has no branch of the kind that --itrace asks for"),
        _ => {}
    }
    Ok(())
}

impl Args {
    fn layout(&self, trace: &Trace) -> Layout {
        let recording = &trace.recording;
        let time = self.itrace.sample_time(trace);
        let events = recording.perf.iter().flat_map(|perf| perf.events.iter());
        let longest_name = events.map(|event| event.name.as_ref().map_or(0, Vec::len)).max().unwrap_or(0);
        let choice = FieldChoice::new(&self.fields, EventClass::Hardware);
        let layout = Layout::new(self.itrace.sampling, &choice, time, &recording.trace_modifiers, longest_name);
        Layout { nanoseconds: self.ns, ..layout }
    }
}
