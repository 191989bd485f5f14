//! `csdecode merge`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use walkdir::{DirEntry, WalkDir};

use super::output::OutputArgs;
use crate::analysis::profile::{BinaryId, Profile, ProfileSet};
use crate::base::Escaped;
use crate::cli::input::shown;
use crate::cli::lists::{Skipped, expand_lists, read_text};
use crate::cli::overwrite::protect;
use crate::output::profile::read_profiles;

/// Add up profiles that `csdecode profile` or simpleperf wrote earlier
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode merge shards/ -o profiles/")]
pub struct Args {
    /// A profile, a folder of them at any depth, - for standard input, or @LIST for a file with a path on each line
    #[arg(value_name = "PROFILE", required_unless_present = "input")]
    profiles: Vec<PathBuf>,

    /// The same as PROFILE
    #[arg(short, long, value_name = "PROFILE")]
    input: Vec<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,

    /// Exit with status 1 if an input cannot be read, rather than skip it
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let files = args.files()?;
    let (mut sums, mut skipped) = (ProfileSet::default(), Skipped::new(args.strict || files.len() == 1));
    for (path, listed) in files {
        let named = || shown(&path).to_string();
        let profiles =
            listed.map_err(anyhow::Error::from).and_then(|()| Ok(read_profiles(read_text(&path)?.as_bytes())?));
        // A running total may be replaced by a sum that holds all of it.
        if profiles.is_err() || args.output.leaves_binaries_out() {
            protect(&path);
        }
        for mut profile in skipped.unless_ok(profiles.with_context(named))?.into_iter().flatten() {
            let binary = identify(&mut profile, &path);
            if profile.name.as_deref().is_none_or(|name| args.output.chooses(name)) {
                // Which of two formats is the wrong one is not for the order of the inputs to decide.
                sums.add(binary, profile).with_context(named)?;
            }
        }
    }
    skipped.conclude()?;
    sums.adopt_unnamed()?;
    let Some(format) = sums.format() else {
        bail!("the profile is empty: the inputs have no counts, or --binary matches none of their binaries");
    };
    args.output.check(format)?;
    args.output.write(&sums, |_| 0)
}

/// Which binary a profile is of, by its own comments or else by the name of its file.
fn identify(profile: &mut Profile, path: &Path) -> Option<BinaryId> {
    BinaryId::of(profile).or_else(|| {
        let (binary, stem) = BinaryId::in_file_name(path.file_name()?.to_str()?, profile.format)?;
        profile.name = Some(Escaped(stem.as_bytes()).to_string());
        Some(binary)
    })
}

impl Args {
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
