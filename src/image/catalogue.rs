//! Makes sure that each file is looked for once, and opened once.

use std::hash::Hash;
use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::file::MappingFiles;
use super::kernel::Kernel;
use super::search::{OpenedFile, Search, SearchOutcome};
use super::{Image, Missing, RecordedHints, SearchOptions};
use crate::base::{BuildId, Mapping, MappingKind, Pid};

/// Computes each key's value once, without holding up other keys meanwhile.
struct OnceMap<K, V>(Mutex<FxHashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> OnceMap<K, V> {
    fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell = Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        cell.get_or_init(compute).clone()
    }
}

type Wanted = (Arc<[u8]>, Option<BuildId>, Discriminant<MappingKind>);

/// The files that have been looked for so far, shared by all the mappings of a recording.
pub struct Catalogue {
    pub search: Arc<Search>,
    pub hints: RecordedHints,
    files: OnceMap<Wanted, MappingFiles>,
    images: OnceMap<PathBuf, Arc<Image>>,
    kernels: OnceMap<Option<(Wanted, u64)>, Arc<Kernel>>,
    /// By the address of the shared mapping, since two processes can make equal ones.
    owners: OnceLock<FxHashMap<usize, Pid>>,
}

fn wanted(mapping: &Mapping) -> Wanted {
    (Arc::clone(&mapping.path), mapping.build_id, discriminant(&mapping.kind))
}

impl Catalogue {
    pub fn new(options: SearchOptions, hints: RecordedHints) -> Self {
        Self {
            search: Arc::new(Search::new(options)),
            hints,
            files: OnceMap::default(),
            images: OnceMap::default(),
            kernels: OnceMap::default(),
            owners: OnceLock::new(),
        }
    }

    pub fn find(&self, mapping: &Mapping) -> MappingFiles {
        self.files.get(wanted(mapping), || match self.search.code(mapping) {
            SearchOutcome::Found(file) => MappingFiles::of(Ok(self.image(file, mapping))),
            SearchOutcome::Foreign(file, fault) => {
                let is_right = self.hints.any_architecture || mapping.build_id.is_some();
                MappingFiles { code: Err(fault), described_by: is_right.then(|| self.image(file, mapping)) }
            }
            SearchOutcome::Missing(fault) => MappingFiles::of(Err(fault)),
        })
    }

    pub fn owner(&self, mapping: &Arc<Mapping>) -> Option<Pid> {
        let identity = |mapping: &Arc<Mapping>| Arc::as_ptr(mapping).addr();
        let index = || self.hints.owners.iter().map(|(mapping, pid)| (identity(mapping), *pid)).collect();
        self.owners.get_or_init(index).get(&identity(mapping)).copied()
    }

    fn image(&self, file: OpenedFile, mapping: &Mapping) -> Arc<Image> {
        let identity = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        self.images.get(identity, || self.unshared_image(file, &mapping.path))
    }

    pub fn unshared_image(&self, file: OpenedFile, recorded_path: &Arc<[u8]>) -> Arc<Image> {
        Arc::new(Image::new(file, Arc::clone(recorded_path), Arc::clone(&self.search)))
    }

    /// The kernel that `mapping` maps, or with `None` what is known of a kernel that has no mapping.
    pub fn kernel(&self, mapping: Option<&Mapping>) -> Arc<Kernel> {
        let key = mapping.map(|mapping| (wanted(mapping), mapping.file_offset));
        self.kernels.get(key, || {
            let vmlinux = mapping.map_or(MappingFiles::of(Err(Missing::NotFound)), |mapping| self.find(mapping));
            Arc::new(Kernel::new(vmlinux, mapping, &self.search, &self.hints))
        })
    }
}
