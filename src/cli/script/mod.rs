//! `csdecode script`.

mod content;
mod events;
mod samples;

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use self::content::{Content, ContentArgs};
use self::events::{EventArgs, Request, open_input};
use self::samples::Job;
use super::choices::print_choices;
use super::dump;
use super::filters::{FilterArgs, time_span};
use super::input::{InputArgs, open_recording, shown};
use super::outcome::{Usage, conclude, note, require_trace};
use super::search::SearchArgs;
use crate::decode::DecodeInput;
use crate::output::OutBuf;
use crate::output::events::{EventOptions, OtherEvents, write_header};
use crate::output::script::{EventSource, Excerpt, Fields, Layout, SampleTime, Sources};
use crate::platform;
use crate::queue::DecodeTotals;
use crate::session::Filter;
use crate::session::Outcome;
use crate::workers::Workers;

/// The options that would change nothing with `-D`.
const NOT_IN_A_DUMP: [&str; 13] = [
    "fields",
    "preset",
    "last",
    "json",
    "pid",
    "tid",
    "comms",
    "dsos",
    "symbols",
    "addr_range",
    "time",
    "no_itrace",
    "header",
];

/// Print samples of the trace, a line each, as `perf script` does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  csdecode script --call-trace --tid 1234
  csdecode script --insn-trace=disasm -F +srccode --last 50
  csdecode script -i perf.data --itrace=i4 -F comm,tid,ip,sym | grep main")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// List the records and trace packets instead, as `csdecode dump` does
    #[arg(short = 'D', long, conflicts_with_all = NOT_IN_A_DUMP)]
    dump_raw_trace: bool,

    #[command(flatten)]
    content: ContentArgs,

    #[command(flatten)]
    filters: FilterArgs,

    #[command(flatten)]
    events: EventArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if let Some(choices) = args.content.choices() {
        return print_choices(&choices);
    }
    let (content, strict) = (args.content.content()?, args.input.run.strict);
    if args.dump_raw_trace {
        let cpus = args.filters.cpus()?;
        let recording = open_recording(&args.input.input)?;
        return dump::list(&recording, &dump::select(&recording, &[], &cpus)?, strict);
    }
    let input = open_input(&args.input.input)?;
    let filter = args.filters.filter(|| time_span(&input.recording).filter(|_| input.rest.is_none()))?;
    let options = EventOptions {
        fields: content.fields.clone(),
        sources: args.content.sources().into(),
        nanoseconds: content.nanoseconds,
        hides_call_chains: args.content.hide_call_graph,
        json: args.content.json,
        ..args.events.options()
    };
    let request = Request { args: &args.events, options, filter: &filter, strict };
    if request.is_without_trace(&input) {
        if args.content.last.is_some() {
            bail!(Usage("--last counts samples of trace, and here there are none; pipe into `tail` instead".into()));
        }
        return request.run(input, search).map(|()| note_missing(&request.options.sources));
    }
    require_trace(&input.recording)?;
    let trace = args.input.run.decode_input(input.recording, search, content.itrace.trusts_timestamps);
    args.print(&trace, &content, &filter, request.options)
}

impl Args {
    fn print(&self, trace: &DecodeInput, content: &Content, filter: &Filter, options: EventOptions) -> Result<()> {
        let (layout, sources) = (self.content.layout(content, trace), Arc::clone(&options.sources));
        self.check(trace, content, &layout)?;
        let mut out = platform::raw_stdout().context("standard output")?;
        if self.events.header {
            let mut text = OutBuf::default();
            write_header(&mut text, &trace.recording);
            out.write_all(text.bytes()).context("cannot write the output")?;
        }

        let options = EventOptions { name_width: layout.name_width, ..options };
        let mut events = OtherEvents::new(&trace.recording, &trace.program, filter, &options);
        let events = events.as_mut().map(|events| events as &mut dyn EventSource);
        let order = content.itrace.order(trace);
        let excerpt = Excerpt { skip: content.itrace.skip, last: self.content.last };
        let job = Job { trace, order, layout: &layout, filter, sources: &sources, excerpt, json: self.content.json };
        let written = Workers::scoped(self.input.run.jobs(), |workers| job.run(workers, events, &mut out));
        let (written, totals) = written.context("cannot write the output")?;

        conclude(
            &Outcome { input: trace, totals: totals.clone(), unmatched_filters: Vec::new() },
            self.input.run.strict,
        )?;
        note_missing(&sources);
        let makes_samples = layout.sampling.period.is_some() || layout.sampling.branches.is_some();
        if written == 0 && content.choice().hides_events() {
            note("no samples: -F leaves out every field");
        } else if makes_samples && written == 0 {
            note(format_args!("no samples: {}", why_nothing(&job, &totals)));
        } else if makes_samples {
            filter.unmatched().for_each(|option| note(format_args!("nothing matched {option}")));
        }
        Ok(())
    }

    /// Refuses what the trace cannot give. Where ordinary samples might give it, a note is enough.
    fn check(&self, trace: &DecodeInput, content: &Content, layout: &Layout) -> Result<()> {
        match layout.time {
            SampleTime::None if self.filters.time.is_some() => bail!(
                "--time: the samples have no time, since the trace has no timestamps or --itrace=Z leaves them out"
            ),
            SampleTime::Fixed(_) if self.filters.time.is_some() => {
                bail!("--time: the trace's timestamps are not known to be kernel time; if they are, add T to --itrace")
            }
            _ => {}
        }
        let has_ordinary_samples = trace.recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0);
        for field in content.choice().named().without(Fields::OF_TRACE).iter().filter(|_| !has_ordinary_samples) {
            note(format_args!(
                "-F {} shows nothing: only ordinary samples have it, and the recording has none",
                field.name()
            ));
        }
        for shortfall in content.shortfalls(trace, layout) {
            if !has_ordinary_samples {
                return Err(shortfall);
            }
            note(shortfall);
        }
        Ok(())
    }
}

fn note_missing(sources: &Sources) {
    if let Some((first, others)) = sources.missing().split_first() {
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        note(format_args!("cannot read the source file {}{others}; name its folder with --source-dir", shown(first)));
    }
}

fn why_nothing(job: &Job<'_>, totals: &DecodeTotals) -> String {
    let sampling = job.layout.sampling;
    let unmatched: Vec<_> = job.filter.unmatched().collect();
    match sampling.period {
        Some(period) if sampling.branches.is_none() && period.get() > totals.instructions => format!(
            "the period of {period} is too long for the {} instructions decoded; try --itrace=i1",
            totals.instructions
        ),
        _ if job.excerpt.skip > 0 => format!("none is left to show after the {} that --itrace skips", job.excerpt.skip),
        _ if !unmatched.is_empty() => format!("nothing matched {}", unmatched.join(", ")),
        _ if !job.filter.is_open() => "none passes all the filters at once".into(),
        _ if sampling.branches.is_some() => "the trace has no branch of the kind that --itrace asks for".into(),
        _ => "the period is too long for the instructions of any one CPU; try --itrace=i1".into(),
    }
}
