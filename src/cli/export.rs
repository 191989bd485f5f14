//! `csdecode export`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::destination::{STANDARD_STREAM, refuse_to_overwrite};
use super::input::{InputArgs, SearchArgs, open_recording};
use super::outcome::{Usage, conclude, require_trace};
use super::replay::replay;
use crate::decode::Trace;
use crate::output::export::{Clock, Flames, Timeline};
use crate::output::write_whole;
use crate::platform;
use crate::queue::Tally;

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

    let mut tally = None;
    let mut write = |file: &mut File| args.export(&trace, &mut tally, &mut BufWriter::new(file));
    let written = if is_to_stdout {
        platform::raw_stdout().and_then(|mut out| write(&mut out)).context("cannot write the output")
    } else {
        write_whole(&args.output, write).map_err(Into::into)
    };
    match tally {
        Some(tally) if written.is_ok() || tally.instructions == 0 => conclude(&trace, &tally, args.input.run.strict),
        _ => written,
    }
}

impl Args {
    /// Fails if nothing was decoded, so that no file is left. `tally` then tells why.
    fn export(&self, trace: &Trace, tally: &mut Option<Tally>, out: &mut impl Write) -> io::Result<()> {
        let jobs = self.input.run.jobs();
        let mut instructions = |decoded: Tally| match tally.insert(decoded).instructions {
            0 => Err(io::Error::other("no instruction could be decoded")),
            instructions => Ok(instructions),
        };
        if self.format == Format::Perfetto {
            let clock = self.clock.unwrap_or(if trace.has_kernel_time() { Clock::Time } else { Clock::Instructions });
            let mut timeline = Timeline::new(&trace.program, clock);
            instructions(replay(trace, jobs, &mut timeline, |timeline| timeline.write_some(out))?)?;
            timeline.finish(out)?;
        } else {
            let mut flames = Flames::new(&trace.program);
            let instructions = instructions(replay(trace, jobs, &mut flames.tree, |_| Ok(()))?)?;
            if self.format == Format::Folded {
                flames.write_folded(out)?
            } else {
                flames.write_svg(instructions, out)?
            }
        }
        out.flush()
    }
}
