//! Gives the cores of a snapshot or a raw capture their code and its names, from ELF files and images of memory.
//!
//! Each core's memory is a pile, in which what comes later covers what comes earlier:
//!
//! ```text
//! the images of --memory, each under the ELF files that describe it
//! the snapshot's dumps, likewise: a dump is what ran, so a file only adds names
//! the ELF files' own code
//! the snapshot's dumps whose files are missing
//! Linux, as if perf had recorded it, unless other code has its addresses
//! ```

mod elf_file;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use walkdir::WalkDir;

pub use self::elf_file::FirmwareElf;
use super::SearchOptions;
use super::search::{open, read_text};
use super::symbols::kallsyms_lines;
use crate::base::{Address, Cpu, Escaped, KERNEL_NAME, Mapping, MappingKind, Pid, RecordTime, Tid};
use crate::input::{Change, Defect, Dump, FileProblem, MemorySpace, Recording, SideBand};

/// The symbol by which a kernel's place in memory is known.
const KERNEL_ANCHOR: &str = "_stext";

/// How many programs under `--symdir` are considered. Each is compared with every other.
const MOST_CANDIDATES: usize = 256;

/// A file that holds memory as it is, and its address.
#[derive(Clone, Debug)]
pub struct MemoryImage(Arc<Mapping>);

impl MemoryImage {
    /// The error says why the file is of no use.
    pub fn open(path: &Path, start: Address) -> Result<Self, String> {
        let bytes = open(path).map_err(|missing| missing.to_string())?.bytes;
        Ok(Self(Arc::new(Mapping {
            start,
            len: (bytes.len() as u64).min(u64::MAX - start.0),
            file_offset: 0,
            path: path.as_os_str().as_encoded_bytes().into(),
            build_id: None,
            executable: true,
            kind: MappingKind::Dump(Some(bytes)),
        })))
    }
}

/// The code that the user gives for every core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Firmware<'a> {
    pub elf_files: &'a [FirmwareElf],
    pub images: &'a [MemoryImage],
}

impl Firmware<'_> {
    /// Adds this code to a bare-metal recording, with what `search` names and the dumps that are ELF files.
    pub fn add_to(self, recording: &mut Recording, search: &SearchOptions) {
        if !recording.recorder.is_bare_metal() {
            return;
        }
        let cpus: BTreeSet<Cpu> = recording.units.iter().map(|unit| unit.cpu).collect();
        let on_every_core = |mapping: Arc<Mapping>| {
            cpus.iter().map(move |&cpu| Dump { cpu, space: MemorySpace::ALL, mapping: Arc::clone(&mapping), elf: None })
        };
        let (mut pile, mut present): (Vec<_>, Vec<_>) = std::mem::take(&mut recording.dumps)
            .into_iter()
            .partition(|dump| matches!(dump.mapping.kind, MappingKind::Dump(None)));
        present.extend(self.images.iter().flat_map(|image| on_every_core(Arc::clone(&image.0))));

        let mut problems = BTreeSet::new();
        let kernel = search.vmlinux.as_ref().and_then(|path| {
            let problem = |problem| problems.insert(format!("{}: {problem}", path.display()));
            FirmwareElf::open(path, 0).map_err(problem).ok().map(|file| place_kernel(file, search))
        });
        let named: Vec<_> = kernel.iter().map(|(file, _)| file).chain(self.elf_files).collect();
        let found = search_folders(search, &named, &present, &mut problems);
        let own_code: Vec<_> =
            found.iter().chain(self.elf_files).flat_map(FirmwareElf::mappings).map(Arc::new).collect();
        if let Some((file, whole)) = &kernel {
            let mut others = pile.iter().chain(&present).map(|dump| &dump.mapping).chain(&own_code);
            match whole.as_ref().filter(|whole| !others.any(|other| overlap(whole, other))) {
                Some(whole) => recording.side_band.push(record_of(whole.clone())),
                None => pile.extend(file.mappings().map(Arc::new).flat_map(on_every_core)),
            }
        }
        pile.extend(own_code.into_iter().flat_map(on_every_core));

        let described_by: Vec<_> = found.iter().chain(named).collect();
        for dump in &present {
            add_dump(dump, &described_by, &mut pile, &mut problems);
        }
        recording.dumps = pile;
        recording.defects.extend(problems.iter().map(|problem| Defect::Snapshot(FileProblem::whole(problem))));
    }
}

