//! Collects the build ID of each binary that is mapped, by which a decoder finds and checks it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use object::elf::{FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use object::{LittleEndian, Object, ReadCache};

use crate::base::BuildId;
use crate::perf_data::{BuildIdRecord, CpuMode, MapRecord, NewFeatures};
use crate::platform::recorded_path;

const VDSO_NAME: &[u8] = b"[vdso]";

/// Each binary's mode and ID, by its path.
#[derive(Default)]
pub struct BuildIdList(BTreeMap<Vec<u8>, (CpuMode, Option<BuildId>)>);

fn of_elf<'d>(data: impl object::ReadRef<'d>) -> Option<BuildId> {
    BuildId::new(object::File::parse(data).ok()?.build_id().ok()??)
}

fn of_file(path: &Path) -> Option<BuildId> {
    // Opening a device that a process has mapped could act on it.
    path.is_file().then(|| of_elf(&ReadCache::new(File::open(path).ok()?)))?
}

impl BuildIdList {
    /// Reads the file of a mapping whose record has no ID, as the process sees it if that still runs.
    pub fn add_mapping(&mut self, record: &MapRecord<'_>) {
        if record.mode == CpuMode::User && record.path.starts_with(b"/") && !self.0.contains_key(record.path) {
            let in_its_root = [format!("/proc/{}/root", record.pid.0).as_bytes(), record.path].concat();
            let read = || [&in_its_root, record.path].into_iter().find_map(|path| of_file(&recorded_path(path)));
            self.0.insert(record.path.into(), (CpuMode::User, record.mapping().build_id.or_else(read)));
        }
    }

    /// Adds the kernel or a module, from the file in sysfs that has its ELF notes.
    pub fn add_kernel(&mut self, name: Vec<u8>, notes: &str) {
        let notes = fs::read(notes).unwrap_or_default();
        let notes = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, &notes).into_iter().flatten();
        let mut ids =
            notes.map_while(Result::ok).filter(|it| it.name() == b"GNU" && it.n_type(LittleEndian) == NT_GNU_BUILD_ID);
        self.0.insert(name, (CpuMode::Kernel, ids.next().and_then(|note| BuildId::new(note.desc()))));
    }

    pub fn add_vdso(&mut self, image: &[u8]) {
        self.0.insert(VDSO_NAME.into(), (CpuMode::User, of_elf(image)));
    }

    pub fn write_into(&self, features: &mut NewFeatures) {
        features.clear_build_ids();
        for (path, &(mode, id)) in self.0.iter().filter(|(_, (_, id))| id.is_some()) {
            features.add_build_id(&BuildIdRecord { mode, id, path });
        }
    }
}
