//! `csdecode profile` and `csdecode merge`.

pub mod merge;
mod output;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::output::OutputArgs;
use super::filters::FilterArgs;
use super::input::{RunArgs, shown};
use super::lists::{Skipped, expand_lists};
use super::outcome::{Usage, announce, note};
use super::search::SearchArgs;
use crate::analysis::profile::{
    AddressOrigin, BinaryId, BinaryUsage, Profile, ProfileFormat, ProfileSet, build_profiles,
};
use crate::diagnostics::{self, Conclusion};
use crate::input::Recording;
use crate::session::{Session, for_each_recording};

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

    #[command(flatten)]
    filters: FilterArgs,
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

    let mut sum = ProfileSum::default();
    if let [only] = &inputs[..] {
        sum.add(args.count(args.run.open(only)?, search, format, args.run.jobs())?, args.run.strict)?;
    } else {
        let mut skipped = Skipped::new(args.run.strict);
        let count = |path: &Path, jobs| args.count(args.run.capture.open(path)?, search, format, jobs);
        for_each_recording(&inputs, args.run.jobs(), count, |path, counted| {
            if counted.as_ref().is_ok_and(|counted| counted.conclusion.has_losses()) {
                note(format_args!("in {}:", shown(path)));
            }
            let added = counted.and_then(|counted| sum.add(counted, args.run.strict));
            skipped.unless_ok(added.with_context(|| shown(path).to_string())).map(drop)
        })?;
        skipped.conclude()?;
    }

    let unmatched = sum.unmatched_filters.unwrap_or_default();
    if sum.profiles.iter().len() == 0 && !unmatched.is_empty() {
        bail!("the profile is empty: nothing matched {}", unmatched.join(", "));
    } else if sum.profiles.iter().len() == 0 {
        bail!("the profile is empty: {}", diagnostics::profile::why_empty(&sum.usage));
    }
    args.output.write(&sum.profiles, |binary| sum.usage.instructions(binary))?;
    diagnostics::profile::warnings(&sum.usage).for_each(note);
    Ok(())
}

/// What came of one recording.
#[derive(Default)]
struct CountedRecording {
    profiles: Vec<Profile>,
    usage: BinaryUsage,
    conclusion: Conclusion,
    unmatched_filters: Vec<&'static str>,
}

#[derive(Default)]
struct ProfileSum {
    profiles: ProfileSet,
    usage: BinaryUsage,
    /// Those that nothing matched in any recording, once there has been one.
    unmatched_filters: Option<Vec<&'static str>>,
}

impl ProfileSum {
    /// Reports the recording's losses. Adds nothing if they make it fail.
    fn add(&mut self, counted: CountedRecording, strict: bool) -> Result<()> {
        announce(counted.conclusion, strict)?;
        self.usage.add(counted.usage);
        let unmatched = self.unmatched_filters.get_or_insert_with(|| counted.unmatched_filters.clone());
        unmatched.retain(|option| counted.unmatched_filters.contains(option));
        Ok(counted.profiles.into_iter().try_for_each(|profile| self.profiles.add(BinaryId::of(&profile), profile))?)
    }
}

impl Args {
    fn format(&self) -> Result<ProfileFormat, Usage> {
        match (self.format, self.legacy_addresses) {
            (Consumer::Autofdo, false) => Ok(ProfileFormat::Autofdo(AddressOrigin::File)),
            (Consumer::Autofdo, true) => Ok(ProfileFormat::Autofdo(AddressOrigin::FirstLoad)),
            (Consumer::Llvm, false) => Ok(ProfileFormat::Llvm),
            (Consumer::Bolt, false) => Ok(ProfileFormat::Bolt),
            (_, true) => Err(Usage("--legacy-addresses is only for --format autofdo".into())),
        }
    }

    fn count(
        &self,
        recording: Recording,
        search: &SearchArgs,
        format: ProfileFormat,
        jobs: NonZeroUsize,
    ) -> Result<CountedRecording> {
        if let Some(conclusion) = Conclusion::of_missing_trace(&recording) {
            return Ok(CountedRecording { conclusion, ..CountedRecording::default() });
        }
        let input = self.run.decode_input(recording, search, false);
        // Recordings that are counted side by side would fight over the progress bar.
        let session = if jobs == self.run.jobs() { self.run.session_of(input) } else { Session::new(input) };
        let session = self.filters.apply_to(session)?.without_sample_times();
        let (binaries, outcome) =
            if self.output.like_simpleperf { session.count_edges_like_simpleperf() } else { session.count_edges() };
        let (profiles, usage) = build_profiles(&binaries, format, |name| self.output.chooses(name));
        let conclusion = Conclusion::of_decode(&outcome);
        Ok(CountedRecording { profiles, usage, conclusion, unmatched_filters: outcome.unmatched_filters })
    }
}