/// Puts a dump on the pile, and over it the names that its own file or any of `files` has for it.
fn add_dump(dump: &Dump, files: &[&FirmwareElf], pile: &mut Vec<Dump>, problems: &mut BTreeSet<String>) {
    let Mapping { start, path, kind: MappingKind::Dump(Some(bytes)), .. } = &*dump.mapping else { return };
    let like_dump = |mapping| Dump { cpu: dump.cpu, space: dump.space, mapping: Arc::new(mapping), elf: None };
    let own_file = dump.elf.as_ref().and_then(|dumped| Some((FirmwareElf::of_dump(dumped, *start)?, dumped.offset)));
    if let Some((file, None)) = &own_file {
        return pile.extend(file.mappings().map(like_dump));
    }
    pile.push(dump.clone());
    for file in own_file.iter().map(|(file, _)| file).chain(files.iter().copied()) {
        for (mapping, is_same) in file.over_dump(*start, bytes) {
            if is_same {
                pile.push(like_dump(mapping));
            } else {
                let (file, dump) = (Escaped(file.path()), Escaped(path));
                problems
                    .insert(format!("{file}: {dump} has other code at {:#x}, which so gets no names", mapping.start));
            }
        }
    }
}

/// The kernel at the address that kallsyms gives it, if there is that, and its mapping if it is Linux.
fn place_kernel(file: FirmwareElf, search: &SearchOptions) -> (FirmwareElf, Option<Mapping>) {
    let Some(linked) = file.linked_address(KERNEL_ANCHOR.as_bytes()) else {
        return (file, None);
    };
    // A pipe can be read only once, and the symbols need it.
    let list = search.kallsyms.as_ref().filter(|path| path.is_file()).and_then(|path| read_text(path).ok());
    let listed =
        list.and_then(|text| Some(kallsyms_lines(&text).find(|it| it.name == KERNEL_ANCHOR.as_bytes())?.address));
    let running = listed.unwrap_or(linked);
    let file = file.shifted_by(running.wrapping_sub(linked));
    let end = file.mappings().map(|mapping| mapping.addresses().end).max();
    let whole = file.mappings().min_by_key(|mapping| mapping.start).zip(end).map(|(first, end)| Mapping {
        len: end.offset_from(first.start),
        path: format!("{KERNEL_NAME}{KERNEL_ANCHOR}").into_bytes().into(),
        file_offset: running,
        kind: MappingKind::Kernel,
        ..first
    });
    (file, whole)
}

fn overlap(one: &Mapping, other: &Mapping) -> bool {
    one.contains(other.start) || other.contains(one.start)
}

/// The record that perf would have made of the kernel, so that all that is known of kernels applies to it.
fn record_of(kernel: Mapping) -> SideBand {
    SideBand { moment: RecordTime(0), cpu: None, pid: Pid::NONE, tid: Tid::NONE, change: Change::Map(Arc::new(kernel)) }
}

/// The programs under `--symdir` that can be told to have run: no dump contradicts them, and no other has their place.
fn search_folders(
    search: &SearchOptions,
    named: &[&FirmwareElf],
    dumps: &[Dump],
    problems: &mut BTreeSet<String>,
) -> Vec<FirmwareElf> {
    let fits = |file: &FirmwareElf, dump: &Dump| match &dump.mapping.kind {
        MappingKind::Dump(Some(bytes)) => file.over_dump(dump.mapping.start, bytes).all(|(_, is_same)| is_same),
        _ => true,
    };
    let entries = search.symdirs.iter().flat_map(|root| WalkDir::new(root).sort_by_file_name()).flatten();
    let programs = entries.filter_map(|entry| FirmwareElf::open(entry.path(), 0).ok());
    let mut candidates: Vec<_> = programs
        .filter(|file| file.has_fixed_address() && !named.iter().any(|other| other.overlaps(file)))
        .filter(|file| dumps.iter().all(|dump| fits(file, dump)))
        .take(MOST_CANDIDATES + 1)
        .collect();
    if candidates.len() > MOST_CANDIDATES {
        problems.insert(format!("--symdir has more than {MOST_CANDIDATES} programs; name those that ran with --elf"));
        return Vec::new();
    }
    // Of a program and its stripped copy, the larger has the names.
    candidates.sort_by_key(|file| std::cmp::Reverse(file.file_len()));
    let mut chosen = Vec::new();
    for (index, file) in candidates.iter().enumerate() {
        match candidates.iter().position(|other| other.overlaps(file) && !other.has_code_of(file)) {
            Some(rival) if problems.is_empty() => {
                let (one, other) = (Escaped(file.path()), Escaped(candidates[rival].path()));
                problems.insert(format!("{one} and {other} have the same addresses; name the one that ran with --elf"));
            }
            Some(_) => {}
            None if candidates[..index].iter().any(|larger| larger.overlaps(file)) => {}
            None => chosen.push(file.clone()),
        }
    }
    chosen
}
