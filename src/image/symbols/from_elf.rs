//! The symbols of an ELF file, by file offset.

use object::elf;

use super::from_text::is_assembler_local;
use super::stubs::add_stubs;
use super::table::{Binding, Name, SymbolEntry, SymbolTable, sort_and_size};
use crate::demangle::Demangling;
use crate::image::elf::{Elf, ElfSection, RawSymbol};

/// Whose code a file holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SymbolOwner {
    User,
    Kernel,
}

/// The symbols of `file`, whose full table is in `described`: itself, or its debug file.
pub fn of_elf(file: &Elf, described: &Elf, owner: SymbolOwner, demangling: Demangling) -> SymbolTable {
    let mut entries = Vec::new();
    for (holder, kind) in [(described, elf::SHT_SYMTAB), (file, elf::SHT_DYNSYM)] {
        let Some(table) = holder.section_of_kind(kind).map(|table| holder.symbols(table)) else { continue };
        let takes_labels: Vec<bool> = holder.sections.iter().map(takes_labels).collect();
        entries.extend(table.symbols.iter().filter_map(|symbol| {
            let index = symbol.section?;
            let section = holder.sections.get(index).filter(|section| section.is_loaded())?;
            let is_typed = matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT);
            let is_label = symbol.kind == elf::STT_NOTYPE
                && takes_labels[index]
                && !matches!(symbol.visibility, elf::STV_HIDDEN | elf::STV_INTERNAL);
            let name = (is_typed || is_label).then(|| table.name(symbol))??;
            if is_mapping_symbol(&name) || owner == SymbolOwner::Kernel && is_assembler_local(&name) {
                return None;
            }
            let binding = match symbol.binding {
                elf::STB_GLOBAL => Binding::Global,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Local,
            };
            let start = file_offset(file, symbol, section);
            Some(SymbolEntry { binding, is_typed, ..SymbolEntry::function(start, symbol.size, Name::Stored(name)) })
        }));
        sort_and_size(&mut entries);
    }
    if owner == SymbolOwner::User && !entries.is_empty() {
        add_stubs(file, &mut entries);
    }
    // perf leaves the kernel's names as they are.
    SymbolTable::new(entries, if owner == SymbolOwner::User { demangling } else { Demangling::Mangled })
}

fn takes_labels(section: &ElfSection) -> bool {
    section.name().windows(4).any(|part| part == b"text" || part == b"data")
}

/// Arm's marks for where code of each kind, or data, begins.
fn is_mapping_symbol(name: &[u8]) -> bool {
    matches!(name, [b'$', b'a' | b'd' | b't' | b'x', 0 | b'.', ..])
}

fn file_offset(file: &Elf, symbol: &RawSymbol, section: &ElfSection) -> u64 {
    let thumb_bit = u64::from(file.machine == elf::EM_ARM && symbol.kind == elf::STT_FUNC);
    let value = symbol.value & !thumb_bit;
    // A debug file keeps the numbers of the sections, but not their offsets.
    let own = symbol.section.and_then(|index| file.sections.get(index));
    let section = own.filter(|own| own.address == section.address).unwrap_or(section);
    if file.is_relocatable {
        return value.wrapping_add(section.offset);
    }
    let segment = file.segments.iter().find(|s| value.wrapping_sub(s.address) < s.memory_size.max(s.file_size));
    segment.map_or(value.wrapping_sub(section.address).wrapping_add(section.offset), |s| s.offset_of(value))
}
