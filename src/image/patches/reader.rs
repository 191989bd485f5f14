//! Finds a table in vmlinux or in a module, and works out what its fields point to.
//!
//! In vmlinux the linker has filled the fields in. In a module each is still a relocation.

use std::cell::{OnceCell, RefCell};

use object::elf;
use rustc_hash::FxHashMap;

use crate::base::{Address, Escaped, SharedBytes, until_nul};
use crate::image::elf::{RawSymbol, RawSymbols, Relocation};
use crate::image::kernel_binary::KernelBinary;
use crate::image::{Code, LoadedImage};

/// What a field of a table points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    At(Address),
    /// A module's data, or an import, whose address is unknown. The number stands for it within the module, and has the
    /// same low bits.
    Unplaced(u64),
}

impl Pointee {
    pub fn address(self) -> Option<Address> {
        if let Self::At(address) = self { Some(address) } else { None }
    }
}

/// The bytes of one table, with all that is needed to follow its fields.
pub struct KernelTable {
    pub bytes: SharedBytes,
    /// Its address as linked, in vmlinux.
    linked_at: u64,
    /// By offset in the table, in a module.
    relocations: FxHashMap<u64, Relocation>,
}

impl KernelTable {
    /// The offset of each entry, or `None` if the table cannot have entries of this size.
    pub fn entries(&self, size: usize) -> Option<impl ExactSizeIterator<Item = usize> + use<>> {
        self.bytes.len().is_multiple_of(size).then(|| (0..self.bytes.len()).step_by(size))
    }

    pub fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        self.bytes.get(offset..).and_then(|rest| rest.first_chunk().copied()).unwrap_or([0; N])
    }
}

/// Whether so few of a table's entries make no sense that its layout must be the one expected. Some entries of a good
/// table are for code that the linker dropped.
pub fn is_understood(senseless: usize, entries: usize) -> bool {
    senseless <= entries / 8
}

/// A kernel or a module, as far as its tables need it.
pub struct TableReader<'a> {
    image: &'a LoadedImage,
    binary: KernelBinary<'a>,
    symbols: RawSymbols,
    /// How far vmlinux runs from its linked addresses.
    slide: u64,
    /// The span that was read last.
    code: RefCell<Option<Code>>,
    /// The addends of vmlinux's dynamic relocations, by linked address.
    addends: OnceCell<FxHashMap<u64, u64>>,
}

impl<'a> TableReader<'a> {
    pub fn new(image: &'a LoadedImage) -> Option<Self> {
        let binary = image.kernel_binary()?;
        let symbols = if binary.elf.is_relocatable { binary.elf } else { binary.symbol_file }.static_symbols();
        let mut code_sections = binary.elf.sections.iter().enumerate().filter(|(_, section)| section.is_code());
        let slide =
            code_sections.find_map(|(index, it)| Some(binary.section_address(index)?.0.wrapping_sub(it.address)))?;
        Some(Self { image, binary, symbols, slide, code: RefCell::default(), addends: OnceCell::new() })
    }

    pub fn is_module(&self) -> bool {
        self.binary.elf.is_relocatable
    }

    pub fn is_from_kcore(&self) -> bool {
        self.binary.is_from_kcore
    }

    /// Whether kcore has the code at an address.
    pub fn is_in_kcore(&self, address: Address) -> bool {
        self.binary.is_in_kcore(address)
    }

    pub fn is_little_endian_a64(&self) -> bool {
        self.binary.elf.machine == elf::EM_AARCH64 && !self.binary.elf.is_big_endian()
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.binary.elf.section(name).is_some()
    }

    /// The sizes of the sections whose names start with `prefix`, in all.
    pub fn size_of_sections(&self, prefix: &str) -> u64 {
        let sections = self.binary.elf.sections.iter().filter(|section| section.name().starts_with(prefix.as_bytes()));
        sections.fold(0, |sum, section| sum.saturating_add(section.size))
    }

    pub fn start(&self) -> Address {
        self.image.mapping().start
    }

    /// The address of one of the kernel's global symbols.
    pub fn global(&self, name: &str) -> Option<Address> {
        // Without symbols of its own, kallsyms may have it under another letter than a function's.
        let listed = || self.symbols.symbols.is_empty().then(|| self.binary.symbol_address(name.as_bytes()))?;
        self.binary.export(name.as_bytes()).or_else(listed)
    }

    /// The addresses of those of vmlinux's symbols that have one of these names. They may be local.
    pub fn symbols_named(&self, names: &[&str]) -> Vec<Address> {
        let is_wanted = |symbol: &&RawSymbol| names.iter().any(|name| self.symbols.is_named(symbol, name.as_bytes()));
        let symbols = self.symbols.symbols.iter().filter(is_wanted);
        symbols.map(|symbol| Address(symbol.value).plus(self.slide)).collect()
    }

    pub fn variable_name(&self, address: Address) -> Option<String> {
        let linked = address.0.wrapping_sub(self.slide);
        let holds = |it: &&RawSymbol| it.kind == elf::STT_OBJECT && linked.wrapping_sub(it.value) < it.size;
        let name = self.symbols.name(self.symbols.symbols.iter().find(holds)?)?;
        Some(Escaped(until_nul(&name)).to_string())
    }

