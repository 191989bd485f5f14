//! The tables of symbols and of relocations.

use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{elf, pod};

use super::{Elf, ElfSection, Header32, Header64, MOST_SECTIONS, string_at};
use crate::base::SharedBytes;

/// One entry of an ELF symbol table, whose name is still an offset.
#[derive(Clone, Copy, Debug)]
pub struct RawSymbol {
    pub name: u32,
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub visibility: elf::SymbolVisibility,
    /// `None` if it is undefined, absolute or common.
    pub section: Option<usize>,
}

/// The symbols of one section, with their names.
#[derive(Default)]
pub struct RawSymbols {
    pub symbols: Vec<RawSymbol>,
    strings: Option<SharedBytes>,
}

impl RawSymbols {
    /// The name, followed by a NUL and other bytes. `None` if it is empty.
    pub fn name(&self, symbol: &RawSymbol) -> Option<SharedBytes> {
        string_at(self.strings.as_ref()?, symbol.name).filter(|name| name.first().is_some_and(|&byte| byte != 0))
    }

    pub fn is_named(&self, symbol: &RawSymbol, name: &[u8]) -> bool {
        let stored = self.strings.as_ref().and_then(|strings| strings.get(symbol.name as usize..));
        stored.and_then(|stored| stored.strip_prefix(name)).is_some_and(|rest| rest.first() == Some(&0))
    }
}

/// One entry of an ELF relocation table.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: usize,
    /// `None` where the addend is in the bytes to be relocated.
    pub addend: Option<i64>,
}

fn whole_records<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

impl Elf {
    /// The full symbol table.
    pub fn static_symbols(&self) -> RawSymbols {
        self.section_of_kind(elf::SHT_SYMTAB).map(|table| self.symbols(table)).unwrap_or_default()
    }

    pub fn symbols(&self, table: &ElfSection) -> RawSymbols {
        let Some(data) = self.data(table) else { return RawSymbols::default() };
        let read = if self.is_64 { Self::symbols_as::<Header64> } else { Self::symbols_as::<Header32> };
        RawSymbols {
            symbols: read(self.endian, &data),
            strings: self.sections.get(table.link).and_then(|strings| self.data(strings)),
        }
    }

    fn symbols_as<H: FileHeader>(endian: H::Endian, data: &[u8]) -> Vec<RawSymbol> {
        let read = |symbol: &H::Sym| RawSymbol {
            name: symbol.st_name(endian),
            value: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            visibility: symbol.st_visibility(),
            section: Some(usize::from(symbol.st_shndx(endian).0)).filter(|index| (1..MOST_SECTIONS).contains(index)),
        };
        whole_records(data).iter().map(read).collect()
    }

    /// The entries of `table`; none if it is not a table of relocations.
    pub fn relocations(&self, table: &ElfSection) -> Vec<Relocation> {
        let Some(data) = self.data(table) else { return Vec::new() };
        let read = if self.is_64 { Self::relocations_as::<Header64> } else { Self::relocations_as::<Header32> };
        read(self.endian, table.kind, &data)
    }

    fn relocations_as<H: FileHeader>(endian: H::Endian, kind: elf::SectionType, data: &[u8]) -> Vec<Relocation> {
        let explicit = |entry: &H::Rela| Relocation {
            offset: entry.r_offset(endian).into(),
            kind: entry.r_type(endian, false),
            symbol: entry.r_sym(endian, false) as usize,
            addend: Some(entry.r_addend(endian).into()),
        };
        let implicit = |entry: &H::Rel| Relocation {
            offset: entry.r_offset(endian).into(),
            kind: entry.r_type(endian),
            symbol: entry.r_sym(endian) as usize,
            addend: None,
        };
        match kind {
            elf::SHT_RELA => whole_records(data).iter().map(explicit).collect(),
            elf::SHT_REL => whole_records(data).iter().map(implicit).collect(),
            _ => Vec::new(),
        }
    }

    /// The relocations that apply to the section numbered `index`.
    pub fn relocations_of(&self, index: usize) -> Vec<Relocation> {
        let applies = |table: &&ElfSection| table.info == index && matches!(table.kind, elf::SHT_RELA | elf::SHT_REL);
        self.sections.iter().find(applies).map(|table| self.relocations(table)).unwrap_or_default()
    }
}
