//! Combines the sources of a kernel's code and symbols: kcore, vmlinux and kallsyms.

mod kallsyms;
mod trampolines;

use std::sync::{Arc, OnceLock};

use kallsyms::Kallsyms;
pub use kallsyms::check_kallsyms;
use rustc_hash::FxHashMap;
use trampolines::Trampolines;

use super::file::MappingFiles;
use super::search::{Search, open};
use super::symbols::{Symbol, SymbolOwner};
use super::{Code, Image, RecordedHints};
use crate::base::{Address, Mapping, until_nul};

/// The symbol whose run-time address a kernel's mapping gives.
struct Anchor {
    name: Vec<u8>,
    address: u64,
}

impl Anchor {
    fn of(mapping: &Mapping) -> Option<Self> {
        let name = &mapping.path[memchr::memchr(b']', &mapping.path)? + 1..];
        let address = if mapping.file_offset == 0 { mapping.start.0 } else { mapping.file_offset };
        // The address is 0 when the recorder was not allowed to know it.
        (address != 0).then(|| Self { name: if name.is_empty() { b"_text" } else { name }.to_vec(), address })
    }
}

/// Run-time addresses by name. A name that stands for several has `None`.
#[derive(Default)]
struct Exports(FxHashMap<Vec<u8>, Option<Address>>);

impl Exports {
    fn add(&mut self, name: &[u8], address: Address) {
        let known = self.0.entry(name.to_vec()).or_insert(Some(address));
        *known = known.filter(|&known| known == address);
    }
}

/// The traced kernel's code and symbols, from whichever of kcore, vmlinux and kallsyms there are.
pub struct Kernel {
    pub vmlinux: MappingFiles,
    /// The memory of the running kernel, with its modules and all that it patched.
    pub kcore: Option<Arc<Image>>,
    pub kallsyms: Kallsyms,
    anchor: Option<Anchor>,
    slide: OnceLock<Option<u64>>,
    trampolines: OnceLock<Option<Trampolines>>,
    own_exports: OnceLock<Exports>,
    module_exports: OnceLock<Exports>,
}

impl Kernel {
    pub fn new(vmlinux: MappingFiles, mapping: Option<&Mapping>, search: &Arc<Search>, hints: &RecordedHints) -> Self {
        let kcore = hints.kcore_dir.as_ref().and_then(|folder| open(&folder.join("kcore")).ok());
        let kcore = kcore.filter(|file| file.elf.as_ref().is_some_and(|elf| elf.is_for(hints.architecture)));
        Self {
            vmlinux,
            kcore: kcore.map(|file| Arc::new(Image::new(file, Arc::from(&b"/proc/kcore"[..]), Arc::clone(search)))),
            kallsyms: Kallsyms::new(mapping, search, hints),
            anchor: mapping.and_then(Anchor::of),
            slide: OnceLock::new(),
            trampolines: OnceLock::new(),
            own_exports: OnceLock::new(),
            module_exports: OnceLock::new(),
        }
    }

    /// The value of a symbol in vmlinux.
    fn linked_address(&self, name: &[u8]) -> Option<u64> {
        let table = self.vmlinux.described_by.as_ref()?.symbol_file()?.static_symbols();
        table.symbols.iter().find(|symbol| table.is_named(symbol, name)).map(|symbol| symbol.value)
    }

    /// The run-time address of a symbol of the kernel itself. It takes a pass over all symbols.
    pub fn address_of(&self, name: &[u8]) -> Option<Address> {
        if self.has_linked_symbols() {
            return self.linked_address(name).map(|linked| Address(linked).plus(self.slide()));
        }
        self.kallsyms.lines().find(|line| line.name == name).map(|line| Address(line.address))
    }

    fn has_linked_symbols(&self) -> bool {
        self.vmlinux.described_by.as_ref().is_some_and(|vmlinux| vmlinux.symbol_file().is_some())
    }

    /// How far KASLR moved the kernel from the addresses in vmlinux, if the recording says.
    fn measured_slide(&self) -> Option<u64> {
        let measure = || {
            let (anchor, vmlinux) = (self.anchor.as_ref()?, self.vmlinux.described_by.as_ref()?);
            let linked = self.linked_address(&anchor.name).or_else(|| match &*anchor.name {
                b"_text" => Some(vmlinux.first_load_address()),
                b"_stext" => Some(vmlinux.elf()?.section(".text")?.address),
                _ => None,
            });
            Some(anchor.address.wrapping_sub(linked?))
        };
        *self.slide.get_or_init(measure)
    }

    /// How far the kernel is taken to be from the addresses in vmlinux.
    pub fn slide(&self) -> u64 {
        self.measured_slide().unwrap_or(0)
    }

    /// The entry trampolines, if `address` is in their alias.
    fn trampolines_at(&self, address: Address) -> Option<&Trampolines> {
        let linked = address.0.wrapping_sub(self.slide());
        let holds = |image: &Image, address| image.segments().iter().any(|segment| segment.holds_address(address));
        // Nearly every address is in the image, and then the trampolines need not be looked for.
        if self.vmlinux.described_by.as_ref().is_some_and(|vmlinux| holds(vmlinux, linked))
            || self.kcore.as_ref().is_some_and(|kcore| holds(kcore, address.0))
        {
            return None;
        }
        let trampolines = self.trampolines.get_or_init(|| Trampolines::find(self)).as_ref();
        trampolines.filter(|trampolines| trampolines.original(address).is_some())
    }

