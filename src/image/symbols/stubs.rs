//! Makes up symbols for the stubs of the procedure linkage table (PLT), which have none.

use object::elf;

use super::table::{Name, SymbolEntry};
use super::x86_stubs::{eager_stubs, indirect_function};
use crate::base::Architecture;
use crate::image::elf::{Elf, ElfSection};

/// The sizes of the parts of a PLT. Only its code shows which of a linker's forms it has.
struct PltShape {
    header_size: u64,
    stub_size: u64,
}

impl PltShape {
    fn of(file: &Elf, plt: &ElfSection) -> Self {
        const SAVE_X16_X30: u32 = 0xa9bf_7bf0;
        const A64_NOP: u32 = 0xd503_201f;
        const BR_X17: u32 = 0xd61f_0220;
        const LLD_PADDING: u32 = 0xd4d4_d4d4;
        const ADD_TOP_BITS_TO_PC: u32 = 0xe28f_c200;
        let code = file.data(plt);
        let word = |index: usize| Some(u32::from_le_bytes(*code.as_ref()?.get(4 * index..)?.first_chunk()?));
        match file.machine {
            elf::EM_AARCH64 => {
                // With BTI or pointer authentication a stub has six instructions, and the last is its branch or padding.
                let first_stub = if [word(0), word(1)].contains(&Some(SAVE_X16_X30)) { 8 } else { 0 };
                let is_long = matches!(word(first_stub + 5), Some(A64_NOP | BR_X17));
                Self { header_size: 32, stub_size: if is_long { 24 } else { 16 } }
            }
            elf::EM_ARM if word(7) == Some(LLD_PADDING) => Self { header_size: 32, stub_size: 16 },
            // GNU ld's `--long-plt`.
            elf::EM_ARM if word(5).is_some_and(|first| first & !0xff == ADD_TOP_BITS_TO_PC) => {
                Self { header_size: 20, stub_size: 16 }
            }
            elf::EM_ARM => Self { header_size: 20, stub_size: 12 },
            // A static program's stubs are only a jump and a `nop` of two bytes.
            elf::EM_X86_64 | elf::EM_386 if word(1).is_some_and(|second| second >> 16 == 0x9066) => {
                Self { header_size: 0, stub_size: 8 }
            }
            _ => Self { header_size: 16, stub_size: 16 },
        }
    }
}

/// Names the stubs of the procedure linkage table, which come in the order of their relocations.
pub fn add_stubs(file: &Elf, entries: &mut Vec<SymbolEntry>) {
    let Some(plt) = file.section(".plt") else { return };
    for entry in entries.iter_mut().filter(|entry| entry.start < plt.offset) {
        entry.end = entry.end.min(plt.offset);
    }
    let table = file.section(".rela.plt").or_else(|| file.section(".rel.plt")).filter(|table| table.link != 0);
    let mut relocations = table.map(|table| file.relocations(table)).unwrap_or_default();
    if file.is_for(Architecture::X86) {
        // Here the stubs are in the order of their slots, though indirect functions are relocated last.
        relocations.sort_by_key(|relocation| relocation.offset);
    }
    let resolved: Vec<_> = relocations.iter().map(|relocation| indirect_function(file, relocation, entries)).collect();
    entries.extend(eager_stubs(file).into_iter().flatten());
    let targets = table.and_then(|table| file.sections.get(table.link)).map(|names| file.symbols(names));
    let PltShape { header_size, stub_size } = PltShape::of(file, plt);
    let (mut next, mut end) = (plt.offset, plt.offset.saturating_add(plt.size));
    if let Some(second) = file.section(".plt.sec") {
        entries.push(SymbolEntry::function(next, plt.size, Name::Made(".plt".into())));
        (next, end) = (second.offset, second.offset.saturating_add(second.size));
    } else if relocations.len() as u64 * stub_size != plt.size {
        entries.push(SymbolEntry::function(next, header_size, Name::Made(".plt".into())));
        next = next.saturating_add(header_size);
    }
    // Relocations for thread-local storage come last, and have no stubs of their own.
    for (relocation, resolved) in relocations.iter().zip(resolved).take((end.saturating_sub(next) / stub_size) as usize)
    {
        let target = targets.as_ref().and_then(|table| table.name(table.symbols.get(relocation.symbol)?));
        let name = Name::of_stub(resolved.or(target), next);
        entries.push(SymbolEntry::function(next, stub_size, name));
        next = next.saturating_add(stub_size);
    }
}
