//! Makes sure that each file is looked for once, and opened once.

use std::hash::Hash;
use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::file::MappingFiles;
use super::kernel::Kernel;
use super::search::{OpenedFile, Search, SearchOutcome, StoredMember, open};
use super::symbols::{self, StoredSymbols, SymbolTable};
use super::{Image, Missing, RecordedHints, SearchOptions};
use crate::base::{Address, BuildId, Mapping, MappingKind, Pid, SharedBytes};
use crate::perf_data::{BpfFunction, files_with_symbols};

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
    jit_maps: OnceMap<PathBuf, Arc<SymbolTable>>,
    /// By the path in the recording.
    stored_symbols: OnceLock<FxHashMap<Vec<u8>, StoredSymbols>>,
    /// Those at one address were there at different times.
    bpf_functions: OnceLock<FxHashMap<Address, Vec<BpfFunction>>>,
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
            jit_maps: OnceMap::default(),
            stored_symbols: OnceLock::new(),
            bpf_functions: OnceLock::new(),
        }
    }

    pub fn find(&self, mapping: &Mapping) -> MappingFiles {
        self.files.get(wanted(mapping), || match self.search.code(mapping, &self.hints) {
            SearchOutcome::Found(file) => MappingFiles::of(Ok(self.image(file, mapping))),
            SearchOutcome::Foreign(file, fault) => {
                let is_right = self.hints.any_architecture || mapping.build_id.is_some();
                MappingFiles { code: Err(fault), described_by: is_right.then(|| self.image(file, mapping)) }
            }
            SearchOutcome::Missing(fault) => MappingFiles::of(Err(fault)),
        })
    }

    /// What [`Self::find`] gave, if it has been asked.
    pub fn found(&self, mapping: &Mapping) -> Option<MappingFiles> {
        self.files.0.lock().unwrap_or_else(PoisonError::into_inner).get(&wanted(mapping))?.get().cloned()
    }

    pub fn owner(&self, mapping: &Arc<Mapping>) -> Option<Pid> {
        let identity = |mapping: &Arc<Mapping>| Arc::as_ptr(mapping).addr();
        let index = || self.hints.owners.iter().map(|(mapping, pid)| (identity(mapping), *pid)).collect();
        self.owners.get_or_init(index).get(&identity(mapping)).copied()
    }

    /// The symbols in a JIT compiler's `/tmp/perf-PID.map`.
    pub fn jit_map(&self, path: PathBuf) -> Arc<SymbolTable> {
        self.jit_maps.get(path.clone(), || {
            let file = [self.search.rooted(&path), path].iter().find_map(|path| open(path).ok());
            Arc::new(file.map(|file| symbols::of_jit_map(&file.bytes)).unwrap_or_default())
        })
    }

    /// The symbols that simpleperf stored for the binary with this recorded path.
    pub fn stored_symbols(&self, path: &[u8]) -> Option<&StoredSymbols> {
        let read = || {
            let files = files_with_symbols(&self.hints.features).into_iter();
            files.map(|file| (file.path.clone(), StoredSymbols::new(file, self.search.demangling()))).collect()
        };
        self.stored_symbols.get_or_init(read).get(path)
    }

    /// The code that the recording holds for the BPF function in `mapping`.
    pub fn bpf_code(&self, mapping: &Mapping) -> Option<SharedBytes> {
        let read = || {
            let mut by_address = FxHashMap::<_, Vec<_>>::default();
            for function in self.hints.features.bpf_functions() {
                by_address.entry(function.start).or_default().push(function);
            }
            by_address
        };
        let has_tag = |tag| mapping.path.starts_with(format!("bpf_prog_{:016x}", u64::from_be_bytes(tag)).as_bytes());
        let fits =
            |function: &&BpfFunction| function.code.len() as u64 == mapping.len && function.tag.is_none_or(has_tag);
        self.bpf_functions
            .get_or_init(read)
            .get(&mapping.start)?
            .iter()
            .find(fits)
            .map(|function| function.code.clone())
    }

    /// The library that an archive holds, where `recorded_path` is `ARCHIVE!/MEMBER`. `None` if it is no ELF file.
    pub fn member(&self, archive: &Image, member: &StoredMember, recorded_path: &Arc<[u8]>) -> Option<Arc<Image>> {
        let mut path = archive.path().as_os_str().to_owned();
        path.push(format!("!/{}", member.name));
        let file = OpenedFile::new(path.into(), member.bytes.clone());
        file.elf.is_some().then(|| self.images.get(file.path.clone(), || self.unshared_image(file, recorded_path)))
    }

    pub fn image(&self, file: OpenedFile, mapping: &Mapping) -> Arc<Image> {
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
