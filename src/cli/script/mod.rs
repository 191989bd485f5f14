//! `csdecode script`.

mod content;
mod events;

use anyhow::{Result, bail};

use self::content::{Content, ContentArgs};
use self::events::{EventRequest, OtherEventArgs};
use super::choices::print_choices;
use super::dump;
use super::filters::{FilterArgs, TIME_NEEDS_KERNEL_TIME, time_span};
use super::input::InputArgs;
use super::itrace::Itrace;
use super::outcome::{Usage, announce, conclude_input, note, require_trace};
use super::search::SearchArgs;
use super::sources::note_missing_sources;
use crate::decode::DecodeInput;
use crate::diagnostics::{Conclusion, why_no_samples};
use crate::frontend::SampleTime;
use crate::output::events::EventOptions;
use crate::output::script::{ScriptLayout, print_samples};
use crate::session::{SampleRequest, Session};

/// The options that would change nothing with `-D`.
const NOT_IN_A_DUMP: [&str; 14] = [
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
    "header_only",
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
    events: OtherEventArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if let Some(choices) = args.content.choices() {
        return print_choices(&choices);
    }
    let (content, strict) = (args.content.content()?, args.input.run.strict);
    if args.dump_raw_trace {
        let cpus = args.filters.cpus()?;
        let recording = args.input.open()?;
        return dump::list(&recording, &dump::select(&recording, &[], &cpus)?, strict);
    }
    let input = args.input.open_live()?;
    if args.events.header_only {
        args.events.start_output(&input.recording)?;
        return conclude_input(&input.recording, strict);
    }
    let filter = args.filters.filter(|| time_span(&input.recording).filter(|_| input.rest.is_none()))?;
    let options = EventOptions {
        fields: content.fields.clone(),
        style: args.content.style(&content),
        hides_call_chains: args.content.hide_call_graph,
        ..args.events.options()
    };
    let request = EventRequest { args: &args.events, options, filter: &filter, strict };
    if request.is_without_trace(&input) {
        if args.content.last.is_some() {
            bail!(Usage("--last counts samples of trace, and here there are none; pipe into `tail` instead".into()));
        }
        return request.run(input, search).map(|()| note_missing_sources(&request.options.style.sources));
    }
    require_trace(&input.recording)?;
    let trace = args.input.run.decode_input(input.recording, search, content.itrace.trusts_timestamps);
    let options = request.options;
    let session = content.itrace.apply_to(args.input.run.session_of(trace)).with_filter(filter);
    args.print(&session, &content, options)
}

impl Args {
    fn print(&self, session: &Session, content: &Content, mut events: EventOptions) -> Result<()> {
        let layout = self.content.layout(content, &events.style, session.input());
        self.check(session.input(), content, &layout)?;
        events.style.name_width = layout.style.name_width;
        let Itrace { skip, call_chain, .. } = content.itrace;
        let selection = SampleRequest { skip, call_chain, last: self.content.last, ..SampleRequest::default() };
        let mut out = self.events.start_output(session.recording())?;
        let outcome = print_samples(session, &layout, selection, &events, &mut out)?;

        announce(Conclusion::of_decode(&outcome), self.input.run.strict)?;
        note_missing_sources(&layout.style.sources);
        let makes_samples = layout.sampling.period.is_some() || layout.sampling.branches.is_some();
        if out.is_empty() && content.choice().hides_events() {
            note("no samples: -F leaves out every field");
        } else if makes_samples && out.is_empty() {
            let reason = why_no_samples(layout.sampling, skip, session.filter(), &outcome.totals);
            note(format_args!("no samples: {reason}"));
        } else if makes_samples {
            announce(Conclusion::default().with_unmatched_filters(&outcome.unmatched_filters), false)?;
        }
        Ok(())
    }

    /// Refuses what the trace cannot give. Where ordinary samples might give it, a note is enough.
    fn check(&self, trace: &DecodeInput, content: &Content, layout: &ScriptLayout) -> Result<()> {
        match layout.time {
            SampleTime::None if self.filters.time.is_some() => bail!(
                "--time: the samples have no time, since the trace has no timestamps or --itrace=Z leaves them out"
            ),
            SampleTime::Fixed(_) if self.filters.time.is_some() => bail!(TIME_NEEDS_KERNEL_TIME),
            _ => {}
        }
        let has_ordinary_samples = trace.recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0);
        for field in content.choice().named().iter().filter(|field| !field.is_in_trace() && !has_ordinary_samples) {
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
