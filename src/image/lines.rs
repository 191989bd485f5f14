//! Source locations, from DWARF.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::elf;

use super::elf::{Elf, ElfSection};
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

type Lookup<'a> = Option<addr2line::Context<EndianSlice<'a, RunTimeEndian>>>;

self_cell::self_cell!(
    struct Parsed {
        owner: DwarfSections<SharedBytes>,
        #[not_covariant]
        dependent: Lookup,
    }
);

/// The lock is there because units are parsed, and kept, as they are first used.
pub struct LineTable(Mutex<Parsed>);

impl LineTable {
    pub fn is_in(file: &Elf) -> bool {
        debug_section(file, SectionId::DebugLine).is_some()
    }

    pub fn new(file: &Elf) -> Self {
        let load = |id| Ok::<_, Infallible>(contents(file, id).unwrap_or_else(|| SharedBytes::new([])));
        let Ok(sections) = DwarfSections::load(load);
        let endian = if file.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
        Self(Mutex::new(Parsed::new(sections, |sections| {
            addr2line::Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, endian))).ok()
        })))
    }

    pub fn line(&self, address: u64) -> Option<SourceLine> {
        let parsed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.with_dependent(|_, lookup| source_line(&lookup.as_ref()?.find_location(address).ok()??))
    }

    pub fn frames(&self, address: u64, demangling: Demangling) -> Vec<SourceFrame> {
        let parsed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.with_dependent(|_, lookup| {
            let mut frames = lookup.as_ref().and_then(|lookup| lookup.find_frames(address).skip_all_loads().ok());
            std::iter::from_fn(|| frames.as_mut()?.next().ok()?)
                .map(|frame| SourceFrame {
                    function: frame.function.map(|function| demangling.spell(function.name.slice())),
                    line: frame.location.as_ref().and_then(source_line),
                })
                .collect()
        })
    }
}

fn source_line(location: &addr2line::Location) -> Option<SourceLine> {
    Some(SourceLine { path: location.file?.into(), line: location.line.unwrap_or(0) })
}

fn debug_section(file: &Elf, id: SectionId) -> Option<(usize, &ElfSection)> {
    let old_compressed_name = id.name().replacen('.', ".z", 1);
    let is_wanted = |name: &[u8]| name == id.name().as_bytes() || name == old_compressed_name.as_bytes();
    (file.sections.iter().enumerate())
        .find(|(_, section)| is_wanted(section.name()) && section.kind != elf::SHT_NOBITS && section.size > 0)
}

fn contents(file: &Elf, id: SectionId) -> Option<SharedBytes> {
    // These say where variables are, and are among the largest.
    if matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro) {
        return None;
    }
    let (index, section) = debug_section(file, id)?;
    let plain = file.plain_data(section)?;
    Some(if file.is_relocatable { SharedBytes::new(relocated(file, index, plain.to_vec())) } else { plain })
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
