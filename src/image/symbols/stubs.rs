//! Makes up symbols for the stubs of the procedure linkage table (PLT), which have none.

use object::elf;

use super::table::{Name, SymbolEntry};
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
    let relocations = table.map(|table| file.relocations(table)).unwrap_or_default();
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
    for relocation in relocations.iter().take((end.saturating_sub(next) / stub_size) as usize) {
        let target = targets.as_ref().and_then(|table| table.name(table.symbols.get(relocation.symbol)?));
        let name = target.map_or_else(|| Name::Made(format!("offset_{next:#x}@plt")), Name::StubFor);
        entries.push(SymbolEntry::function(next, stub_size, name));
        next = next.saturating_add(stub_size);
    }
}
