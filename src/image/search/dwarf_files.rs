//! Finds the files that a binary's DWARF refers to: split units, their package, and what `dwz` took out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian, Reader};

use super::{OpenedFile, Search, open};
use crate::base::{BuildId, until_nul};
use crate::image::elf::Elf;
use crate::platform;

/// Knows where the other files of one binary's DWARF may be.
pub struct DwarfFiles {
    search: Arc<Search>,
    binary: OpenedFile,
    recorded_path: Arc<[u8]>,
}

/// How DWARF names the file that it shares with other binaries.
struct SupplementLink {
    path: PathBuf,
    /// That file's build ID, or the checksum that DWARF 5 has in its place.
    id: Option<BuildId>,
}

impl SupplementLink {
    /// Reads `.gnu_debugaltlink`, or else DWARF 5's `.debug_sup`.
    fn of(file: &Elf) -> Option<Self> {
        if let Some(link) = file.section(".gnu_debugaltlink").and_then(|section| file.plain_data(section)) {
            let path = until_nul(&link);
            return Some(Self { path: platform::recorded_path(path), id: BuildId::new(link.get(path.len() + 1..)?) });
        }
        const VERSION_AND_FLAG: usize = 3;
        let link = file.plain_data(file.section(".debug_sup")?)?;
        let mut fields = EndianSlice::new(link.get(VERSION_AND_FLAG..)?, LittleEndian);
        let path = platform::recorded_path(fields.read_null_terminated_slice().ok()?.slice());
        let checksum_len = usize::try_from(fields.read_uleb128().ok()?).ok()?;
        Some(Self { path, id: fields.slice().get(..checksum_len).and_then(BuildId::new) })
    }
}

fn opened(path: PathBuf) -> Option<Arc<Elf>> {
    open(&path).ok()?.elf
}

impl DwarfFiles {
    pub fn new(search: Arc<Search>, binary: OpenedFile, recorded_path: Arc<[u8]>) -> Self {
        Self { search, binary, recorded_path }
    }

    /// The ID by which `file` names its [supplement](Self::supplement).
    pub fn supplement_id(file: &Elf) -> Option<BuildId> {
        SupplementLink::of(file)?.id
    }

    /// The file that holds the entries and strings that `file` shares with other binaries.
    pub fn supplement(&self, file: &Elf) -> Option<Arc<Elf>> {
        let SupplementLink { path, id } = SupplementLink::of(file).filter(|link| link.path.file_name().is_some())?;
        let mut places = self.search.cached(id, &["debug", "elf"]);
        if let Some(hex) = id.map(|id| id.to_string()) {
            let (first, rest) = hex.split_at_checked(2)?;
            places.push(self.search.rooted(Path::new(&format!("/usr/lib/debug/.build-id/{first}/{rest}.debug"))));
            places.extend(self.search.debuginfod_caches.iter().map(|cache| cache.join(&hex).join("debuginfo")));
        }
        let named = [self.search.rooted(&path), path.clone()].into_iter().filter(|_| path.has_root());
        // A relative path starts from the folder of the debug file, which is in one of the usual places.
        let debug_files = self.search.debug_places(&self.binary, &self.recorded_path, None);
        let relative = (std::iter::once(self.binary.path.clone()).chain(debug_files))
            .filter_map(|debug_file| Some(debug_file.canonicalize().ok()?.parent()?.join(&path)));
        let fits = |other: &Arc<Elf>| {
            let own_id = SupplementLink::of(other).filter(|link| link.path.as_os_str().is_empty()).map(|link| link.id);
            own_id.unwrap_or(other.build_id) == id
        };
        named.chain(places).chain(relative).chain(self.called_like(&path)).filter_map(opened).find(fits)
    }

    /// The `.dwp` file, which is named after the binary.
    pub fn package(&self) -> Option<Arc<Elf>> {
        let mut name = platform::recorded_path(&self.recorded_path).into_os_string();
        name.push(".dwp");
        let mut beside_found = self.binary.path.clone().into_os_string();
        beside_found.push(".dwp");
        let places = std::iter::once(beside_found.into()).chain(self.called_like(Path::new(&name)));
        places.filter_map(opened).find(|file| file.section(".debug_cu_index").is_some())
    }

    /// The files that may be the `.dwo` file which the compiler wrote to `path`, when it ran in `folder`.
    pub fn split_objects(&self, folder: &[u8], path: &[u8]) -> impl Iterator<Item = Arc<Elf>> {
        let path = platform::recorded_path(path);
        let written = platform::recorded_path(folder).join(&path);
        let from_binary = self.binary.path.parent().map(|folder| folder.join(&path));
        let places = [self.search.rooted(&written), written.clone()].into_iter().chain(from_binary);
        places.chain(self.called_like(&written)).filter_map(opened)
    }

    /// The files with the same last name as `path`, wherever a debug file is looked for.
    fn called_like(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<'_> {
        let path = path.to_owned();
        let places = self.search.debug_places(&self.binary, &self.recorded_path, Some(path.clone()));
        places.filter(move |place| place.file_name() == path.file_name())
    }
}
