//! `csdecode postmortem`.

use anyhow::Result;

use super::input::SessionArgs;
use super::outcome::conclude;
use super::search::SearchArgs;
use super::sources::{SourceArgs, note_missing_sources};
use crate::analysis::endings::Endings;
use crate::analysis::source::Sources;
use crate::output::Destination;
use crate::output::postmortem::PostmortemWriter;

/// With so many of each, the usual crash fits on one screen.
const USUAL_COUNT: u16 = 6;

/// Show how each thread's trace ends: the fault, the stack, and the last calls, lines and instructions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode postmortem -i perf.data --source-dir src")]
pub struct Args {
    /// Show the last N calls, lines and instructions, also of threads without a fault [default: 6]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    last: Option<u16>,

    /// Print a JSON object for each thread, one a line
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let session = args.session.open(search)?;
    let mut endings = Endings::new(session.recording(), session.program(), args.last.unwrap_or(USUAL_COUNT).into());
    let outcome = session.replay(&mut endings);

    let sources = &Sources { inlines: true, ..args.sources.open() };
    let writer = PostmortemWriter { session: &session, sources, is_json: args.json, details_all: args.last.is_some() };
    let mut out = Destination::stdout()?;
    writer.write(&endings.finish(), &mut out)?;
    out.finish()?;
    note_missing_sources(sources);
    conclude(&outcome, args.session.strict())
}
