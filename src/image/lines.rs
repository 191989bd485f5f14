//! Source locations, from DWARF.

mod compiled;
mod declarations;
mod units;

use std::cell::OnceCell;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use addr2line::SplitDwarfLoad;
pub use compiled::{FunctionBody, LinePosition, SourceFunction};
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use object::elf;
#[cfg(test)]
pub use {compiled::LineSpan, declarations::Declaration};

use self::units::UnitIndex;
use super::elf::{Elf, ElfSection};
use super::search::DwarfFiles;
use crate::base::SharedBytes;
use crate::demangle::Demangling;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// In full, as the compiler saw it. It is not escaped.
    pub path: PathBuf,
    /// 0 for code that the compiler ascribes to no line.
    pub line: u32,
}

/// A function that is active at an address, perhaps inlined into the next one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Demangled and escaped.
    pub function: Option<String>,
    /// The address's own line for the innermost frame, and the line of the call for the others.
    pub line: Option<SourceLine>,
}

/// What DWARF is read through.
pub(super) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The sections that have been read. Split units add theirs as they are first needed.
struct LoadedSections {
    endian: RunTimeEndian,
    sections: boxcar::Vec<SharedBytes>,
}

/// A binary's DWARF, with what has been read of it.
struct Lookup<'a> {
    dwarf: Arc<Dwarf<Reader<'a>>>,
    units: UnitIndex<'a>,
    /// The binary's `.dwp` file, once it has been looked for.
    package: OnceCell<Option<DwarfPackage<Reader<'a>>>>,
}

self_cell::self_cell!(
    struct Parsed {
        owner: LoadedSections,
        #[not_covariant]
        dependent: Lookup,
    }
);

/// The source lines and the inlined functions of one binary.
pub struct LineTable {
    /// The lock is there because units are parsed, and kept, as they are first used.
    parsed: Mutex<Parsed>,
    pub(super) files: DwarfFiles,
}

impl LineTable {
    pub fn is_in(file: &Elf) -> bool {
        debug_section(file, SectionId::DebugLine.name()).is_some()
    }

    /// `files` finds the parts of `file`'s DWARF that are kept elsewhere.
    pub fn new(file: &Elf, files: DwarfFiles) -> Self {
        let endian = if file.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let parsed = Parsed::new(LoadedSections { endian, sections: boxcar::Vec::new() }, |sections| {
            let mut dwarf = sections.dwarf(file, |id| Some(id.name()));
            if let Some(shared) = files.supplement(file) {
                dwarf.set_sup(sections.dwarf(&shared, |id| Some(id.name())));
            }
            let dwarf = Arc::new(dwarf);
            Lookup { units: UnitIndex::new(Arc::clone(&dwarf)), dwarf, package: OnceCell::new() }
        });
        Self { parsed: Mutex::new(parsed), files }
    }

    pub fn line(&self, address: u64) -> Option<SourceLine> {
        let parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.with_dependent(|_, lookup| source_line(&lookup.units.for_lines(address)?.find_location(address).ok()??))
    }

    pub fn frames(&self, address: u64, demangling: Demangling) -> Vec<SourceFrame> {
        let frames = self.with_units_at(address, |context| {
            let mut frames = context.find_frames(address).skip_all_loads().ok();
            std::iter::from_fn(|| frames.as_mut()?.next().ok()?)
                .map(|frame| SourceFrame {
                    function: frame.function.map(|function| demangling.spell(function.name.slice())),
                    line: frame.location.as_ref().and_then(source_line),
                })
                .collect()
        });
        frames.unwrap_or_default()
    }

