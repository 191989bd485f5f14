//! `csdecode merge`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use super::branch_lists::{self, ReadLists, keep_chosen};
use super::choice::{BinaryChoice, ChoiceArgs};
use super::format::{Consumer, FormatArgs, OutputFormat};
use super::output::OutputArgs;
use crate::analysis::profile::{
    BinaryId, BranchLists, CountedBinary, ListedBinary, ListedKind, Profile, ProfileFormat, ProfileKind, ProfileSum,
    Verdict,
};
use crate::base::{Escaped, KERNEL_NAME};
use crate::cli::input::shown;
use crate::cli::lists::{Skipped, expand_lists, read_text};
use crate::cli::outcome::note;
use crate::cli::overwrite::protect;
use crate::cli::search::SearchArgs;
use crate::diagnostics::profile::first_few;
use crate::image::{Image, Images, RecordedHints};
use crate::input;
use crate::output::profile::read_profiles;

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

/// What one input holds.
enum Shard {
    Profiles(Vec<Profile>),
    Lists(BranchLists),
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

/// Turns each profile back into counts by ELF address, with the binary that it is of.
fn restore_addresses(sum: &mut ProfileSum, choice: &BinaryChoice, strict: bool) -> Result<()> {
    let images = Images::new(choice.search.options(), RecordedHints::default());
    let mut failures = Vec::new();
    for (id, profile) in std::mem::take(&mut sum.profiles).into_profiles() {
        match restore(id.as_ref(), &profile, &images, choice) {
            Ok(binary) => sum.add_binary(BinaryId::new(binary.code.build_id(), &binary.name), binary),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let fatal = (!failures.is_empty() && (strict || sum.is_empty())).then(|| failures.remove(0));
    first_few(&failures).for_each(|reason| note(format_args!("no profile: {reason}")));
    fatal.map_or(Ok(()), |reason| Err(anyhow!(reason)))
}

fn restore(id: Option<&BinaryId>, profile: &Profile, images: &Images, choice: &BinaryChoice) -> Result<CountedBinary> {
    let build_id = id.and_then(BinaryId::build_id);
    let find = |name: &str| -> Result<Arc<Image>> {
        let is_kernel = name.starts_with(KERNEL_NAME) || name == "vmlinux";
        let kind = if is_kernel { ListedKind::Kernel { start: None } } else { ListedKind::User };
        let loaded_image = images.place(&Arc::new(ListedBinary::new(name.into(), build_id, kind).mapping()));
        let advice = "name the file with --binary-file, or its folder with --symdir";
        loaded_image.image().cloned().map_err(|missing| anyhow!("{name}: {missing}; {advice}"))
    };
    let image = match (&choice.file, &profile.name) {
        (Some(file), None) => Arc::clone(file),
        (Some(file), Some(_)) if file.has_code() => Arc::clone(file),
        // A separate debug file does not have the layout that offsets in the file count by.
        (_, Some(name)) => find(name)?,
        (None, None) => bail!("the profiles do not say which binary they are of; name it with --binary-file"),
    };
    let path = shown(image.path()).to_string();
    let binary = CountedBinary::of_profile(profile.name.clone().unwrap_or_else(|| path.clone()), &image, profile);
    ensure!(
        build_id.is_some() || binary.fits_its_code(),
        "the profiles have no build ID, and their branches do not fit the code of {path}, so they are of another binary"
    );
    Ok(binary)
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

/// The branch lists in a file, if it is a recording that has them.
fn recorded_lists(path: &Path) -> Result<Option<ReadLists>> {
    let mut magic = [0; 8];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
    if is_read && magic == *b"PERFILE2" { ReadLists::of_recording(&input::open(path)?) } else { Ok(None) }
}

impl Args {
    fn read(&self, path: &Path) -> Result<Shard> {
        match ReadLists::of_file(path).transpose().or_else(|| recorded_lists(path).transpose()) {
            Some(lists) => Ok(Shard::Lists(lists?.accept(path, self.strict)?)),
            None => Ok(Shard::Profiles(read_profiles(read_text(path)?.as_bytes())?)),
        }
    }

    /// The sums of the chosen binaries' profiles and of their branch lists.
    fn add_up(&self, choice: &BinaryChoice, asked: Option<OutputFormat>) -> Result<(ProfileSum, BranchLists)> {
        let files = self.files()?;
        let mut skipped = Skipped::new(self.strict || files.len() == 1);
        let (mut sum, mut all_lists, mut list_files) = (ProfileSum::default(), BranchLists::default(), Vec::new());
        for (path, listed) in files {
            let named = || shown(&path).to_string();
            let shard = listed.map_err(anyhow::Error::from).and_then(|()| self.read(&path));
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

    /// Every file to read, and every folder that cannot be listed.
    fn files(&self) -> Result<Vec<(PathBuf, io::Result<()>)>> {
        let mut files = Vec::new();
        for path in expand_lists(&[&self.profiles[..], &self.input].concat())? {
            if path.is_dir() { self.walk(path, &mut files) } else { files.push((path, Ok(()))) }
        }
        if files.is_empty() {
            bail!("no inputs: the folders hold no files");
        }
        Ok(files)
    }

    /// Passes over hidden files, which include half-written ones, and over the output of an earlier
    /// merge, which would count twice. Links to folders are not followed.
    fn walk(&self, folder: PathBuf, files: &mut Vec<(PathBuf, io::Result<()>)>) {
        let is_output = |path: &Path| {
            (path.is_file() || path.is_dir())
                && (self.output.output.is_file() || self.output.output.is_dir())
                && same_file::is_same_file(path, &self.output.output).unwrap_or(false)
        };
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_output(entry.path())
        };
        for entry in WalkDir::new(&folder).sort_by_file_name().into_iter().filter_entry(is_wanted) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() || entry.depth() == 0 => {}
                Ok(entry) if entry.path().is_file() => files.push((entry.into_path(), Ok(()))),
                Ok(entry) => files.push((entry.into_path(), Err(io::Error::other("it is not an ordinary file")))),
                Err(error) => files.push((error.path().unwrap_or(&folder).to_owned(), Err(error.into()))),
            }
        }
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
