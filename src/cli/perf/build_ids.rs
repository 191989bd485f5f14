//! `csdecode buildid-list`.

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::base::Escaped;
use crate::cli::input::InputArgs;
use crate::cli::outcome::{conclude, conclude_input, note, require_trace};
use crate::cli::search::SearchArgs;
use crate::input::{RecordedBinary, listed_binaries};
use crate::output::Destination;

/// List the build IDs in a recording, as `perf buildid-list` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode buildid-list -i perf.data")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Only the binaries that the trace is seen to run or to enter; needs the binaries
    #[arg(short = 'H', long)]
    with_hits: bool,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let recording = args.input.open()?;
    let mut binaries = listed_binaries(&recording);
    if binaries.is_empty() {
        note("the recording has no build IDs");
    }
    if !args.with_hits {
        print(&binaries)?;
        return conclude_input(&recording, args.input.run.strict);
    }
    require_trace(&recording)?;
    let session = args.input.run.session(recording, search);
    let (_, outcome) = session.code_stats();
    let hit: FxHashSet<_> = session.program().consulted_images().filter_map(|image| image.mapping().build_id).collect();
    binaries.retain(|binary| hit.contains(&binary.id));
    print(&binaries)?;
    conclude(&outcome, args.input.run.strict)
}

fn print(binaries: &[RecordedBinary]) -> Result<()> {
    let lines = binaries.iter().map(|binary| format!("{:40} {}\n", binary.id.to_string(), Escaped(&binary.path)));
    Ok(Destination::print(lines.collect::<String>())?)
}
