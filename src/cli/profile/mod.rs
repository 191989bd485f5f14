//! `csdecode profile` and `csdecode merge`.

mod branch_lists;
mod choice;
mod exclusions;
mod format;
pub mod merge;
mod output;
mod restore;
mod shards;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::branch_lists::{ReadLists, keep_chosen};
use self::choice::{BinaryChoice, ChoiceArgs};
use self::exclusions::ExclusionArgs;
use self::format::{Consumer, FormatArgs, OutputFormat};
use self::output::OutputArgs;
use super::filters::FilterArgs;
use super::input::{RunArgs, shown};
use super::lists::{Skipped, expand_lists};
use super::outcome::{announce, note};
use super::search::SearchArgs;
use crate::analysis::profile::{BranchLists, ProfileSum};
use crate::diagnostics::Conclusion;
use crate::input::Recording;
use crate::session::{ProcessTest, for_each_recording};

/// Count every range and taken branch, as a profile for a compiler or BOLT
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode profile -i perf.data --format clang --binary-file myapp -o myapp.prof")]
pub struct Args {
    /// A recording or simpleperf's branch lists, - for standard input, or @LIST for a file with a path on each line; several are summed
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", num_args = 1.., display_order = 0)]
    input: Vec<PathBuf>,

    /// Which tool will read the profile
    #[arg(long)]
    format: Consumer,

    #[command(flatten)]
    format_options: FormatArgs,

    #[command(flatten)]
    choice: ChoiceArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    exclusions: ExclusionArgs,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    args.format_options.check(Some(args.format))?;
    let format = args.format_options.format(args.format);
    args.output.check(format)?;
    args.output.require_folder()?;
    let inputs = expand_lists(&args.input)?;
    inputs.iter().try_for_each(|input| args.output.refuse_to_overwrite(input))?;
    let choice = args.choice.open(search)?;

    let mut total = Total::default();
    if let [only] = &inputs[..] {
        let input = args.open(only).with_context(|| shown(only).to_string())?;
        total.add(args.count(input, format, &choice, args.run.jobs())?, only, args, &choice)?;
    } else {
        let mut skipped = Skipped::new(args.run.strict);
        let count = |path: &Path, jobs| args.count(args.open(path)?, format, &choice, jobs);
        for_each_recording(&inputs, args.run.jobs(), count, |path, counted| {
            if counted.as_ref().is_ok_and(|counted| counted.conclusion.has_losses()) {
                note(format_args!("in {}:", shown(path)));
            }
            let added = counted.and_then(|counted| total.add(counted, path, args, &choice));
            skipped.unless_ok(added.with_context(|| shown(path).to_string())).map(drop)
        })?;
        skipped.conclude()?;
    }

    let Total { mut sum, lists, unmatched_filters, has_read_lists } = total;
    if has_read_lists && !args.exclusions.is_empty() {
        note("branch lists do not say which process ran them, so nothing was excluded from them");
    }
    if let OutputFormat::Counts(kind) = format {
        sum.add(branch_lists::count(&lists, kind, &choice, args.output.like_simpleperf, args.run.strict)?)?;
    }
    match (format, unmatched_filters.unwrap_or_default()) {
        (OutputFormat::Counts(kind), _) if !sum.is_empty() => args.output.write_counts(sum, kind, &choice),
        (OutputFormat::BranchLists(form), _) if !lists.is_empty() => args.output.write_lists(&lists, form),
        (_, unmatched) if !unmatched.is_empty() => {
            bail!("the profile is empty: nothing matched {}", unmatched.join(", "))
        }
        _ if sum.usage.is_empty() && !args.exclusions.is_empty() && !has_read_lists => {
            bail!("the profile is empty: every process whose code was found is excluded")
        }
        (OutputFormat::BranchLists(_), _) if sum.usage.is_empty() => {
            bail!("the profile is empty: branch lists hold only Arm code from ELF files, and none of that ran")
        }
        _ => Err(choice.nothing_chosen(&sum.usage)),
    }
}

