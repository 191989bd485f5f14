//! `csdecode export`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::PossibleValue;

use super::input::SessionArgs;
use super::outcome::{Usage, conclude};
use super::overwrite::refuse_to_overwrite;
use super::search::SearchArgs;
use crate::analysis::timeline::{TimeAxis, Timeline};
use crate::output::export::{Flames, PerfettoWriter};
use crate::output::{Destination, STANDARD_STREAM};
use crate::session::{Outcome, Session};

/// Write the calls as a timeline or as a flame graph
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode export -i perf.data --format flamegraph -o flames.svg")]
pub struct Args {
    /// What to write
    #[arg(long)]
    format: ExportFormat,

    /// Where to write it, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = STANDARD_STREAM)]
    output: PathBuf,

    /// What a timeline measures [default: time, if the trace has kernel time]
    #[arg(long)]
    clock: Option<TimeAxis>,

    /// Give inlined functions frames of their own
    #[arg(long)]
    inline: bool,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ExportFormat {
    /// A timeline of each thread's calls, for ui.perfetto.dev
    Perfetto,
    /// An SVG flame graph of the instructions
    Flamegraph,
    /// A line for each call stack, with its instructions
    Folded,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let is_to_stdout = args.output.as_os_str() == STANDARD_STREAM;
    if args.format != ExportFormat::Perfetto && args.clock.is_some() {
        bail!(Usage("--clock is only for --format perfetto".into()));
    }
    if args.format == ExportFormat::Perfetto && is_to_stdout && io::stdout().is_terminal() {
        bail!(Usage("a Perfetto trace is binary and is not written to a terminal; name a file with -o".into()));
    }
    refuse_to_overwrite(args.session.path(), &args.output)?;
    let session = args.session.open(search)?;
    if args.clock == Some(TimeAxis::Time) && !session.has_kernel_time() {
        bail!("the trace has no timestamps in kernel time; use --clock instructions");
    }

    let mut out = Destination::create(&args.output)?;
    let outcome = match args.format {
        ExportFormat::Perfetto => write_timeline(&session, args.clock, &mut out)?,
        ExportFormat::Flamegraph | ExportFormat::Folded => {
            let mut flames = Flames::new(session.program(), args.inline);
            let outcome = session.replay(&mut flames.tree);
            if args.format == ExportFormat::Folded {
                flames.write_folded(&mut out)
            } else {
                flames.write_svg(&mut out)
            }?;
            outcome
        }
    };
    out.flush()?;
    conclude(&outcome, args.session.strict())?;
    Ok(out.finish()?)
}

fn write_timeline<'s>(session: &'s Session, axis: Option<TimeAxis>, out: &mut Destination) -> io::Result<Outcome<'s>> {
    let best = if session.has_kernel_time() { TimeAxis::Time } else { TimeAxis::Instructions };
    let mut timeline = Timeline::new(session.program(), axis.unwrap_or(best));
    let mut writer = PerfettoWriter::default();
    let outcome = session.replay_in_steps(&mut timeline, |timeline| writer.write(timeline, out))?;
    timeline.finish();
    writer.write(&mut timeline, out)?;
    Ok(outcome)
}

impl clap::ValueEnum for TimeAxis {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Time, Self::Instructions]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Time => PossibleValue::new("time").help("Kernel time, from the trace's timestamps"),
            Self::Instructions => {
                PossibleValue::new("instructions").help("The thread's own instructions, shown as a nanosecond each")
            }
        })
    }
}
