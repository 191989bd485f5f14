//! `csdecode info`.

use anyhow::Result;

use super::input::InputArgs;
use super::outcome::announce;
use super::search::SearchArgs;
use crate::diagnostics::Conclusion;
use crate::diagnostics::info::Info;
use crate::output::Destination;

/// Say what is in a recording, which binaries it needs, what is lost, and what to do about it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode info -i perf.data --symfs sysroot")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let session = args.input.run.session(args.input.open()?, search);
    let (stats, outcome) = session.code_stats();
    let info = Info::new(&stats, &outcome);
    Destination::print(if args.json { serde_json::to_string_pretty(&info)? + "\n" } else { info.to_string() })?;
    announce(Conclusion::of_description(&outcome), args.input.run.strict)
}