    /// Lends the DWARF of the binary itself.
    pub(super) fn with_dwarf(&self, read: impl FnOnce(&Dwarf<Reader<'_>>)) {
        let parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.with_dependent(|_, lookup| read(&lookup.dwarf));
    }

    /// Lends the DWARF, with the split units that cover an address loaded.
    fn with_units_at<T>(&self, address: u64, read: impl FnOnce(&addr2line::Context<Reader<'_>>) -> T) -> Option<T> {
        let parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.with_dependent(|sections, lookup| {
            let context = lookup.units.for_functions(address)?;
            for (wanted, supply) in context.preload_units(address) {
                // A damaged unit is left without functions, like one that is missing.
                let _ = supply(lookup.split_unit(&wanted, sections, &self.files).map(Arc::new));
            }
            Some(read(context))
        })
    }
}

impl LoadedSections {
    fn section(&self, file: &Elf, id: SectionId, name: Option<&str>) -> Reader<'_> {
        let bytes = name.and_then(|name| contents(file, id, name));
        EndianSlice::new(bytes.map_or(&[], |bytes| &self.sections[self.sections.push(bytes)]), self.endian)
    }

    fn dwarf(&self, file: &Elf, name: impl Fn(SectionId) -> Option<&'static str>) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.section(file, id, name(id))));
        dwarf
    }
}

impl<'a> Lookup<'a> {
    /// The unit that `-gsplit-dwarf` left in the binary's `.dwp` file or in a `.dwo` file. Its ID must fit.
    fn split_unit(
        &self,
        wanted: &SplitDwarfLoad<Reader<'a>>,
        sections: &'a LoadedSections,
        files: &DwarfFiles,
    ) -> Option<Dwarf<Reader<'a>>> {
        let package = self.package.get_or_init(|| {
            let file = files.package()?;
            let section = |id: SectionId| Ok::<_, gimli::Error>(sections.section(&file, id, id.dwo_name()));
            DwarfPackage::load(section, EndianSlice::new(&[], sections.endian)).ok()
        });
        let packaged = package.as_ref().and_then(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        packaged.or_else(|| {
            let folder = wanted.comp_dir.map_or(&[][..], |folder| folder.slice());
            files.split_objects(folder, wanted.path?.slice()).find_map(|file| {
                let mut dwarf = sections.dwarf(&file, SectionId::dwo_name);
                dwarf.make_dwo(&wanted.parent);
                let mut headers = dwarf.units();
                let is_wanted = std::iter::from_fn(|| headers.next().ok()?)
                    .any(|header| dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(wanted.dwo_id)));
                is_wanted.then_some(dwarf)
            })
        })
    }
}

fn source_line(location: &addr2line::Location) -> Option<SourceLine> {
    Some(SourceLine { path: location.file?.into(), line: location.line.unwrap_or(0) })
}

fn debug_section<'f>(file: &'f Elf, wanted: &str) -> Option<(usize, &'f ElfSection)> {
    let old_compressed_name = wanted.replacen('.', ".z", 1);
    let is_wanted = |name: &[u8]| name == wanted.as_bytes() || name == old_compressed_name.as_bytes();
    (file.sections.iter().enumerate())
        .find(|(_, section)| is_wanted(section.name()) && section.kind != elf::SHT_NOBITS && section.size > 0)
}

fn contents(file: &Elf, id: SectionId, name: &str) -> Option<SharedBytes> {
    // These say where variables are, and are among the largest. A package cannot be cut into its units without them.
    if name == id.name() && matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro) {
        return None;
    }
    let (index, section) = debug_section(file, name)?;
    let plain = file.plain_data(section)?;
    let needs_relocation = file.is_relocatable && name == id.name();
    Some(if needs_relocation { SharedBytes::new(relocated(file, index, plain.to_vec())) } else { plain })
}

/// A module's DWARF with its references filled in. Every section of a module starts at address 0,
/// so all but `.text` are moved out of the way.
fn relocated(file: &Elf, index: usize, mut data: Vec<u8>) -> Vec<u8> {
    const ELSEWHERE: u64 = 1 << 31;
    let table = file.static_symbols();
    for relocation in file.relocations_of(index) {
        let width = match relocation.kind {
            elf::R_AARCH64_ABS64 => 8,
            elf::R_AARCH64_ABS32 | elf::R_ARM_ABS32 => 4,
            _ => continue,
        };
        let field = usize::try_from(relocation.offset).ok().and_then(|at| data.get_mut(at..)?.get_mut(..width));
        let (Some(field), Some(symbol)) = (field, table.symbols.get(relocation.symbol)) else { continue };
        let mut stored = [0; 8];
        stored[..width].copy_from_slice(field);
        let base = match symbol.section.and_then(|index| file.sections.get(index)) {
            Some(section) if section.name() == b".text" => section.address,
            Some(section) if section.is_loaded() => ELSEWHERE.wrapping_add(section.offset),
            _ => 0,
        };
        let addend = relocation.addend.unwrap_or(i64::from_le_bytes(stored));
        field.copy_from_slice(&base.wrapping_add(symbol.value).wrapping_add_signed(addend).to_le_bytes()[..width]);
    }
    data
}
