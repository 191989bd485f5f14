//! `csdecode report --itrace` and `csdecode report -D`.

use anyhow::{Result, bail};

use crate::analysis::report::SortKey;
use crate::cli::choices::{asks_for_choices, print_choices};
use crate::cli::input::SessionArgs;
use crate::cli::itrace::{self, Itrace};
use crate::cli::outcome::{Usage, announce, conclude, note, require_trace};
use crate::cli::search::SearchArgs;
use crate::cli::values::percent;
use crate::code::Location;
use crate::diagnostics::Conclusion;
use crate::output::dump::{self, Selection, perf_layout};
use crate::output::sample_table::SampleTableStyle;
use crate::output::{Destination, OutBuf};
use crate::process::Thread;
use crate::session::SampleRequest;

const NOT_WITH_SAMPLES: [&str; 6] = ["json", "order", "inline", "short", "no_itrace", "pair"];
const NOT_IN_A_DUMP: [&str; 9] = ["sort", "pid", "tid", "comms", "cpu", "dsos", "symbols", "addr_range", "time"];

#[derive(clap::Args)]
#[command(next_help_heading = "perf's forms")]
pub struct PerfReportArgs {
    /// Print perf's table of these samples instead of exact counts; ? lists the letters, and none means ib
    #[arg(long, value_name = "OPTS", num_args = 0..=1, default_missing_value = "ib")]
    #[arg(conflicts_with_all = NOT_WITH_SAMPLES)]
    itrace: Vec<String>,

    /// With --itrace, show the number of samples
    #[arg(short = 'n', long, requires = "itrace")]
    show_nr_samples: bool,

    /// With --itrace, leave out the rows with a smaller share
    #[arg(long, value_name = "PERCENT", value_parser = percent, requires = "itrace")]
    percent_limit: Option<f64>,

    /// With --itrace, leave out the comment lines
    #[arg(short, long, requires = "itrace")]
    quiet: bool,

    /// List the records and trace packets instead, in perf's layout
    #[arg(short = 'D', long, visible_alias = "dump")]
    #[arg(conflicts_with_all = NOT_WITH_SAMPLES, conflicts_with_all = NOT_IN_A_DUMP)]
    dump_raw_trace: bool,
}

impl PerfReportArgs {
    pub fn are_given(&self) -> bool {
        self.dump_raw_trace || !self.itrace.is_empty()
    }

    pub fn run(&self, args: &SessionArgs, keys: &[SortKey], search: &SearchArgs) -> Result<()> {
        if asks_for_choices(&self.itrace) {
            print_choices(itrace::OPTIONS)
        } else if self.dump_raw_trace {
            dump(args)
        } else {
            self.print_tables(args, keys, search)
        }
    }

    fn print_tables(&self, args: &SessionArgs, keys: &[SortKey], search: &SearchArgs) -> Result<()> {
        let itrace = Itrace::of(self.itrace.iter().map(String::as_str))?;
        if itrace.call_chain.is_some() {
            bail!(Usage("--itrace=g is not supported in `report`; leave --itrace out for inclusive counts".into()));
        } else if itrace.sampling.history.is_some() {
            bail!(Usage("--itrace=l is not supported in `report`; `csdecode profile` counts every branch".into()));
        }
        let recording = args.input.open()?;
        require_trace(&recording)?;
        let run = &args.input.run;
        let trace = run.decode_input(recording, search, itrace.trusts_timestamps);
        let (session, filter) = args.filters.apply_to(itrace.apply_to(run.session_of(trace)))?.without_filter();
        let request = SampleRequest { sampling: itrace.sampling, skip: itrace.skip, ..SampleRequest::default() };
        let (tally, outcome) = session.tally_samples(request, &filter)?;

        let program = session.program();
        let shows = |thread: &Thread, location: Location<'_>| {
            filter.passes_thread(thread.pid, thread.tid, &program.history.name(thread))
                & filter.passes_location(location)
        };
        let tables = tally.tables(program, keys, shows);
        let style = SampleTableStyle {
            keys,
            shows_samples: self.show_nr_samples,
            least_percent: self.percent_limit.unwrap_or(0.0),
            is_quiet: self.quiet,
        };
        if !tables.is_empty() {
            let mut text = OutBuf::default();
            style.write(&mut text, session.recording(), &tables);
            Destination::print(text)?;
        } else if outcome.totals.instructions > 0 {
            note(format_args!("--itrace made no samples of the {} instructions decoded", outcome.totals.instructions));
        }
        conclude(&outcome.with_verdict_of(&filter), args.strict())
    }
}

fn dump(args: &SessionArgs) -> Result<()> {
    let recording = args.input.open()?;
    let mut out = Destination::stdout()?;
    let holes = match &recording.perf {
        Some(perf) => perf_layout::write(&recording, perf, args.path().as_os_str().as_encoded_bytes(), &mut out),
        None => dump::write(&recording, &Selection::default(), &mut out),
    }?;
    out.finish()?;
    announce(Conclusion::of_listing(&recording, holes), args.strict())
}
