//! `csdecode merge`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::branch_lists::{self, keep_chosen};
use super::choice::{BinaryChoice, ChoiceArgs};
use super::format::{Consumer, FormatArgs, OutputFormat};
use super::output::OutputArgs;
use super::restore::restore_addresses;
use super::shards::{Shard, ShardFile, find_shards};
use crate::analysis::profile::{BinaryId, BranchLists, Profile, ProfileFormat, ProfileKind, ProfileSum, Verdict};
use crate::base::Escaped;
use crate::cli::input::shown;
use crate::cli::lists::Skipped;
use crate::cli::overwrite::protect;
use crate::cli::search::SearchArgs;

/// Add up profiles and branch lists that `csdecode profile` or simpleperf wrote earlier
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  csdecode merge shards/ -o profiles/\n  \
                        csdecode merge shards/ --format clang --binary-file myapp -o myapp.prof")]
pub struct Args {
    /// A profile, a folder of them at any depth, - for standard input, or @LIST for a file with a path on each line
    #[arg(value_name = "PROFILE", required_unless_present = "input")]
    profiles: Vec<PathBuf>,

    /// The same as PROFILE
    #[arg(short, long, value_name = "PROFILE")]
    input: Vec<PathBuf>,

    /// Which tool will read the sum; any format but the inputs' own needs the binaries [default: the inputs' own]
    #[arg(long)]
    format: Option<Consumer>,

    #[command(flatten)]
    format_options: FormatArgs,

    #[command(flatten)]
    choice: ChoiceArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Exit with status 1 if an input cannot be read, rather than skip it
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    args.format_options.check(args.format)?;
    let asked = args.format.map(|consumer| args.format_options.format(consumer));
    asked.map(|format| args.output.check(format)).transpose()?;
    args.output.require_folder()?;
    let choice = args.choice.open(search)?;
    let (mut sum, lists) = args.add_up(&choice, asked)?;

    let found = sum.profiles.format();
    let own = found.map(|format| OutputFormat::Counts(ProfileKind::ByAddress(format)));
    let format = asked.or(own).unwrap_or_else(|| args.format_options.format(Consumer::BranchList));
    match (format, found) {
        (_, None) if lists.is_empty() && sum.usage.is_empty() => {
            bail!("the profile is empty: the inputs have no counts")
        }
        (_, None) if lists.is_empty() => return Err(choice.nothing_chosen(&sum.usage)),
        (OutputFormat::Counts(ProfileKind::ByLine(_)), _) => restore_addresses(&mut sum, &choice, args.strict)?,
        (_, Some(found)) if own != Some(format) => {
            bail!("the inputs are {found} profiles, from which only that format, clang's and GCC's can be made")
        }
        _ => {}
    }
    args.output.check(format)?;
    match format {
        OutputFormat::BranchLists(form) => args.output.write_lists(&lists, form),
        OutputFormat::Counts(kind) => {
            sum.add(branch_lists::count(&lists, kind, &choice, args.output.like_simpleperf, args.strict)?)?;
            if sum.is_empty() {
                bail!("the profile is empty: none of the binaries was found");
            }
            args.output.write_counts(sum, kind, &choice)
        }
    }
}

/// Which binary a profile is of, by its own comments or else by the name of its file.
fn identify(profile: &mut Profile, path: &Path) -> Option<BinaryId> {
    let file_name = path.file_name().and_then(|name| name.to_str());
    // A binary in which no branch led anywhere has only the records that BOLT's two formats share.
    if profile.format == ProfileFormat::Bolt
        && path.extension().is_some_and(|end| end == ProfileFormat::BoltTrace.extension())
    {
        profile.format = ProfileFormat::BoltTrace;
    }
    BinaryId::of(profile).or_else(|| {
        let (binary, stem) = BinaryId::in_file_name(file_name?, profile.format.extension())?;
        profile.name = Some(Escaped(stem.as_bytes()).to_string());
        Some(binary)
    })
}

impl Args {
    /// The sums of the chosen binaries' profiles and of their branch lists.
    fn add_up(&self, choice: &BinaryChoice, asked: Option<OutputFormat>) -> Result<(ProfileSum, BranchLists)> {
        let files = find_shards(&[&self.profiles[..], &self.input].concat(), &self.output.output)?;
        let mut skipped = Skipped::new(self.strict || files.len() == 1);
        let (mut sum, mut all_lists, mut list_files) = (ProfileSum::default(), BranchLists::default(), Vec::new());
        for ShardFile { path, listing } in files {
            let named = || shown(&path).to_string();
            let shard = listing.map_err(anyhow::Error::from).and_then(|()| Shard::read(&path, self.strict));
            // A running total may be replaced by a sum that holds all of it, which one by line does not.
            let is_by_line = matches!(asked, Some(OutputFormat::Counts(ProfileKind::ByLine(_))));
            if shard.is_err() || choice.leaves_binaries_out() || is_by_line {
                protect(&path);
            }
            match skipped.unless_ok(shard.with_context(named))? {
                Some(Shard::Profiles(profiles)) => {
                    // Which of two formats is the wrong one is not for the order of the inputs to decide.
                    profiles
                        .into_iter()
                        .try_for_each(|profile| add_profile(&mut sum, profile, &path, choice))
                        .with_context(named)?;
                }
                Some(Shard::Lists(mut lists)) => {
                    keep_chosen(&mut lists, choice, &mut sum.usage);
                    all_lists.add_all(lists);
                    list_files.push(path);
                }
                None => {}
            }
        }
        skipped.conclude()?;
        sum.profiles.adopt_unnamed()?;
        if matches!(asked, Some(OutputFormat::Counts(_))) || !sum.is_empty() {
            list_files.iter().for_each(|path| protect(path));
        }
        Ok((sum, all_lists))
    }
}

/// A profile that names no binary is taken to be of the chosen one.
fn add_profile(sum: &mut ProfileSum, mut profile: Profile, path: &Path, choice: &BinaryChoice) -> Result<()> {
    let binary = identify(&mut profile, path);
    match binary.as_ref().zip(profile.name.as_deref()) {
        Some((id, name)) if !choice.chooses(name, id.build_id()) => {
            sum.usage.count(id.clone(), name.into(), 0, Verdict::NotChosen);
        }
        _ => sum.profiles.add(binary, profile)?,
    }
    Ok(())
}
