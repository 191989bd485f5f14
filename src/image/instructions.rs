//! Reads a binary's instructions by ELF address, for counts that come without a mapping.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use object::elf;

use super::search::{Search, open};
use super::{Image, Missing, SearchOptions};
use crate::base::{Address, until_nul};
use crate::isa::{self, DecodedInstruction, Isa, Waypoints};

impl Image {
    /// Opens an ELF file that the user named. `options` find its separate debug information.
    pub fn open(path: &Path, options: SearchOptions) -> Result<Self, Missing> {
        let file = open(path)?;
        if file.elf.is_none() {
            return Err(Missing::unreadable(path, "it is not an ELF file"));
        }
        Ok(Self::new(file, path.as_os_str().as_encoded_bytes().into(), Arc::new(Search::new(options))))
    }

    /// Whether it is not linked, as a kernel module is not. Its branches to other sections have no target yet.
    pub fn is_relocatable(&self) -> bool {
        self.elf().is_some_and(|elf| elf.is_relocatable)
    }

    /// Whether it has its code, which a separate debug file has not.
    pub fn has_code(&self) -> bool {
        self.elf().is_some_and(|elf| !elf.is_debug_only())
    }

    /// Whether it was built with clang's `-fpseudo-probe-for-profiling`.
    pub fn has_pseudo_probes(&self) -> bool {
        self.elf().into_iter().chain(self.line_file()).any(|elf| elf.section(".pseudo_probe").is_some())
    }

    /// Whether its full symbol table has a name.
    pub fn has_symbol(&self, name: &str) -> bool {
        let table = self.symbol_file().map(|file| file.static_symbols()).unwrap_or_default();
        let mut names = table.symbols.iter().filter_map(|symbol| table.name(symbol));
        names.any(|stored| stored.starts_with(name.as_bytes()) && until_nul(&stored).len() == name.len())
    }

    /// The bytes from an ELF address to the end of its executable segment.
    pub fn code_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.executable_segments().find(|segment| segment.holds_address(address))?;
        let end = segment.file_offset.saturating_add(segment.file_size).min(self.bytes().len() as u64);
        self.bytes().get(usize::try_from(segment.offset_of(address)).ok()?..end as usize)
    }

    /// The instruction set at an address whose bit 0 marks Thumb code, as in a symbol.
    pub fn isa_of(&self, marked_address: u64) -> Isa {
        match self.elf().map(|elf| elf.machine) {
            Some(elf::EM_X86_64) => Isa::X86_64,
            Some(elf::EM_386) => Isa::X86_32,
            Some(elf::EM_ARM) if marked_address & 1 == 1 => Isa::T32,
            Some(elf::EM_ARM) => Isa::A32,
            _ => Isa::A64,
        }
    }
}

/// Where a function's symbol says that it lies.
#[derive(Clone, Debug)]
pub struct SymbolExtent {
    pub addresses: Range<u64>,
    pub isa: Isa,
}

/// A binary's instructions and the extents of its functions, by ELF address.
pub struct InstructionReader<'i> {
    image: &'i Image,
    /// Sorted by address.
    functions: Vec<SymbolExtent>,
    has_code: bool,
}

impl<'i> InstructionReader<'i> {
    pub fn new(image: &'i Image) -> Self {
        let mut functions = Vec::new();
        if let Some(file) = image.symbol_file().or(image.elf()) {
            let table = file.section_of_kind(elf::SHT_SYMTAB).or(file.section_of_kind(elf::SHT_DYNSYM));
            for symbol in table.map(|table| file.symbols(table)).unwrap_or_default().symbols {
                let Some(section) = symbol.section.and_then(|index| file.sections.get(index)) else { continue };
                if symbol.kind == elf::STT_FUNC && (!file.is_relocatable || section.name() == b".text") {
                    let start = symbol.value & !u64::from(image.is_aarch32());
                    let addresses = start..start.saturating_add(symbol.size);
                    functions.push(SymbolExtent { addresses, isa: image.isa_of(symbol.value) });
                }
            }
        }
        functions.sort_by_key(|function| (function.addresses.start, function.addresses.end));
        Self { image, functions, has_code: image.has_code() }
    }

    pub fn function_at(&self, address: u64) -> Option<&SymbolExtent> {
        let after = self.functions.partition_point(|function| function.addresses.start <= address);
        let function = self.functions[..after].last()?;
        (function.addresses.contains(&address) || function.addresses.start == address).then_some(function)
    }

    /// The instruction at an address, in the instruction set of the function around it.
    pub fn instruction_at(&self, address: u64) -> Option<DecodedInstruction> {
        let isa = self.function_at(address).map_or_else(|| self.image.isa_of(0), |function| function.isa);
        let code = self.image.code_from(address).filter(|_| self.has_code)?;
        isa::classify(isa, code, Address(address), Waypoints::default())
    }

    /// Where the instruction at an address ends. Without the code, it is taken to be as short as any can be.
    pub fn end_of_instruction(&self, address: u64) -> u64 {
        let shortest = || 1 << self.image.isa_of(1).alignment_shift();
        address
            .saturating_add(self.instruction_at(address).map_or_else(shortest, |instruction| instruction.size.into()))
    }
}
