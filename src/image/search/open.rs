//! Opens files whose paths come from a recording, and so may name anything.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf, is_separator};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::unpack;
use crate::base::{BuildId, SharedBytes, text_file};
use crate::image::Missing;
use crate::image::elf::Elf;
use crate::platform;

/// The most that is read of a symbol list that cannot be mapped, such as `/proc/kallsyms`.
const LONGEST_STREAM: u64 = 1 << 28;

/// A file up to this size is read, which costs less than a mapping of it.
const LARGEST_COPIED: u64 = 4096;

/// Linux allows a process 65,530 mappings by default. Past half of that, files are read instead.
const MOST_MAPPED_FILES: usize = 1 << 15;
static MAPPED_FILES: AtomicUsize = AtomicUsize::new(0);

/// A file that was opened, whether or not it is the one wanted.
#[derive(Clone, Debug)]
pub struct OpenedFile {
    pub path: PathBuf,
    pub bytes: SharedBytes,
    pub elf: Option<Arc<Elf>>,
}

impl OpenedFile {
    pub fn new(path: PathBuf, bytes: SharedBytes) -> Self {
        Self { path, elf: Elf::parse(&bytes).map(Arc::new), bytes }
    }

    pub fn build_id(&self) -> Option<BuildId> {
        self.elf.as_ref()?.build_id
    }
}

/// Opens a regular file, or `ARCHIVE!/MEMBER`.
pub fn open(path: &Path) -> Result<OpenedFile, Missing> {
    let bytes = match (map_regular_file(path), archive_and_member(path)) {
        (Err(Missing::NotFound), Some((archive, member))) => stored_member(&map_regular_file(archive)?, &member, path)?,
        (whole, _) => whole?,
    };
    let bytes =
        if is_packed_module(path) { unpack(&bytes).map_err(|error| Missing::unreadable(path, error))? } else { bytes };
    Ok(OpenedFile::new(path.to_owned(), bytes))
}

/// The parts of `ARCHIVE!/MEMBER`. A member's name has slashes, whatever the host has made of them.
pub fn archive_and_member(path: &Path) -> Option<(&Path, String)> {
    let text = path.to_str()?;
    let (at, _) = text.match_indices('!').find(|&(at, _)| text[at + 1..].starts_with(is_separator))?;
    Some((Path::new(&text[..at]), text[at + 2..].replace(is_separator, "/")))
}

/// The endings of the names of compressed kernel modules.
pub const PACKED_MODULES: [&str; 3] = [".ko.xz", ".ko.zst", ".ko.gz"];

pub fn is_packed_module(path: &Path) -> bool {
    PACKED_MODULES.iter().any(|ending| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
}

/// Reads a file that the user named, which may be a pipe or have no size.
pub fn read_text(path: &Path) -> io::Result<SharedBytes> {
    let saved = map_regular_file(path).or_else(|_| {
        let mut text = Vec::new();
        File::open(path)?.take(LONGEST_STREAM).read_to_end(&mut text)?;
        io::Result::Ok(SharedBytes::new(text))
    })?;
    Ok(match text_file::decode(&saved) {
        Cow::Borrowed(text) if text.len() == saved.len() => saved,
        text => SharedBytes::new(text.into_owned().into_bytes()),
    })
}

fn map_regular_file(path: &Path) -> Result<SharedBytes, Missing> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Missing::NotFound,
        _ => Missing::unreadable(path, error),
    };
    // Opening a FIFO waits for a writer, and opening a device can act on it.
    let metadata = path.metadata().map_err(failed)?;
    if !metadata.is_file() {
        return Err(Missing::unreadable(path, "it is not a regular file"));
    }
    if metadata.len() == 0 {
        return Err(Missing::unreadable(path, "it is empty"));
    }
    if metadata.len() <= LARGEST_COPIED || MAPPED_FILES.load(Ordering::Relaxed) >= MOST_MAPPED_FILES {
        platform::note_input(&metadata);
        return std::fs::read(path).map(SharedBytes::new).map_err(failed);
    }
    let bytes = File::open(path).and_then(|file| platform::map_file(&file)).map_err(failed)?;
    MAPPED_FILES.fetch_add(1, Ordering::Relaxed);
    Ok(SharedBytes::new(CountedMapping(bytes)))
}

/// A mapped file that counts towards [`MOST_MAPPED_FILES`].
struct CountedMapping(SharedBytes);

impl AsRef<[u8]> for CountedMapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for CountedMapping {
    fn drop(&mut self) {
        MAPPED_FILES.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A file that an archive holds without compression.
pub struct StoredMember {
    pub name: String,
    /// Where its bytes start in the archive.
    pub offset: u64,
    pub bytes: SharedBytes,
}

/// The uncompressed members of a zip file, in the order of their offsets.
pub fn stored_members(archive: &SharedBytes) -> Vec<StoredMember> {
    let Ok(mut zip) = zip::ZipArchive::new(Cursor::new(&archive[..])) else { return Vec::new() };
    let stored = (0..zip.len()).filter_map(|index| {
        let member = zip.by_index_raw(index).ok().filter(|it| it.compression() == zip::CompressionMethod::Stored)?;
        let offset = member.data_start()?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        Some(StoredMember { name, offset, bytes: archive.at_most(offset, member.compressed_size())? })
    });
    let mut members: Vec<_> = stored.collect();
    members.sort_by_key(|member| member.offset);
    members
}

/// Android maps libraries straight out of an APK, which works only for uncompressed members.
fn stored_member(archive: &SharedBytes, name: &str, path: &Path) -> Result<SharedBytes, Missing> {
    let failed = |error| Missing::unreadable(path, error);
    let mut zip = zip::ZipArchive::new(Cursor::new(&archive[..])).map_err(failed)?;
    let index = zip.index_for_name(name).ok_or(Missing::NotFound)?;
    let member = zip.by_index_raw(index).map_err(failed)?;
    if member.compression() != zip::CompressionMethod::Stored {
        return Err(Missing::unreadable(path, "it is compressed in the archive"));
    }
    (member.data_start().and_then(|start| archive.at_most(start, member.compressed_size())))
        .ok_or_else(|| Missing::unreadable(path, "the archive is cut short"))
}
