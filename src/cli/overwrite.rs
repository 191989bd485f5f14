//! Checks where a command will write: not over what it reads, and not into a folder that is missing.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use same_file::Handle;

use super::input::shown;
use super::outcome::Usage;
use crate::output::STANDARD_STREAM;
use crate::platform;

/// Fails if `output` is `input`, or a file in that folder, under any name.
pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<()> {
    let Some(written) = regular_file(output, Handle::stdout) else { return Ok(()) };
    let in_folder = fs::read_dir(input).into_iter().flatten().flatten().map(|entry| entry.path());
    let parts = in_folder.filter(|path| path.file_stem().is_some_and(|stem| stem == "data"));
    let mut read = parts.chain([input.to_owned()]).filter_map(|path| regular_file(&path, Handle::stdin));
    if read.any(|read| read == written) {
        bail!(Usage(format!("the output would overwrite the input {}; name another file with -o", shown(input))));
    }
    Ok(())
}

/// Fails if the folder that would hold `output` is missing, so that no long run ends in that error.
pub fn require_folder_of(output: &Path) -> Result<()> {
    if let Some(folder) = output.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        folder.metadata().with_context(|| format!("cannot write {}", shown(output)))?;
    }
    Ok(())
}

/// Keeps any output from replacing a file. Those that are mapped are protected already.
pub fn protect(path: &Path) {
    if let Ok(file) = path.metadata() {
        platform::note_input(&file);
    }
}

/// Nothing else is opened, since opening a named pipe waits for its other end.
fn regular_file(path: &Path, stream: fn() -> io::Result<Handle>) -> Option<Handle> {
    if path == Path::new(STANDARD_STREAM) {
        stream().ok().filter(|handle| handle.as_file().metadata().is_ok_and(|file| file.is_file()))
    } else {
        path.is_file().then(|| Handle::from_path(path).ok())?
    }
}
