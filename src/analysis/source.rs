//! Where in the source an address is, and what the source says there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::base::Escaped;
use crate::code::Location;
use crate::image::{Image, SourceFrame, SourceLine};

/// A larger file is not taken for source.
const LARGEST_FILE: u64 = 64 << 20;
/// Past this many bytes of source, the files are read afresh.
const MOST_BYTES: usize = 128 << 20;

/// How source is found and named.
#[derive(Debug, Default)]
pub struct Sources {
    pub full_paths: bool,
    /// Whether a call chain has frames for inlined functions.
    pub inlines: bool,
    /// Folders to look in for a file that is not where the compiler saw it.
    pub folders: Vec<PathBuf>,
    pub files: Mutex<SourceFiles>,
}

/// The source files that have been read.
#[derive(Debug, Default)]
pub struct SourceFiles {
    lines: FxHashMap<PathBuf, Vec<Arc<str>>>,
    bytes: usize,
    missing: BTreeSet<PathBuf>,
}

/// A function that is active at an address.
pub struct ActiveFunction {
    /// The name of an inlined function. `None` for the one that has the symbol.
    pub inlined: Option<String>,
    pub line: Option<SourceLine>,
}

impl<'p> Location<'p> {
    fn in_image(self) -> Option<(&'p Image, u64)> {
        let loaded_image = self.loaded_image?;
        Some((loaded_image.image().ok()?, loaded_image.elf_address(self.address)?))
    }

    pub fn source_line(self) -> Option<SourceLine> {
        self.loaded_image?.source_line(self.address)
    }
}

impl Sources {
    /// `file:line`.
    pub fn name(&self, SourceLine { path, line }: &SourceLine) -> String {
        let path = path.strip_prefix(".").unwrap_or(path);
        let shown = path.file_name().filter(|_| !self.full_paths).unwrap_or(path.as_os_str());
        format!("{}:{line}", Escaped(shown.as_encoded_bytes()))
    }

    /// Gives `file:line`, or `binary[address]` if the line is unknown.
    pub fn line_or_address(&self, location: Location<'_>, line: Option<&SourceLine>) -> Option<String> {
        let loaded_image = location.loaded_image?;
        Some(line.map(|line| self.name(line)).unwrap_or_else(|| {
            let address =
                loaded_image.elf_address(location.address).unwrap_or(loaded_image.dso_offset(location.address));
            format!("{}[{address:x}]", loaded_image.name().rsplit('/').next().unwrap_or_default())
        }))
    }

    /// The frames of a call chain that one address stands for, innermost first.
    pub fn frames(&self, location: Location<'_>, with_lines: bool) -> Vec<ActiveFunction> {
        let in_image = location.in_image().filter(|_| self.inlines);
        let found = in_image.map(|(image, address)| image.source_frames(address)).unwrap_or_default();
        let frame =
            |frame: SourceFrame| ActiveFunction { inlined: frame.function.or(Some("??".into())), line: frame.line };
        let mut frames: Vec<ActiveFunction> = found.into_iter().map(frame).collect();
        match frames.last_mut() {
            Some(outermost) => outermost.inlined = None,
            None => frames
                .push(ActiveFunction { inlined: None, line: with_lines.then(|| location.source_line()).flatten() }),
        }
        frames
    }

    /// The text of a line, escaped but for its tabs.
    pub fn text(&self, SourceLine { path, line }: &SourceLine) -> Option<Arc<str>> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        if !files.lines.contains_key(path) {
            if files.bytes > MOST_BYTES {
                files.lines.clear();
                files.bytes = 0;
            }
            let contents = self.places(path).find_map(|place| read(&place));
            if contents.is_none() {
                files.missing.insert(path.clone());
            }
            let lines: Vec<Arc<str>> = contents.iter().flat_map(|contents| escaped_lines(contents)).collect();
            files.bytes += lines.iter().map(|line| line.len() + 32).sum::<usize>();
            files.lines.insert(path.clone(), lines);
        }
        files.lines[path].get((*line as usize).checked_sub(1)?).cloned()
    }

    /// The files whose text was wanted and not found.
    pub fn missing(&self) -> Vec<PathBuf> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).missing.iter().cloned().collect()
    }

    /// In each folder the longest suffix of the path comes first. The path itself is the last resort.
    fn places(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let suffixes =
            (usize::from(path.has_root())..path.iter().count()).map(|skip| path.iter().skip(skip).collect::<PathBuf>());
        suffixes.flat_map(|suffix| self.folders.iter().map(move |folder| folder.join(&suffix))).chain([path.to_owned()])
    }
}

/// The path comes from a binary, so it may name a device, a pipe or a kernel file that never ends.
fn read(path: &Path) -> Option<Vec<u8>> {
    let size = fs::metadata(path).ok().filter(|facts| facts.is_file() && facts.len() <= LARGEST_FILE)?.len();
    let mut contents = Vec::new();
    File::open(path).ok()?.take(size).read_to_end(&mut contents).ok()?;
    Some(contents)
}

fn escaped_lines(contents: &[u8]) -> impl Iterator<Item = Arc<str>> {
    contents.split_inclusive(|&byte| byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let parts = line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\t');
        parts.map(|part| Escaped(part).to_string()).collect::<Vec<_>>().join("\t").into()
    })
}