/// One input, opened.
enum ProfileInput {
    Trace(Box<Recording>),
    Lists(ReadLists),
}

/// What came of one input.
#[derive(Default)]
struct CountedInput {
    sum: ProfileSum,
    /// The branch lists that were made of its trace.
    made_lists: BranchLists,
    read_lists: Option<ReadLists>,
    conclusion: Conclusion,
    unmatched_filters: Vec<&'static str>,
}

/// What has come of all inputs so far.
#[derive(Default)]
struct Total {
    sum: ProfileSum,
    lists: BranchLists,
    has_read_lists: bool,
    /// Those that nothing matched in any recording, once there has been one.
    unmatched_filters: Option<Vec<&'static str>>,
}

impl Total {
    /// Reports the input's losses. Adds nothing if they make it fail.
    fn add(&mut self, counted: CountedInput, path: &Path, args: &Args, choice: &BinaryChoice) -> Result<()> {
        announce(counted.conclusion, args.run.strict)?;
        let mut lists = counted.made_lists;
        if let Some(read) = counted.read_lists {
            lists = read.accept(path, args.run.strict)?;
            self.has_read_lists = true;
        }
        keep_chosen(&mut lists, choice, &mut self.sum.usage);
        self.lists.add_all(lists);
        let unmatched = self.unmatched_filters.get_or_insert_with(|| counted.unmatched_filters.clone());
        unmatched.retain(|option| counted.unmatched_filters.contains(option));
        Ok(self.sum.add(counted.sum)?)
    }
}

impl Args {
    fn open(&self, path: &Path) -> Result<ProfileInput> {
        let lists = match ReadLists::of_file(path)? {
            Some(lists) => lists,
            None => {
                let recording = self.run.capture.open(path)?;
                let Some(lists) = ReadLists::of_recording(&recording)? else {
                    return Ok(ProfileInput::Trace(recording.into()));
                };
                lists
            }
        };
        ensure!(
            self.filters.time.is_none() && self.filters.filter(|| None)?.is_open(),
            "it holds branch lists rather than trace, and the filters cannot be applied to those"
        );
        Ok(ProfileInput::Lists(lists))
    }

    fn count(
        &self,
        input: ProfileInput,
        format: OutputFormat,
        choice: &BinaryChoice,
        jobs: NonZeroUsize,
    ) -> Result<CountedInput> {
        let mut counted = CountedInput::default();
        let recording = match input {
            ProfileInput::Lists(lists) => return Ok(CountedInput { read_lists: Some(lists), ..counted }),
            ProfileInput::Trace(recording) => *recording,
        };
        if let Some(conclusion) = Conclusion::of_missing_trace(&recording) {
            return Ok(CountedInput { conclusion, ..counted });
        }
        let is_excluded = self.exclusions.test(&recording);
        let excludes = (!self.exclusions.is_empty()).then_some::<ProcessTest<'_>>(&is_excluded);
        let input = self.run.decode_input(recording, &choice.search, false);
        let session = self.filters.apply_to(self.run.session_among_many(input, jobs))?.without_sample_times();
        let outcome = match format {
            OutputFormat::Counts(kind) => {
                let (binaries, outcome) = if self.output.like_simpleperf {
                    session.count_edges_like_simpleperf(excludes)
                } else {
                    session.count_edges_with(kind.origin_detail(), excludes)
                };
                counted.sum = ProfileSum::of_counts(&binaries, kind, |name, id| choice.chooses(name, id))?;
                outcome
            }
            OutputFormat::BranchLists(_) => {
                ensure!(
                    !session.filter().tests_locations(),
                    "branch lists are of whole binaries; choose those with --binary, not with --dsos or --symbols"
                );
                let (lists, outcome) = session.collect_branch_lists(excludes);
                counted.made_lists = lists;
                outcome
            }
        };
        let conclusion = Conclusion::of_decode(&outcome);
        Ok(CountedInput { conclusion, unmatched_filters: outcome.unmatched_filters, ..counted })
    }
}
