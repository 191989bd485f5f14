//! Symbols that a recorder or a JIT compiler wrote down while the program ran.

use super::table::{Name, Symbol, SymbolEntry, SymbolTable};
use crate::base::{Address, Mapping, SharedBytes};
use crate::demangle::Demangling;
use crate::image::jitdump::JitDump;
use crate::perf_data::{ListedFile, SymbolOrigin};

/// The one symbol of code that the kernel generated, by run-time address.
pub fn of_generated_code(mapping: &Mapping) -> SymbolTable {
    let name = Name::Stored(SharedBytes::new(mapping.path.clone()));
    SymbolTable::new(vec![SymbolEntry::function(mapping.start.0, mapping.len, name)], Demangling::Mangled)
}

/// The names of the code in a jitdump file, by file offset.
pub fn of_jitdump(dump: &JitDump, demangling: Demangling) -> SymbolTable {
    let entries = dump
        .functions()
        .into_iter()
        .map(|code| SymbolEntry::function(code.file_offset, code.len, Name::Stored(code.name)));
    SymbolTable::new(entries.collect(), demangling)
}

/// The symbols that simpleperf stored for one binary, which are those that its samples hit.
pub struct StoredSymbols {
    table: SymbolTable,
    lowest_address: u64,
    origin: SymbolOrigin,
}

impl StoredSymbols {
    pub fn new(file: ListedFile, demangling: Demangling) -> Self {
        let entries = file.symbols.into_iter().map(|symbol| {
            SymbolEntry::function(symbol.address, symbol.len.into(), Name::Stored(SharedBytes::new(symbol.name)))
        });
        let table = SymbolTable::new(entries.collect(), demangling);
        Self { table, lowest_address: file.lowest_address, origin: file.origin }
    }

    pub fn find(&self, mapping: &Mapping, address: Address) -> Option<Symbol<'_>> {
        let into_mapping = address.offset_from(mapping.start);
        let key = match self.origin {
            SymbolOrigin::Memory => address.0,
            SymbolOrigin::File(offset) => {
                into_mapping.wrapping_add(mapping.file_offset).wrapping_sub(offset).wrapping_add(self.lowest_address)
            }
            SymbolOrigin::Mapping(offset) => into_mapping.wrapping_sub(offset).wrapping_add(self.lowest_address),
        };
        self.table.find(key, address)
    }
}