    /// The table that is a section of its own, or in vmlinux lies between two symbols. `None` if it is empty.
    pub fn table(&self, section: &str, start: &str, end: &str) -> Option<KernelTable> {
        let file = self.binary.elf;
        let table = match file.sections.iter().position(|it| it.name() == section.as_bytes()) {
            Some(index) => {
                let relocations = if self.is_module() { file.relocations_of(index) } else { Vec::new() };
                KernelTable {
                    bytes: file.data(&file.sections[index])?,
                    linked_at: file.sections[index].address,
                    relocations: relocations.into_iter().map(|entry| (entry.offset, entry)).collect(),
                }
            }
            None if self.is_module() => return None,
            None => {
                let (start, end) = (self.global(start)?, self.global(end)?);
                let linked_at = start.0.wrapping_sub(self.slide);
                KernelTable {
                    bytes: self.linked_bytes(linked_at, end.0.checked_sub(start.0)?)?,
                    linked_at,
                    relocations: FxHashMap::default(),
                }
            }
        };
        (!table.bytes.is_empty()).then_some(table)
    }

    fn linked_bytes(&self, linked: u64, size: u64) -> Option<SharedBytes> {
        let segment = self.binary.elf.segments.iter().find(|segment| segment.holds_address(linked))?;
        self.binary.elf.bytes.at_most(segment.offset_of(linked), size)
    }

    /// Follows a field that holds `distance`, counted from the field itself.
    pub fn relative(&self, table: &KernelTable, offset: usize, distance: i64) -> Option<Pointee> {
        if self.is_module() {
            return self.relocated(table, offset);
        }
        Some(Pointee::At(Address(table.linked_at).plus(self.slide).plus(offset as u64).plus(distance.cast_unsigned())))
    }

    /// Follows a field of four bytes that counts from itself.
    pub fn near(&self, table: &KernelTable, offset: usize) -> Option<Pointee> {
        self.relative(table, offset, i32::from_le_bytes(table.field(offset)).into())
    }

    /// Follows a field that holds a whole address.
    pub fn absolute(&self, table: &KernelTable, offset: usize) -> Option<Pointee> {
        if self.is_module() {
            return self.relocated(table, offset);
        }
        // A relocatable kernel may have zeros here, and the address only in its relocations.
        let linked = match u64::from_le_bytes(table.field(offset)) {
            0 => *self.addends().get(&table.linked_at.wrapping_add(offset as u64))?,
            linked => linked,
        };
        Some(Pointee::At(Address(linked).plus(self.slide)))
    }

    fn addends(&self) -> &FxHashMap<u64, u64> {
        self.addends.get_or_init(|| {
            let file = self.binary.elf;
            let entries = file.section(".rela.dyn").map(|table| file.relocations(table)).unwrap_or_default();
            let relative = entries.into_iter().filter(|entry| entry.kind == elf::R_AARCH64_RELATIVE);
            relative.filter_map(|entry| Some((entry.offset, entry.addend?.cast_unsigned()))).collect()
        })
    }

    fn relocated(&self, table: &KernelTable, offset: usize) -> Option<Pointee> {
        let relocation = table.relocations.get(&(offset as u64))?;
        let (symbol, addend) = (self.symbols.symbols.get(relocation.symbol)?, relocation.addend?.cast_unsigned());
        let offset = symbol.value.wrapping_add(addend);
        let (base, number) = match symbol.section {
            Some(section) => (self.binary.section_address(section), section),
            None => {
                let name = self.symbols.name(symbol)?;
                (self.binary.export(until_nul(&name)), self.binary.elf.sections.len() + relocation.symbol)
            }
        };
        let unplaced = Pointee::Unplaced(((number as u64) << 32).wrapping_add(offset));
        Some(base.map_or(unplaced, |base| Pointee::At(base.plus(offset))))
    }

    /// Whether a field points to the kernel's function of this name, which lies at `address` if that is known.
    pub fn points_to(&self, table: &KernelTable, offset: usize, name: &str, address: Option<Address>) -> bool {
        match table.relocations.get(&(offset as u64)).and_then(|entry| self.symbols.symbols.get(entry.symbol)) {
            Some(symbol) => self.symbols.is_named(symbol, name.as_bytes()),
            None => address.is_some() && self.near(table, offset).and_then(Pointee::address) == address,
        }
    }

    /// The opcode that the decoder has at an address, before any patch.
    pub fn opcode(&self, address: Address) -> Option<u32> {
        let in_span = |code: &Code| {
            let offset = usize::try_from(address.offset_from(code.start)).ok()?;
            code.bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
        };
        let mut code = self.code.borrow_mut();
        code.as_ref().and_then(in_span).or_else(|| in_span(code.insert(self.image.code_at(address)?)))
    }

    /// The opcode in the file, even where there is kcore or no mapping. In a module, a branch may lack its target.
    pub fn opcode_in_file(&self, address: Address) -> Option<u32> {
        let file = self.binary.elf;
        let offset = if self.is_module() {
            self.image.dso_offset(address)
        } else {
            let linked = address.0.wrapping_sub(self.slide);
            file.segments.iter().find(|segment| segment.holds_address(linked))?.offset_of(linked)
        };
        file.bytes.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(u32::from_le_bytes)
    }
}
