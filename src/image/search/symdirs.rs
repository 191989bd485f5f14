//! An index of the files under the folders given with `--symdir`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::open::{archive_and_member, is_packed_module, open};
use crate::base::BuildId;

pub struct SymdirIndex {
    /// Folder by folder as they were given, and sorted within each, so that every run chooses alike.
    files: Vec<PathBuf>,
    by_name: FxHashMap<OsString, Vec<usize>>,
    by_build_id: OnceLock<FxHashMap<BuildId, Vec<usize>>>,
}

impl SymdirIndex {
    pub fn new(roots: &[PathBuf]) -> Self {
        let mut files = Vec::new();
        let mut visited = FxHashSet::default();
        let mut pending: Vec<PathBuf> = roots.iter().rev().cloned().collect();
        while let Some(path) = pending.pop() {
            if path.is_file() {
                files.push(path);
            } else if path.canonicalize().is_ok_and(|real| visited.insert(real)) {
                let entries = path.read_dir().into_iter().flatten().map_while(Result::ok);
                // A link to a folder may lead anywhere, such as from a copied root to this machine's.
                let inside = entries
                    .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink() || entry.path().is_file()));
                let mut paths: Vec<_> = inside.map(|entry| entry.path()).collect();
                paths.sort_by(|a, b| b.cmp(a));
                pending.extend(paths);
            }
        }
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
