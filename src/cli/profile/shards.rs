//! Finds and reads the inputs of `merge`. Each is a *shard*: one part of a sum.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::branch_lists::ReadLists;
use crate::analysis::profile::{BranchLists, Profile};
use crate::cli::lists::{expand_lists, read_text};
use crate::input;
use crate::output::profile::read_profiles;

/// What one input holds.
pub enum Shard {
    Profiles(Vec<Profile>),
    Lists(BranchLists),
}

impl Shard {
    pub fn read(path: &Path, strict: bool) -> Result<Self> {
        match ReadLists::of_file(path).transpose().or_else(|| recorded_lists(path).transpose()) {
            Some(lists) => Ok(Self::Lists(lists?.accept(path, strict)?)),
            None => Ok(Self::Profiles(read_profiles(read_text(path)?.as_bytes())?)),
        }
    }
}

/// The branch lists in a file, if it is a recording that has them.
fn recorded_lists(path: &Path) -> Result<Option<ReadLists>> {
    let mut magic = [0; 8];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
    if is_read && magic == *b"PERFILE2" { ReadLists::of_recording(&input::open(path)?) } else { Ok(None) }
}

/// A file to read, or something in a folder that cannot be read.
pub struct ShardFile {
    pub path: PathBuf,
    /// What went wrong when its folder was listed.
    pub listing: io::Result<()>,
}

/// The files that the arguments name, by themselves, in a list or in a folder.
pub fn find_shards(arguments: &[PathBuf], output: &Path) -> Result<Vec<ShardFile>> {
    let mut files = Vec::new();
    for path in expand_lists(arguments)? {
        if path.is_dir() {
            walk(&path, output, &mut files);
        } else {
            files.push(ShardFile { path, listing: Ok(()) });
        }
    }
    ensure!(!files.is_empty(), "no inputs: the folders hold no files");
    Ok(files)
}

/// Passes over hidden files, which include half-written ones, and over the output of an earlier
/// merge, which would count twice. Links to folders are not followed.
fn walk(folder: &Path, output: &Path, files: &mut Vec<ShardFile>) {
    // Comparing opens both, and opening a named pipe waits for its other end.
    let can_open = |path: &Path| path.is_file() || path.is_dir();
    let is_output =
        |path: &Path| can_open(path) && can_open(output) && same_file::is_same_file(path, output).unwrap_or(false);
    let is_wanted = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_output(entry.path())
    };
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let (path, listing) = match entry {
            Ok(entry) if entry.file_type().is_dir() || entry.depth() == 0 => continue,
            Ok(entry) if entry.path().is_file() => (entry.into_path(), Ok(())),
            Ok(entry) => (entry.into_path(), Err(io::Error::other("it is not an ordinary file"))),
            Err(error) => (error.path().unwrap_or(folder).to_owned(), Err(error.into())),
        };
        files.push(ShardFile { path, listing });
    }
}
