//! `csdecode inject`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::choices::{asks_for_choices, print_choices};
use super::input::SessionArgs;
use super::itrace::{self, Itrace};
use super::outcome::{Usage, conclude, note, require_trace};
use super::overwrite::refuse_to_overwrite;
use super::search::SearchArgs;
use crate::output::inject::{InjectOptions, Injection};
use crate::output::{Destination, STANDARD_STREAM};
use crate::perf_data::FileForm;

/// Write a perf.data that has samples in place of the trace, as `perf inject` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode inject -i etm.data -o samples.data --itrace=i500009il --strip")]
pub struct Args {
    /// The file to write, or - for standard output in perf's pipe format
    #[arg(short, long, value_name = "FILE", default_value = STANDARD_STREAM)]
    output: PathBuf,

    /// Which samples to make; ? lists the letters, and none means ib
    #[arg(long, value_name = "OPTS", required = true, num_args = 0..=1, default_missing_value = "ib")]
    itrace: Vec<String>,

    /// Of the recording's own records, keep only those of threads and mappings
    #[arg(long)]
    strip: bool,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if asks_for_choices(&args.itrace) {
        return print_choices(itrace::OPTIONS);
    }
    let itrace = Itrace::of(args.itrace.iter().map(String::as_str))?;
    let to_stdout = args.output == Path::new(STANDARD_STREAM);
    if to_stdout && io::stdout().is_terminal() {
        bail!(Usage("a perf.data is not written to a terminal; name a file with -o".into()));
    }
    refuse_to_overwrite(args.session.path(), &args.output)?;
    let recording = args.session.input.open()?;
    require_trace(&recording)?;
    let SessionArgs { input, filters } = &args.session;
    let trace = input.run.decode_input(recording, search, itrace.trusts_timestamps);
    let Itrace { sampling, call_chain, skip, .. } = itrace;
    let options = InjectOptions { sampling, call_chain, skip, time: itrace.sample_time(&trace), strip: args.strip };
    let session = filters.apply_to(itrace.apply_to(input.run.session_of(trace)))?;

    let mut out = Destination::create(&args.output)?;
    let injection = Injection::new(&session, options).context(
        "an Arm snapshot or a raw capture has no threads or files to name in a perf.data; use `csdecode script`",
    )?;
    let form = if out.can_seek() { FileForm::File } else { FileForm::Pipe };
    let (samples, outcome) = injection.write(form, &mut out)?;
    conclude(&outcome, args.session.strict())?;
    if samples == 0 && (sampling.period.is_some() || sampling.branches.is_some()) {
        let instructions = outcome.totals.instructions;
        let proviso = if session.filter().is_open() { "" } else { ", or none that pass the filters" };
        note(format_args!("--itrace made no samples of the {instructions} instructions decoded{proviso}"));
    }
    Ok(out.finish()?)
}
