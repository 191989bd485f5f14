//! Rebuilds a kernel module's code as the kernel loaded it.
//!
//! A `.ko` file is not linked: it does not say where its sections were put, and its branches to other sections and to
//! the kernel hold no target yet. [`layout`] works out the former, with the [`loader`]'s rules, and [`link`] the latter.

mod layout;
mod link;
mod loader;

use std::sync::Arc;

use layout::LoadedLayout;
use link::{SymbolPlace, link};
use object::elf;
use rustc_hash::FxHashMap;

use super::Code;
use super::catalogue::Catalogue;
use super::elf::{Elf, RawSymbol};
use super::kernel::Kernel;
use crate::base::{Address, Mapping, until_nul};

/// How far an A64 branch reaches in each direction.
const BRANCH_REACH: u64 = 1 << 27;
/// A module that claims more dependencies than this is damaged.
const MOST_DEPENDENCIES: usize = 64;

/// The kernel's name for the module in a mapping, which is recorded as a path or as a name in brackets.
pub fn module_name(mapping: &Mapping) -> Vec<u8> {
    let name = match &*mapping.path {
        [b'[', name @ .., b']'] => name,
        _ => {
            let file = mapping.file_name();
            &file[..memchr::memmem::rfind(file, b".ko").unwrap_or(file.len())]
        }
    };
    with_underscores(name)
}

fn with_underscores(name: &[u8]) -> Vec<u8> {
    name.iter().map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}

/// The value of an entry in a module's `.modinfo`.
fn module_info(file: &Elf, key: &str) -> Option<Vec<u8>> {
    let entries = file.data(file.section(".modinfo")?)?;
    let value =
        entries.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(key.as_bytes())?.strip_prefix(b"="));
    value.map(<[u8]>::to_vec)
}

/// A kernel module's code, laid out at the addresses where it ran.
pub struct Module {
    layout: LoadedLayout,
    /// The code between the branches whose targets are unknown, by address.
    spans: Vec<Code>,
}

impl Module {
    /// `None` if there is no telling where any of its code was.
    pub fn load(file: &Elf, mapping: &Mapping, kernel: &Kernel, catalogue: &Catalogue) -> Option<Self> {
        let table = file.static_symbols();
        let layout = LoadedLayout::of(file, &table, mapping, kernel, &catalogue.hints)?;
        let imports = exports_of_dependencies(file, kernel, catalogue);
        let is_near = |other: &Arc<Mapping>| {
            other.start.0.abs_diff(mapping.start.0).saturating_add(other.len.max(mapping.len)) < BRANCH_REACH
        };
        let modules_are_near = catalogue.hints.modules.iter().all(is_near);
        let target = |symbol: &RawSymbol| {
            if let Some(section) = symbol.section {
                let start = layout.start_of(section);
                return start.map_or(SymbolPlace::Near, |start| SymbolPlace::At(start.plus(symbol.value)));
            }
            let name = table.name(symbol);
            let name = name.as_deref().map_or(&[][..], until_nul);
            match imports.get(name).copied().or_else(|| kernel.export(name)) {
                Some(address) => SymbolPlace::At(address),
                // What the kernel does not have is in another module.
                None if modules_are_near && kernel.knows_own_exports() => SymbolPlace::Near,
                None => SymbolPlace::Unknown,
            }
        };
        let mut spans =
            link(file, &table, &layout, |index| table.symbols.get(index).map_or(SymbolPlace::Unknown, target));
        spans.sort_by_key(|span| span.start);
        Some(Self { layout, spans })
    }

    pub fn code_at(&self, address: Address) -> Option<Code> {
        let after = self.spans.partition_point(|span| span.start <= address);
        self.spans[..after].last()?.clone().holding(address)
    }

    pub fn file_offset(&self, address: Address) -> Option<u64> {
        let section = self.layout.sections.iter().find(|section| address.offset_from(section.start) < section.size)?;
        section.file_offset.checked_add(address.offset_from(section.start))
    }

    /// The run-time address of the section of code with this number.
    pub fn section_start(&self, index: usize) -> Option<Address> {
        self.layout.start_of(index)
    }
}

/// The global functions of the modules that `file` depends on, as far as their own files are at hand.
fn exports_of_dependencies(file: &Elf, kernel: &Kernel, catalogue: &Catalogue) -> FxHashMap<Vec<u8>, Address> {
    let mut exports = FxHashMap::default();
    let names = module_info(file, "depends").unwrap_or_default();
    for name in names.split(|&byte| byte == b',').take(MOST_DEPENDENCIES).map(with_underscores) {
        let Some(mapping) = catalogue.hints.modules.iter().find(|other| module_name(other) == name) else { continue };
        let image = catalogue.find(mapping).described_by;
        let Some(file) = image.as_ref().and_then(|image| image.elf()) else { continue };
        let table = file.static_symbols();
        let Some(layout) = LoadedLayout::of(file, &table, mapping, kernel, &catalogue.hints) else { continue };
        let placed = |symbol: &RawSymbol| {
            let address = layout.start_of(symbol.section?)?.plus(symbol.value);
            Some((until_nul(&table.name(symbol)?).to_vec(), address))
        };
        exports.extend(table.symbols.iter().filter(|symbol| symbol.binding == elf::STB_GLOBAL).filter_map(placed));
    }
    exports
}
