//! `csdecode profile` and `csdecode merge`.

mod count;
mod heat;
mod lists;
pub mod merge;
mod output;

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::count::Counted;
use self::heat::BinaryUsage;
use self::lists::{Skipped, expand_lists};
use self::output::OutputArgs;
use super::input::{RunArgs, open_recording, shown};
use super::outcome::{Usage, conclude, note, require_trace};
use super::search::SearchArgs;
use crate::diagnostics::findings;
use crate::input::Recording;
use crate::output::profile::{BinaryId, Format, Origin, ProfileSet};
use crate::workers::{Pending, Workers};

/// A recording smaller than this is over before it can keep all cores busy.
const SMALL_INPUT: u64 = 8 << 20;

/// Count every range and taken branch, as a profile for a compiler or BOLT
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode profile -i perf.data --format llvm --binary /myapp$ -o myapp.llvm")]
pub struct Args {
    /// A recording, - for standard input, or @LIST for a file with a path on each line; several are summed
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", num_args = 1..)]
    input: Vec<PathBuf>,

    /// Which tool will read the profile
    #[arg(long)]
    format: Consumer,

    /// With autofdo, count addresses from the first PT_LOAD, for AutoFDO before 0.20.1
    #[arg(long)]
    legacy_addresses: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    run: RunArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Consumer {
    /// create_gcov or create_llvm_prof, with --profiler=text
    Autofdo,
    /// llvm-profgen --unsymbolized-profile
    Llvm,
    /// perf2bolt --pa
    Bolt,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let format = args.format()?;
    args.output.check(format)?;
    let inputs = expand_lists(&args.input)?;
    inputs.iter().try_for_each(|input| args.output.refuse_to_overwrite(input))?;

    let mut total = Total::default();
    let count = |recording: Recording, jobs| {
        args.count(args.run.trace(recording, search, false).without_sample_times(), format, jobs)
    };
    if let [only] = &inputs[..] {
        let recording = open_recording(only)?;
        require_trace(&recording)?;
        total.add(count(recording, args.run.jobs()), args.run.strict)?;
    } else {
        args.sum_many(&inputs, &count, &mut total)?;
    }

    if total.profiles.iter().len() == 0 {
        bail!("the profile is empty: {}", total.heat.why_empty());
    }
    args.output.write(&total.profiles, |binary| total.heat.instructions(binary))?;
    total.heat.warnings().for_each(note);
    Ok(())
}

#[derive(Default)]
struct Total {
    profiles: ProfileSet,
    heat: BinaryUsage,
}

impl Total {
    /// Reports the recording's losses. Adds nothing if they make it fail.
    fn add(&mut self, Counted { trace, totals, profiles, heat }: Counted, strict: bool) -> Result<()> {
        conclude(&trace, &totals, strict)?;
        self.heat.add(heat);
        Ok(profiles.into_iter().try_for_each(|profile| self.profiles.add(BinaryId::of(&profile), profile))?)
    }
}

impl Args {
    fn format(&self) -> Result<Format, Usage> {
        match (self.format, self.legacy_addresses) {
            (Consumer::Autofdo, false) => Ok(Format::Autofdo(Origin::File)),
            (Consumer::Autofdo, true) => Ok(Format::Autofdo(Origin::FirstLoad)),
            (Consumer::Llvm, false) => Ok(Format::Llvm),
            (Consumer::Bolt, false) => Ok(Format::Bolt),
            (_, true) => Err(Usage("--legacy-addresses is only for --format autofdo".into())),
        }
    }

    /// Small recordings are counted side by side, and a large one on all cores. All are reported in order.
    fn sum_many(
        &self,
        inputs: &[PathBuf],
        count: &(impl Fn(Recording, NonZeroUsize) -> Counted + Sync),
        total: &mut Total,
    ) -> Result<()> {
        let read = |path: &Path, jobs| Ok(count(crate::input::open(path)?, jobs));
        let mut skipped = Skipped::new(self.run.strict);
        Workers::scoped(self.run.jobs(), |workers| {
            let start = |path| {
                if Path::metadata(path).is_ok_and(|file| file.is_file() && file.len() < SMALL_INPUT) {
                    workers.start(move |_| read(path, NonZeroUsize::MIN))
                } else {
                    Pending::Deferred(Box::new(move |_| read(path, self.run.jobs())))
                }
            };
            let (mut waiting, mut under_way) = (inputs.iter(), VecDeque::<(&Path, Pending<Result<Counted>>)>::new());
            loop {
                let room = workers.backlog() - under_way.len();
                under_way.extend(waiting.by_ref().take(room).map(|path| (&**path, start(path))));
                let Some((path, counted)) = under_way.pop_front() else { return anyhow::Ok(()) };
                let added = counted.wait().and_then(|counted| self.add_one_of_many(path, counted, total));
                skipped.unless_ok(added.with_context(|| shown(path).to_string()))?;
            }
        })?;
        skipped.conclude()
    }

    fn add_one_of_many(&self, path: &Path, counted: Counted, total: &mut Total) -> Result<()> {
        let Counted { trace, totals, .. } = &counted;
        require_trace(&trace.recording)?;
        if !findings(trace, totals).is_empty() {
            note(format_args!("in {}:", shown(path)));
        }
        total.add(counted, self.run.strict)
    }
}
