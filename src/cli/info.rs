//! `csdecode info`.

use std::io::Write;

use anyhow::{Context, Result, bail};

use super::input::{InputArgs, open_recording};
use super::outcome::failed_stage;
use super::progress::Progress;
use super::search::SearchArgs;
use crate::diagnostics::findings;
use crate::output::info::{CodeStats, Info};
use crate::platform;
use crate::queue::Order;
use crate::workers::Workers;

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
    let trace = args.input.run.trace(open_recording(&args.input.input)?, search, false);
    let mut census = CodeStats::default();
    let totals = Workers::scoped(args.input.run.jobs(), |workers| {
        let (mut drain, mut progress) = (trace.drain(workers, Order::Arrival), Progress::new(&trace.recording));
        while drain.turn(|turn| census.take(turn)).is_some() {
            progress.update(drain.supply().bytes_done());
        }
        drain.supply().totals().clone()
    });
    let losses = findings(&trace, &totals);
    let failure = || (totals.instructions == 0).then(|| failed_stage(&trace, &totals).to_owned());
    let info = Info::new(&trace, &census, &totals, &losses, trace.recording.why_no_trace().or_else(failure));
    let text = if args.json { serde_json::to_string_pretty(&info)? + "\n" } else { info.to_string() };
    platform::raw_stdout().and_then(|mut out| out.write_all(text.as_bytes())).context("cannot write the output")?;
    if args.input.run.strict && (!losses.is_empty() || trace.recording.has_trace() && totals.instructions == 0) {
        bail!("part of the recording was lost, and --strict was given");
    }
    Ok(())
}
