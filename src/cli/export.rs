//! `csdecode export`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::destination::{STANDARD_STREAM, cannot_write, refuse_to_overwrite};
use super::input::{InputArgs, open_recording};
use super::outcome::{Usage, conclude, require_trace};
use super::replay::replay;
use super::search::SearchArgs;
use crate::decode::DecodeInput;
use crate::output::AtomicFile;
use crate::output::export::{Clock, Flames, Timeline};
use crate::platform;
use crate::queue::DecodeTotals;

/// Write the calls as a timeline or as a flame graph
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode export -i perf.data --format flamegraph -o flames.svg")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// What to write
    #[arg(long)]
    format: Format,

    /// Where to write it, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = STANDARD_STREAM)]
    output: PathBuf,

    /// What a timeline measures [default: time, if the trace has kernel time]
    #[arg(long)]
    clock: Option<Clock>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A timeline of each thread's calls, for ui.perfetto.dev
    Perfetto,
    /// An SVG flame graph of the instructions
    Flamegraph,
    /// A line for each call stack, with its instructions
    Folded,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let is_to_stdout = args.output.as_os_str() == STANDARD_STREAM;
    if args.format != Format::Perfetto && args.clock.is_some() {
        bail!(Usage("--clock is only for --format perfetto".into()));
    }
    if args.format == Format::Perfetto && is_to_stdout && io::stdout().is_terminal() {
        bail!(Usage("a Perfetto trace is binary and is not written to a terminal; name a file with -o".into()));
    }
    refuse_to_overwrite(&args.input.input, &args.output)?;
    let recording = open_recording(&args.input.input)?;
    require_trace(&recording)?;
    let trace = args.input.run.trace(recording, search, false);
    if args.clock == Some(Clock::Time) && !trace.has_kernel_time() {
        bail!("the trace has no timestamps in kernel time; use --clock instructions");
    }

    if is_to_stdout {
        return args.export(&trace, &mut platform::raw_stdout().context("standard output")?);
    }
    let mut output = AtomicFile::create(&args.output)?;
    args.export(&trace, output.file())?;
    Ok(output.finish()?)
}

impl Args {
    fn export(&self, trace: &DecodeInput, file: &mut File) -> Result<()> {
        let totals = self.write(trace, &mut BufWriter::new(file)).with_context(|| cannot_write(&self.output))?;
        conclude(trace, &totals, self.input.run.strict)
    }

    fn write(&self, trace: &DecodeInput, out: &mut impl Write) -> io::Result<DecodeTotals> {
        let jobs = self.input.run.jobs();
        let totals;
        if self.format == Format::Perfetto {
            let clock = self.clock.unwrap_or(if trace.has_kernel_time() { Clock::Time } else { Clock::Instructions });
            let mut timeline = Timeline::new(&trace.program, clock);
            totals = replay(trace, jobs, &mut timeline, |timeline| timeline.write_some(out))?;
            if totals.instructions > 0 {
                timeline.finish(out)?;
            }
        } else {
            let mut flames = Flames::new(&trace.program);
            totals = replay(trace, jobs, &mut flames.tree, |_| Ok(()))?;
            if self.format == Format::Folded {
                flames.write_folded(out)?;
            } else if totals.instructions > 0 {
                flames.write_svg(totals.instructions, out)?;
            }
        }
        out.flush().map(|()| totals)
    }
}
