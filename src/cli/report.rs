//! `csdecode report`.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result, bail};

use super::input::{InputArgs, open_recording};
use super::outcome::{Usage, conclude, require_trace};
use super::replay::replay;
use super::report_events::EventArgs;
use super::search::SearchArgs;
use crate::decode::DecodeInput;
use crate::output::report::{Report, RowOrder, SortKey};
use crate::platform;

const DEFAULT_KEYS: &[SortKey] = &[SortKey::Comm, SortKey::Dso, SortKey::Sym];

/// Count exactly the instructions, branches and calls of each function, line or thread
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode report -i perf.data --sort sym | head")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// What tells rows apart [default: comm,dso,sym]
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<SortKey>,

    /// Which count of instructions puts the rows in order [default: self]
    #[arg(long, value_name = "COUNT")]
    order: Option<RowOrder>,

    /// Print a JSON object for each row, one a line
    #[arg(long)]
    json: bool,

    /// Accepted for perf's sake; there is no other interface
    #[arg(long, hide = true)]
    stdio: bool,

    #[command(flatten)]
    events: EventArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if let Some((_, key)) = args.sort.iter().enumerate().find(|&(index, key)| args.sort[..index].contains(key)) {
        bail!(Usage(format!("--sort names {} twice", key.name())));
    }
    let recording = open_recording(&args.input.input)?;
    if args.events.apply_to(&recording) {
        if !args.sort.is_empty() || args.order.is_some() {
            bail!("--sort and --order are for trace, and the recording has none; leave them out to count its events");
        }
        return args.events.report(&recording, args.json, args.input.run.strict);
    }
    require_trace(&recording)?;
    let mut out = BufWriter::new(platform::raw_stdout().context("standard output")?);
    report_trace(args, &args.input.run.trace(recording, search, false), &mut out)
}

fn report_trace(args: &Args, trace: &DecodeInput, out: &mut impl Write) -> Result<()> {
    let keys = if args.sort.is_empty() { DEFAULT_KEYS } else { &args.sort };
    let mut tree = Report::tree(&trace.program, keys);
    let totals = replay(trace, args.input.run.jobs(), &mut tree, |_| Ok(()))?;
    if totals.instructions > 0 {
        let report = Report::new(tree, keys, args.order.unwrap_or(RowOrder::Own));
        let written = if args.json { report.write_json(out) } else { report.write_table(out) };
        written.and_then(|()| out.flush()).context("cannot write the output")?;
    }
    conclude(trace, &totals, args.input.run.strict)
}
