//! Keeps a command from writing over what it reads.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use anyhow::{Result, bail};

use super::input::shown;
use super::outcome::Usage;
use crate::platform;

/// The name of standard input and of standard output.
pub const STANDARD_STREAM: &str = "-";

/// Fails if `output` is `input`, or a file in that folder, under any name.
pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<()> {
    let Some(written) = describe(output, platform::raw_stdout).filter(Metadata::is_file) else { return Ok(()) };
    let in_folder = fs::read_dir(input).into_iter().flatten().flatten().map(|entry| entry.path());
    let parts = in_folder.filter(|path| path.file_stem().is_some_and(|stem| stem == "data"));
    let mut read = describe(input, platform::raw_stdin).into_iter().chain(parts.flat_map(fs::metadata));
    if read.any(|read| platform::is_same_file(&read, &written)) {
        bail!(Usage(format!("the output would overwrite the input {}; name another file with -o", shown(input))));
    }
    Ok(())
}

/// What to say when a write to `output` fails.
pub fn cannot_write(output: &Path) -> String {
    if output == Path::new(STANDARD_STREAM) {
        "cannot write the output".into()
    } else {
        format!("cannot write {}", shown(output))
    }
}

fn describe(path: &Path, stream: fn() -> io::Result<File>) -> Option<Metadata> {
    if path == Path::new(STANDARD_STREAM) { stream().ok()?.metadata().ok() } else { path.metadata().ok() }
}
