//! `csdecode report`.

use anyhow::{Result, bail};
use clap::builder::PossibleValue;

use super::input::SessionArgs;
use super::outcome::{Usage, conclude};
use super::perf::report::PerfReportArgs;
use super::report_events::ReportEventArgs;
use super::search::SearchArgs;
use crate::analysis::report::{Report, ReportRequest, RowOrder, SortKey};
use crate::output::Destination;
use crate::output::report::ReportForm;

const DEFAULT_KEYS: &[SortKey] = &[SortKey::Comm, SortKey::Dso, SortKey::Sym];

/// Count exactly the instructions, branches and calls of each function, line or thread
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode report -i perf.data --sort sym | head")]
pub struct Args {
    /// What tells rows apart [default: comm,dso,sym]
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<SortKey>,

    /// Which count of instructions puts the rows in order [default: self]
    #[arg(long, value_name = "COUNT")]
    order: Option<RowOrder>,

    /// Give inlined functions rows of their own
    #[arg(long)]
    inline: bool,

    /// Show only three counts before the keys: self%, incl% and called
    #[arg(long, conflicts_with = "json")]
    short: bool,

    /// Print a JSON object for each row, one a line
    #[arg(long)]
    json: bool,

    /// Accepted for perf's sake; there is no other interface
    #[arg(long, hide = true)]
    stdio: bool,

    #[command(flatten)]
    session: SessionArgs,

    #[command(flatten)]
    events: ReportEventArgs,

    #[command(flatten)]
    perf: PerfReportArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if let Some((_, key)) = args.sort.iter().enumerate().find(|&(index, key)| args.sort[..index].contains(key)) {
        bail!(Usage(format!("--sort names {} twice", key.name())));
    }
    let keys = if args.sort.is_empty() { DEFAULT_KEYS } else { &args.sort };
    if args.perf.are_given() {
        return args.perf.run(&args.session, keys, search);
    }
    let input = args.events.open(&args.session)?;
    if args.events.replace_trace(&input.recording) {
        if !args.sort.is_empty() || args.order.is_some() {
            bail!("--sort and --order are for trace, and the recording has none; leave them out to count its events");
        }
        if args.inline || args.short {
            bail!("--inline and --short are for trace, and the recording has none; leave them out to count its events");
        }
        return args.events.report(input, &args.session, search, args.json);
    }
    let session = args.session.session(input.recording, search)?.without_sample_times();
    let (counter, outcome) = session.count_report(ReportRequest { keys, shows_inlining: args.inline });
    if outcome.totals.instructions > 0 {
        let report = Report::new(counter, keys, args.order.unwrap_or(RowOrder::Own));
        let mut out = Destination::stdout()?;
        let form = if args.short { ReportForm::Short } else { ReportForm::Full };
        if args.json { report.write_json(&mut out) } else { report.write_table(form, &mut out) }?;
        out.finish()?;
    }
    conclude(&outcome, args.session.strict())
}

impl clap::ValueEnum for SortKey {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Comm, Self::Pid, Self::Tid, Self::Cpu, Self::Dso, Self::Sym, Self::Srcline, Self::El]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let value = PossibleValue::new(self.name());
        Some(match self {
            Self::Comm => value.help("The thread's name"),
            Self::Pid => value.help("The process ID"),
            Self::Tid => value.help("The thread ID"),
            Self::Cpu => value.help("The CPU's number"),
            Self::Dso => value.help("The binary"),
            Self::Sym => value.help("The symbol").alias("symbol"),
            Self::Srcline => value.help("The source file and line"),
            Self::El => value.help("The exception level"),
        })
    }
}

impl clap::ValueEnum for RowOrder {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Own, Self::Inclusive]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Own => PossibleValue::new("self").help("Instructions that ran in the row's own code"),
            Self::Inclusive => PossibleValue::new("inclusive").help("Instructions that ran in it or in what it called"),
        })
    }
}
