//! The files that an image was made from, and where a search would find copies of them.

use std::path::{Component, Path, PathBuf};

use object::elf::SHT_SYMTAB;

use super::elf::Elf;
use super::lines::LineTable;
use super::resolve::jit_map_path;
use super::search::{DwarfFiles, is_packed_module, open, original_path, read_text};
use super::{Image, LoadedImage};
use crate::base::{BuildId, Mapping, MappingKind, SharedBytes};
use crate::platform;

/// Where a copy of a file is found again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FilePlace {
    /// Under `--symfs`. The path is relative, and never leads out of the folder.
    Rooted(PathBuf),
    /// Under this name in an entry of perf's build-id cache.
    Cached(BuildId, &'static str),
    /// It has to be named with `--kallsyms`.
    Kallsyms,
}

impl FilePlace {
    fn rooted(path: &Path) -> Self {
        Self::Rooted(path.components().filter(|part| matches!(part, Component::Normal(_))).collect())
    }
}

/// A file without which some output would be different.
pub struct NeededFile {
    pub place: FilePlace,
    pub bytes: SharedBytes,
}

impl NeededFile {
    fn of_elf(place: FilePlace, file: &Elf) -> Self {
        Self { place, bytes: file.bytes.clone() }
    }
}

impl LoadedImage {
    /// Whether anything has asked for its code or its symbols.
    pub fn is_consulted(&self) -> bool {
        self.resolved.get().is_some() || self.catalogue.found(self.mapping()).is_some()
    }

    /// Its binary, the debug files of that, and the lists of symbols that name its code.
    pub fn needed_files(&self) -> Vec<NeededFile> {
        let (mapping, search) = (self.mapping(), &self.catalogue.search);
        let mut files = Vec::new();
        if let Some(image) = self.catalogue.found(mapping).and_then(|found| found.described_by) {
            files.push(NeededFile { place: place_of_binary(mapping), bytes: image.bytes().clone() });
            // A library in an APK has debug files of its own.
            let described = self.resolved().finding.described_by.as_ref().unwrap_or(&image);
            described.add_debug_files(&original_path(&mapping.path), &mut files);
        }
        if let Some(path) = jit_map_path(mapping, &self.catalogue).map(PathBuf::from) {
            let found = [search.rooted(&path), path.clone()].iter().find_map(|path| open(path).ok());
            files.extend(found.map(|file| NeededFile { place: FilePlace::rooted(&path), bytes: file.bytes }));
        }
        if !matches!(mapping.kind, MappingKind::User) {
            files.extend(self.kallsyms_file());
        }
        files
    }

    /// The list of the kernel's symbols, unless the recording or its folder holds that.
    fn kallsyms_file(&self) -> Option<NeededFile> {
        let (search, hints) = (&self.catalogue.search, &self.catalogue.hints);
        if let Some(named) = &search.options.kallsyms {
            return Some(NeededFile { place: FilePlace::Kallsyms, bytes: read_text(named).ok()? });
        }
        let id = hints.kernel.as_ref()?.build_id.filter(|_| hints.kcore_dir.is_none() && hints.kallsyms.is_none())?;
        let file = search.cached(Some(id), &["kallsyms"]).iter().find_map(|path| open(path).ok())?;
        Some(NeededFile { place: FilePlace::Cached(id, "kallsyms"), bytes: file.bytes })
    }
}

fn place_of_binary(mapping: &Mapping) -> FilePlace {
    let path = original_path(&mapping.path);
    match (&mapping.kind, &*mapping.path, mapping.build_id) {
        (MappingKind::Kernel, ..) => FilePlace::rooted(Path::new("vmlinux")),
        (_, b"[vdso]", Some(id)) => FilePlace::Cached(id, "vdso"),
        (.., Some(id)) => FilePlace::Cached(id, "elf"),
        (MappingKind::Module, [b'[', name @ .., b']'], None) => {
            FilePlace::rooted(&platform::recorded_path(&[name, b".ko"].concat()))
        }
        // The bytes of a compressed module have been unpacked.
        _ if is_packed_module(&path) => FilePlace::rooted(&path.with_extension("")),
        _ => FilePlace::rooted(&path),
    }
}

impl Image {
    fn add_debug_files(&self, recorded: &Path, files: &mut Vec<NeededFile>) {
        let Some(own) = self.elf() else { return };
        let line_file = self.self_or_debug_file(LineTable::is_in);
        let symbol_file = self.self_or_debug_file(|file| file.section_of_kind(SHT_SYMTAB).is_some());
        let mut separate: Vec<&Elf> = line_file.iter().chain(&symbol_file).map(|file| &**file).collect();
        separate.retain(|&file| !std::ptr::eq(file, own));
        separate.dedup_by(|a, b| a.bytes[..] == b.bytes[..]);
        let places = match (own.build_id, own.debug_link()) {
            (Some(id), _) => {
                let hex = id.to_string();
                let installed = format!("usr/lib/debug/.build-id/{}/{}.debug", &hex[..2], &hex[2..]);
                vec![FilePlace::Cached(id, "debug"), FilePlace::Rooted(installed.into())]
            }
            (None, Some((name, _))) => {
                let name = platform::recorded_path(&name);
                vec![FilePlace::rooted(&recorded.with_file_name(".debug").join(name.file_name().unwrap_or_default()))]
            }
            (None, None) => Vec::new(),
        };
        files.extend(places.into_iter().zip(separate).map(|(place, file)| NeededFile::of_elf(place, file)));
        if let Some((lines, file)) = self.lines().zip(line_file) {
            lines.add_other_files(&file, recorded, files);
        }
    }
}

impl LineTable {
    /// Adds the files that its DWARF refers to.
    fn add_other_files(&self, file: &Elf, recorded: &Path, files: &mut Vec<NeededFile>) {
        if let Some((id, shared)) = DwarfFiles::supplement_id(file).zip(self.files.supplement(file)) {
            files.push(NeededFile::of_elf(FilePlace::Cached(id, "debug"), &shared));
        }
        let split_units = self.split_units();
        if let Some(package) = split_units.first().and_then(|_| self.files.package()) {
            files.push(NeededFile::of_elf(FilePlace::rooted(&recorded.with_added_extension("dwp")), &package));
            return;
        }
        for SplitUnit { folder, path } in split_units {
            let place = FilePlace::rooted(&platform::recorded_path(&folder).join(platform::recorded_path(&path)));
            files.extend(self.files.split_objects(&folder, &path).next().map(|file| NeededFile::of_elf(place, &file)));
        }
    }

    fn split_units(&self) -> Vec<SplitUnit> {
        let mut units = Vec::new();
        self.with_dwarf(|dwarf| {
            let mut headers = dwarf.units();
            while let Ok(Some(header)) = headers.next() {
                let Some(unit) = dwarf.unit(header).ok().filter(|unit| unit.dwo_id.is_some()) else { continue };
                let path = unit.dwo_name().ok().flatten().and_then(|name| dwarf.attr_string(&unit, name).ok());
                let folder = unit.comp_dir.map(|folder| folder.slice().to_vec()).unwrap_or_default();
                units.extend(path.map(|path| SplitUnit { folder, path: path.slice().to_vec() }));
            }
        });
        units
    }
}

/// Where the compiler ran, and the `.dwo` file that it wrote.
struct SplitUnit {
    folder: Vec<u8>,
    path: Vec<u8>,
}
