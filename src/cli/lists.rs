//! Many inputs: lists of their paths, and going on after a bad one.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::input::shown;
use super::outcome::{Usage, note};
use super::overwrite::protect;
use crate::base::text_file;
use crate::output::STANDARD_STREAM;
use crate::platform;

/// Several times the profile of the largest programs.
const LARGEST_TEXT: u64 = 1 << 30;
const FIRST_READ: u64 = 1 << 16;

/// Reads a list or a profile; `-` is standard input.
pub fn read_text(path: &Path) -> Result<String> {
    let file = if path == Path::new(STANDARD_STREAM) { platform::raw_stdin() } else { File::open(path) }?;
    let mut text = Vec::new();
    (&file).take(FIRST_READ).read_to_end(&mut text)?;
    ensure!(!text.starts_with(b"PERFILE2"), "it is a recording, which only `csdecode profile -i` takes");
    ensure!(!text_file::decode(&text).contains('\0'), "it is not text");
    file.take(LARGEST_TEXT).read_to_end(&mut text)?;
    ensure!(text.len() as u64 <= LARGEST_TEXT, "it is larger than 1 GiB");
    Ok(text_file::decode(&text).into_owned())
}

/// The lines of a list that are not blank, trimmed.
pub fn read_list(path: &Path) -> Result<Vec<String>> {
    protect(path);
    let text = read_text(path)?;
    Ok(text_file::lines(text.as_bytes()).map(|line| String::from_utf8_lossy(line).into_owned()).collect())
}

/// Replaces each `@LIST` with the paths on the lines of that file.
pub fn expand_lists(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for argument in arguments {
        let Some(list) = argument.as_os_str().as_encoded_bytes().strip_prefix(b"@") else {
            paths.push(argument.clone());
            continue;
        };
        let lines = read_list(&platform::recorded_path(list)).with_context(|| shown(argument).to_string())?;
        paths.extend(lines.into_iter().map(PathBuf::from));
    }
    ensure!(!paths.is_empty(), "no inputs: the list is empty");
    Ok(paths)
}

/// Counts the inputs that could not be used.
pub struct Skipped {
    strict: bool,
    inputs: usize,
    bad: usize,
}

impl Skipped {
    pub fn new(strict: bool) -> Self {
        Self { strict, inputs: 0, bad: 0 }
    }

    /// Takes what came of one input. A failure is only reported, unless the run is strict or the command line is to blame.
    pub fn unless_ok<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        self.inputs += 1;
        match outcome {
            Err(error) if !self.strict && !error.is::<Usage>() => {
                note(format_args!("skipped {error:#}"));
                self.bad += 1;
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub fn conclude(self) -> Result<()> {
        if self.bad == self.inputs {
            bail!("none of the {} inputs could be used", self.inputs);
        } else if self.bad > 0 {
            note(format_args!("{} of {} inputs were skipped; --strict makes that an error", self.bad, self.inputs));
        }
        Ok(())
    }
}
