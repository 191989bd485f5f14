//! Looks for the file that a mapping names, and judges what it finds.

mod dwarf_files;
mod open;
mod own_vdso;
mod places;
mod symdirs;
mod unpack;

use std::path::PathBuf;
use std::sync::Arc;

pub use dwarf_files::DwarfFiles;
pub use open::{OpenedFile, StoredMember, is_packed_module, open, read_text, stored_members};
use own_vdso::own_vdso;
pub use places::original_path;
pub use symdirs::SharedSymdirIndex;
pub use unpack::unpack;

use super::elf::Elf;
use super::{Missing, RecordedHints, SearchOptions};
use crate::base::{Architecture, Mapping, MappingKind};
use crate::demangle::Demangling;
use crate::platform;

/// Knows the folders and caches in which binaries are looked for.
pub struct Search {
    pub options: SearchOptions,
    /// perf's build-id caches.
    caches: Vec<PathBuf>,
    debuginfod_caches: Vec<PathBuf>,
    symdirs: SharedSymdirIndex,
}

/// How a search for code ended.
pub enum SearchOutcome {
    Found(OpenedFile),
    /// It is not for the traced machine, though nothing else says that it is the wrong file.
    Foreign(OpenedFile, Missing),
    Missing(Missing),
}

impl Search {
    pub fn new(options: SearchOptions) -> Self {
        let own_cache = options.build_id_dir.clone().or_else(|| Some(std::env::home_dir()?.join(".debug")));
        let caches = own_cache.into_iter().chain(options.symfs.iter().map(|root| root.join(".debug"))).collect();
        let symdirs = options.symdir_index.clone().unwrap_or_default();
        Self { caches, debuginfod_caches: places::debuginfod_caches(), symdirs, options }
    }

    pub fn demangling(&self) -> Demangling {
        if self.options.keep_mangled { Demangling::Mangled } else { Demangling::Demangled }
    }

    /// Takes the first candidate that fits. Failing that, says what was wrong with the first one that exists.
    pub fn code(&self, mapping: &Mapping, hints: &RecordedHints) -> SearchOutcome {
        let (mut first_fault, mut forced, mut foreign) = (None, None, None);
        let in_places = self.code_places(mapping, hints.folder.as_deref()).map(|path| (open(&path), path));
        let in_memory = std::iter::once_with(|| own_vdso(mapping, hints)).flatten();
        for (opened, path) in in_places.chain(in_memory.map(|file| (Ok(file.clone()), file.path))) {
            let file = match opened {
                Ok(file) => file,
                Err(Missing::NotFound) if self.options.vmlinux.as_ref() != Some(&path) => continue,
                Err(fault) => {
                    let absent = matches!(fault, Missing::NotFound);
                    first_fault.get_or_insert(if absent { Missing::unreadable(&path, "no such file") } else { fault });
                    continue;
                }
            };
            let id_fits = mapping.build_id.is_none() || mapping.build_id == file.build_id();
            let fault = match unfit_for_code(&file, mapping, hints.architecture) {
                None if id_fits => return SearchOutcome::Found(file),
                None => {
                    let fault = Missing::WrongBuildId { path, found: file.build_id() };
                    forced = forced.or(self.options.ignore_build_ids.then_some(file));
                    fault
                }
                Some(fault) => {
                    if id_fits && matches!(fault, Missing::WrongArchitecture { .. }) {
                        foreign.get_or_insert(file);
                    }
                    fault
                }
            };
            first_fault.get_or_insert(fault);
        }
        let fault = self.packed_archive().or(first_fault).unwrap_or(Missing::NotFound);
        match (forced, foreign) {
            (Some(file), _) => SearchOutcome::Found(file),
            (None, Some(file)) => SearchOutcome::Foreign(file, fault),
            (None, None) => SearchOutcome::Missing(fault),
        }
    }

    /// A tarball that was given where its unpacked contents belong.
    fn packed_archive(&self) -> Option<Missing> {
        let SearchOptions { build_id_dir, symfs, symdirs, .. } = &self.options;
        let is_tarball = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            [".tar", ".tgz", ".tbz"].iter().any(|mark| name.contains(mark)) && path.is_file()
        };
        let path = build_id_dir.iter().chain(symfs).chain(symdirs).find(is_tarball)?;
        Some(Missing::PackedArchive { path: path.clone() })
    }

    /// Another file from the same build as `file` that is `enough`.
    pub fn debug_file(
        &self,
        file: &OpenedFile,
        recorded_path: &[u8],
        enough: impl Fn(&Elf) -> bool,
    ) -> Option<Arc<Elf>> {
        let own = file.elf.as_ref()?;
        let link = own.debug_link();
        let same_build = |other: &Elf| match (own.build_id, &link) {
            (Some(id), _) => other.build_id == Some(id),
            (None, Some((_, checksum))) => crc32fast::hash(&other.bytes) == *checksum,
            (None, None) => false,
        };
        let link_name = link.as_ref().map(|(name, _)| platform::recorded_path(name));
        self.debug_places(file, recorded_path, link_name)
            .filter_map(|path| open(&path).ok()?.elf)
            .find(|other| enough(other) && same_build(other))
    }
}

fn unfit_for_code(file: &OpenedFile, mapping: &Mapping, traced: Architecture) -> Option<Missing> {
    let path = file.path.clone();
    let Some(elf) = &file.elf else {
        // A user mapping is read by file offset, which needs no headers.
        return (!matches!(mapping.kind, MappingKind::User))
            .then(|| Missing::unreadable(&path, "it is not an ELF file"));
    };
    // `perf inject --jit` marks its files as being for the machine that it runs on, whatever their code.
    if !elf.is_for(traced) && !mapping.file_name().starts_with(b"jitted-") {
        let machine = match elf.machine {
            object::elf::EM_X86_64 => "x86-64".into(),
            object::elf::EM_386 => "x86".into(),
            object::elf::EM_AARCH64 => "AArch64".into(),
            object::elf::EM_ARM => "32-bit Arm".into(),
            other => format!("ELF machine {}", other.0),
        };
        return Some(Missing::WrongArchitecture { path, machine, traced });
    }
    elf.is_debug_only().then_some(Missing::DebugOnly { path })
}
