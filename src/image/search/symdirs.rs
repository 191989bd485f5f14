//! An index of the files under the folders given with `--symdir`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use walkdir::{DirEntry, WalkDir};

use super::open::{archive_and_member, is_packed_module, open};
use crate::base::BuildId;

/// An index that is built when it is first needed. Its clones share it, so they must be for the same folders.
#[derive(Clone, Debug, Default)]
pub struct SharedSymdirIndex(Arc<OnceLock<SymdirIndex>>);

impl SharedSymdirIndex {
    pub(super) fn of(&self, roots: &[PathBuf]) -> &SymdirIndex {
        self.0.get_or_init(|| SymdirIndex::new(roots))
    }
}

/// Finds the files under the `--symdir` folders by name or by build ID.
#[derive(Debug)]
pub struct SymdirIndex {
    /// Folder by folder as they were given, and sorted within each, so that every run chooses alike.
    files: Vec<PathBuf>,
    by_name: FxHashMap<OsString, Vec<usize>>,
    by_build_id: OnceLock<FxHashMap<BuildId, Vec<usize>>>,
}

impl SymdirIndex {
    pub fn new(roots: &[PathBuf]) -> Self {
        // Links to folders are not followed, since one may lead anywhere, such as from a copied root to this machine's.
        let entries = roots.iter().flat_map(|root| WalkDir::new(root).sort_by_file_name()).filter_map(Result::ok);
        let files: Vec<PathBuf> = entries.map(DirEntry::into_path).filter(|path| path.is_file()).collect();
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (index, path) in files.iter().enumerate() {
            by_name.entry(path.file_name().unwrap_or_default().to_owned()).or_default().push(index);
        }
        Self { files, by_name, by_build_id: OnceLock::new() }
    }

    /// Compressed modules are left out: a distribution has thousands, and their names will find them.
    pub fn with_build_id(&self, id: BuildId) -> Vec<PathBuf> {
        let index = self.by_build_id.get_or_init(|| {
            let mut index = FxHashMap::<_, Vec<_>>::default();
            for (place, path) in self.files.iter().enumerate().filter(|(_, path)| !is_packed_module(path)) {
                if let Some(id) = open(path).ok().and_then(|file| file.build_id()) {
                    index.entry(id).or_default().push(place);
                }
            }
            index
        });
        self.paths(index.get(&id))
    }

    /// The files with the same name as `path`, those that share most of its folders first. For a
    /// member of an archive, that member of archives with the same name too.
    pub fn named_like(&self, path: &Path) -> Vec<PathBuf> {
        let mut found = self.same_name(path);
        if let Some((archive, member)) = archive_and_member(path) {
            let archives = self.same_name(archive);
            found.extend(archives.iter().map(|archive| PathBuf::from(format!("{}!/{member}", archive.display()))));
        }
        found
    }

    fn same_name(&self, path: &Path) -> Vec<PathBuf> {
        let mut found = self.paths(path.file_name().and_then(|name| self.by_name.get(name)));
        found.sort_by_key(|other| {
            std::cmp::Reverse(other.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count())
        });
        found
    }

    fn paths(&self, places: Option<&Vec<usize>>) -> Vec<PathBuf> {
        places.into_iter().flatten().map(|&place| self.files[place].clone()).collect()
    }
}