    /// The run-time address in the kernel's image of the bytes at `address`. Only KPTI's trampolines have two.
    pub fn unaliased(&self, address: Address) -> Address {
        self.trampolines_at(address).and_then(|trampolines| trampolines.original(address)).unwrap_or(address)
    }

    pub fn elf_address(&self, address: Address) -> Option<u64> {
        self.vmlinux.described_by.as_ref().map(|_| self.unaliased(address).0.wrapping_sub(self.slide()))
    }

    /// The offset in vmlinux.
    pub fn file_offset(&self, address: Address) -> Option<u64> {
        self.vmlinux.described_by.as_ref()?.file_offset(self.elf_address(address)?)
    }

    /// The code in kcore.
    pub fn running_code(&self, address: Address) -> Option<Code> {
        segment_code(self.kcore.as_ref()?, 0, address)
    }

    fn unaliased_code(&self, address: Address) -> Option<Code> {
        self.running_code(address).or_else(|| segment_code(self.vmlinux.code.as_ref().ok()?, self.slide(), address))
    }

    pub fn code_at(&self, address: Address) -> Option<Code> {
        match self.trampolines_at(address) {
            Some(trampolines) => {
                trampolines.at_alias(&self.unaliased_code(trampolines.original(address)?)?)?.holding(address)
            }
            None => self.unaliased_code(address),
        }
    }

    /// The code at an address outside the kernel's mapping, for which it must be known where vmlinux lay.
    pub fn unmapped_code(&self, address: Address) -> Option<Code> {
        let is_placed = self.vmlinux.code.is_err() || self.measured_slide().is_some();
        let code = if is_placed { self.code_at(address) } else { self.running_code(address) }?;
        // Compiled code that was freed before kcore was saved has been overwritten with `brk #0x100`.
        const FREED_CODE: [u8; 4] = 0xd420_2000_u32.to_le_bytes();
        let is_freed = code.bytes.at_most(address.offset_from(code.start), 4).is_some_and(|word| *word == FREED_CODE);
        (!is_freed).then_some(code)
    }

    pub fn symbol(&self, address: Address) -> Option<Symbol<'_>> {
        let original = self.unaliased(address);
        let linked = || {
            let table = self.vmlinux.described_by.as_ref()?.symbols(SymbolOwner::Kernel);
            table.find(self.file_offset(original)?, original)
        };
        let listed = || self.kallsyms.symbol(original);
        let mut symbol = if self.kallsyms.is_named() { listed().or_else(linked) } else { linked().or_else(listed) }?;
        let to_alias = address.offset_from(original);
        symbol.start = symbol.start.plus(to_alias);
        symbol.end = symbol.end.plus(to_alias);
        Some(symbol)
    }

    fn own_exports(&self) -> &Exports {
        self.own_exports.get_or_init(|| {
            let mut exports = Exports::default();
            if let Some(file) = self.vmlinux.described_by.as_ref().and_then(|vmlinux| vmlinux.symbol_file()) {
                let table = file.static_symbols();
                let globals = table.symbols.iter().filter(|symbol| symbol.binding != object::elf::STB_LOCAL);
                for symbol in globals.filter(|symbol| symbol.section.is_some()) {
                    if let Some(name) = table.name(symbol) {
                        exports.add(until_nul(&name), Address(symbol.value).plus(self.slide()));
                    }
                }
            } else {
                let globals = self.kallsyms.lines().filter(|line| matches!(line.letter, b'T' | b'W'));
                for line in globals.filter(|line| line.module.is_none()) {
                    exports.add(line.name, Address(line.address));
                }
            }
            exports
        })
    }

    /// Whether it is known which functions the kernel itself offers to modules.
    pub fn knows_own_exports(&self) -> bool {
        !self.own_exports().0.is_empty()
    }

    /// The run-time address of a global function of the kernel, or else of a module that kallsyms lists, unless
    /// several have that name.
    pub fn export(&self, name: &[u8]) -> Option<Address> {
        // kallsyms marks a module's exports as global only in some kernels.
        let of_modules = || {
            let mut exports = Exports::default();
            self.kallsyms.module_lines().for_each(|line| exports.add(line.name, Address(line.address)));
            exports
        };
        *self.own_exports().0.get(name).or_else(|| self.module_exports.get_or_init(of_modules).0.get(name))?
    }
}

/// The segment around `address`, for an image that runs `slide` past its ELF addresses.
fn segment_code(image: &Image, slide: u64, address: Address) -> Option<Code> {
    let segment = image.segments().iter().find(|segment| segment.holds_address(address.0.wrapping_sub(slide)))?;
    let bytes = image.bytes().at_most(segment.file_offset, segment.file_size)?;
    Code { start: Address(segment.address).plus(slide), bytes }.holding(address)
}
