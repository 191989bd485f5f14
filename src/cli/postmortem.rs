//! `csdecode postmortem`.

use std::path::PathBuf;

use anyhow::Result;

use super::input::SessionArgs;
use super::outcome::{conclude, note_missing_sources};
use super::search::SearchArgs;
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

    /// Show the whole path of each source file
    #[arg(long)]
    full_source_path: bool,

    /// Look for source files in this folder first; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let session = args.session.open(search)?;
    let mut endings = Endings::new(session.recording(), session.program(), args.last.unwrap_or(USUAL_COUNT).into());
    let outcome = session.replay(&mut endings);

    let folders = args.source_dir.clone();
    let sources = &Sources { full_paths: args.full_source_path, inlines: true, folders, ..Sources::default() };
    let writer = PostmortemWriter { session: &session, sources, is_json: args.json, details_all: args.last.is_some() };
    let mut out = Destination::stdout()?;
    writer.write(&endings.finish(), &mut out)?;
    out.finish()?;
    note_missing_sources(sources);
    conclude(&outcome, args.session.strict())
}
