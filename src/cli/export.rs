//! `csdecode export`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::call_choice::CallChoiceArgs;
use super::command_line::ONE_RECORDING;
use super::coverage;
use super::input::SessionArgs;
use super::outcome::{Usage, conclude};
use super::overwrite::refuse_to_overwrite;
use super::search::SearchArgs;
use crate::output::export::{Flames, PerfettoWriter};
use crate::output::{Destination, STANDARD_STREAM};

/// Write the calls as a timeline or as a flame graph, or the coverage of the source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode export -i perf.data --format flamegraph -o flames.svg")]
pub struct Args {
    /// What to write
    #[arg(long)]
    format: ExportFormat,

    /// Where to write it, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = STANDARD_STREAM)]
    output: PathBuf,

    /// Give inlined functions frames of their own
    #[arg(long)]
    inline: bool,

    /// With lcov, more recordings after that of -i, or @LIST for a file with a path on each line; all are summed
    #[arg(value_name = "FILE", requires = "input")]
    pub more_inputs: Vec<PathBuf>,

    #[command(flatten)]
    session: SessionArgs,

    #[command(flatten)]
    choice: CallChoiceArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ExportFormat {
    /// A timeline of each thread's calls, for ui.perfetto.dev
    Perfetto,
    /// An SVG flame graph of the instructions
    Flamegraph,
    /// A line for each call stack, with its instructions
    Folded,
    /// The executions of each source line, function and branch, for genhtml
    Lcov,
}

impl Args {
    pub fn sums_recordings(&self) -> bool {
        self.format == ExportFormat::Lcov
    }
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let is_to_stdout = args.output.as_os_str() == STANDARD_STREAM;
    if let Some(option) = args.choice.first_given().filter(|_| args.format != ExportFormat::Perfetto) {
        bail!(Usage(format!("{option} is only for --format perfetto")));
    }
    if args.format == ExportFormat::Perfetto && is_to_stdout && io::stdout().is_terminal() {
        bail!(Usage("a Perfetto trace is binary and is not written to a terminal; name a file with -o".into()));
    }
    if args.sums_recordings() {
        return coverage::export(&args.session, &args.more_inputs, &args.output, search);
    } else if !args.more_inputs.is_empty() {
        bail!(Usage(ONE_RECORDING.into()));
    }
    refuse_to_overwrite(args.session.path(), &args.output)?;
    if args.format == ExportFormat::Perfetto { write_timeline(args, search) } else { write_flames(args, search) }
}

fn write_flames(args: &Args, search: &SearchArgs) -> Result<()> {
    let session = args.session.open(search)?;
    let mut out = Destination::create(&args.output)?;
    let mut flames = Flames::new(session.program(), args.inline);
    let outcome = session.replay(&mut flames.tree);
    if args.format == ExportFormat::Folded { flames.write_folded(&mut out) } else { flames.write_svg(&mut out) }?;
    out.flush()?;
    conclude(&outcome, args.session.strict())?;
    Ok(out.finish()?)
}

fn write_timeline(args: &Args, search: &SearchArgs) -> Result<()> {
    let run = args.choice.open(&args.session, search, args.inline)?;
    let mut out = Destination::create(&args.output)?;
    run.follow(
        PerfettoWriter::new(run.axis),
        &mut out,
        |writer, _, out| writer.write(out),
        |writer, _, out| writer.finish(&run.session, out).and_then(|()| out.flush()),
    )?;
    Ok(out.finish()?)
}
