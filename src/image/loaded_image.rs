//! Answers questions about run-time addresses within one mapping.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::catalogue::Catalogue;
use super::elf::Elf;
use super::module::module_name;
use super::resolve::{AddressLayout, Resolved, jit_map_path};
use super::symbols::{Symbol, SymbolOwner};
use super::{Code, Image, Missing, RecordedHints, SearchOptions, SourceLine};
use crate::base::{Address, Escaped, Mapping, MappingKind};
use crate::perf_data::Feature;

/// A file is cut into spans at multiples of this, so that no A64 instruction lies across a cut.
const SPAN_ALIGNMENT: u64 = 64;

/// A mapping together with its image, or with the reason that there is none.
pub struct LoadedImage {
    mapping: Arc<Mapping>,
    name: String,
    pub(super) catalogue: Arc<Catalogue>,
    pub(super) resolved: OnceLock<Resolved>,
}

/// What follows the bracket in the kernel's path is the symbol that the mapping starts at.
fn kernel_name(path: &[u8]) -> &[u8] {
    path.split_inclusive(|&byte| byte == b']').next().unwrap_or(path)
}

fn display_name(mapping: &Mapping, hints: &RecordedHints) -> String {
    let path = &*mapping.path;
    let is_listed = || {
        let list = hints.features.get(Feature::BUILD_ID).unwrap_or_default();
        mapping.build_id.is_some() && memchr::memmem::find(list, &[path, b"\0"].concat()).is_some()
    };
    match mapping.kind {
        MappingKind::Kernel => Escaped(kernel_name(path)).to_string(),
        // perf knows a module by its path only if the recording's list of build IDs has it.
        MappingKind::Module if path.starts_with(b"/") && !is_listed() => {
            format!("[{}]", Escaped(&module_name(mapping)))
        }
        _ => Escaped(path).to_string(),
    }
}

impl LoadedImage {
    pub(super) fn new(mapping: Arc<Mapping>, catalogue: Arc<Catalogue>) -> Self {
        let name = jit_map_path(&mapping, &catalogue).unwrap_or_else(|| display_name(&mapping, &catalogue.hints));
        Self { name, mapping, catalogue, resolved: OnceLock::new() }
    }

    pub fn mapping(&self) -> &Arc<Mapping> {
        &self.mapping
    }

    /// Where the user said to look for its file.
    pub fn search_options(&self) -> &SearchOptions {
        &self.catalogue.search.options
    }

    /// What its recording holds that helps to find code.
    pub fn hints(&self) -> &RecordedHints {
        &self.catalogue.hints
    }

    /// The name of the binary in a profile, escaped: a module's path, and `ARCHIVE!/MEMBER` for a library in an APK.
    pub fn binary_name(&self) -> String {
        match &self.resolved().layout {
            AddressLayout::Module(..) => Escaped(&self.mapping.path).to_string(),
            AddressLayout::Member { path, .. } => Escaped(path).to_string(),
            _ => self.name.clone(),
        }
    }

    /// What perf prints as the dso, escaped.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What perf prints as the dso when `dsoff` follows it: a file's path rather than a name in
    /// brackets. `None` where there is no file for an offset to be in, and perf prints [`Self::name`] alone.
    pub fn name_before_offset(&self) -> Option<Cow<'_, str>> {
        let Resolved { finding, layout, .. } = self.resolved();
        match layout {
            AddressLayout::Kernel(_) => {
                let found = finding.described_by.as_ref()?.path();
                let under_symfs =
                    self.catalogue.search.options.symfs.as_ref().and_then(|root| found.strip_prefix(root).ok());
                let is_named = self.catalogue.search.options.vmlinux.as_deref() == Some(found);
                let path = under_symfs.filter(|_| !is_named).unwrap_or(found);
                Some(Escaped::path(path).to_string().into())
            }
            AddressLayout::Module(..) => Some(Escaped(&self.mapping.path).to_string().into()),
            AddressLayout::Anonymous(Some(table)) if !table.is_empty() => None,
            _ => Some(self.name().into()),
        }
    }

    /// For the kernel and modules it is kcore only when their own file is missing.
    pub fn image(&self) -> Result<&Arc<Image>, &Missing> {
        let Resolved { finding, kcore, .. } = self.resolved();
        finding.code.as_ref().or_else(|missing| kcore.as_ref().ok_or(missing))
    }

    /// Whether its code is read from kcore, as it ran.
    pub fn is_in_kcore(&self) -> bool {
        self.resolved().kcore.is_some()
    }

    /// The file that gives its code, or else its symbols, as one for another architecture does.
    pub fn file(&self) -> Result<&Arc<Image>, &Missing> {
        let for_symbols =
            self.resolved().finding.described_by.as_ref().filter(|_| self.catalogue.hints.any_architecture);
        self.image().or_else(|missing| for_symbols.ok_or(missing))
    }

    /// A contiguous readable span around `address`, within the mapping. Only the kernel has code outside its
    /// mapping: whatever else kcore or vmlinux holds, and the alias of its entry trampolines.
    pub fn code_at(&self, address: Address) -> Option<Code> {
        let Resolved { finding, layout, .. } = self.resolved();
        if !self.mapping.contains(address) {
            let AddressLayout::Kernel(kernel) = layout else { return None };
            return kernel.unmapped_code(address);
        }
        let from = |offset| {
            let image = finding.code.as_ref().ok()?;
            let bytes = image.bytes().at_most(offset, self.mapping.len)?;
            let whole = Code { start: self.mapping.start, bytes }.holding(address)?;
            // Block tables take several times the size of their span, so headers and data get spans of their own.
            let Some(code) = image.elf().and_then(Elf::code_offsets) else { return Some(whole) };
            let (start, end) = (code.start / SPAN_ALIGNMENT, code.end.div_ceil(SPAN_ALIGNMENT));
            whole.cut_at([start, end].map(|cut| cut.saturating_mul(SPAN_ALIGNMENT).saturating_sub(offset)), address)
        };
        let code = match layout {
            AddressLayout::File => from(self.mapping.file_offset),
            AddressLayout::Member { offset, .. } => from(*offset),
            AddressLayout::Dump(_) => from(0),
            AddressLayout::Firmware(bytes, _) => {
                Code { start: self.mapping.start, bytes: bytes.clone() }.holding(address)
            }
            AddressLayout::Kernel(kernel) => kernel.code_at(address),
            AddressLayout::Module(kernel, module) => kernel
                .running_code(address)
                .or_else(|| module.as_ref().filter(|_| finding.code.is_ok())?.code_at(address)),
            AddressLayout::Generated(kernel, _) => from(0).or_else(|| kernel.running_code(address)),
            AddressLayout::Anonymous(_) => None,
        };
        code?.within(&self.mapping, address)
    }

    /// There can be a symbol where there is no code.
    pub fn symbol(&self, address: Address) -> Option<Symbol<'_>> {
        let (Resolved { finding, layout, .. }, mapping) = (self.resolved(), &*self.mapping);
        let in_file = |owner| finding.described_by.as_ref()?.symbols(owner).find(self.file_offset(address)?, address);
        // The last symbol of one module is taken to reach some way, and must not name an address in the next.
        let is_own = |symbol: &Symbol| mapping.contains(symbol.start);
        let symbol = match layout {
            AddressLayout::File | AddressLayout::Member { .. } => in_file(SymbolOwner::User),
            AddressLayout::Dump(kernel) => kernel.kallsyms.symbol(address),
            AddressLayout::Firmware(_, kernel) => {
                in_file(SymbolOwner::User).or_else(|| kernel.kallsyms.symbol(address))
            }
            AddressLayout::Kernel(kernel) => kernel.symbol(address),
            AddressLayout::Module(kernel, _) => {
                in_file(SymbolOwner::Kernel).or_else(|| kernel.kallsyms.symbol(address).filter(is_own))
            }
            // simpleperf has one mapping for all BPF programs, and perf has one for each function.
            AddressLayout::Generated(kernel, _) if mapping.path.starts_with(b"[") => kernel.kallsyms.symbol(address),
            AddressLayout::Generated(_, table) => table.find(address.0, address),
            AddressLayout::Anonymous(table) => table.as_ref().and_then(|table| table.find(address.0, address)),
        };
        symbol.or_else(|| {
            let path =
                if matches!(mapping.kind, MappingKind::Kernel) { kernel_name(&mapping.path) } else { &mapping.path };
            self.catalogue.stored_symbols(path)?.find(mapping, address)
        })
    }

    /// The line that the code at an address came from: in the inlined function, where there is one.
    pub fn source_line(&self, address: Address) -> Option<SourceLine> {
        self.image().ok()?.source_line(self.elf_address(address)?)
    }

    /// What perf prints for `dsoff`: the offset in the file, or the address where there is no file.
    pub fn dso_offset(&self, address: Address) -> u64 {
        self.file_offset(address).unwrap_or(address.0)
    }

    /// The address in the ELF file, with the load bias removed. A module has them only for `.text`.
    pub fn elf_address(&self, address: Address) -> Option<u64> {
        match self.resolved() {
            Resolved { layout: AddressLayout::Kernel(kernel), .. } => kernel.elf_address(address),
            Resolved { finding, .. } => finding.described_by.as_ref()?.elf_address(self.file_offset(address)?),
        }
    }

    fn file_offset(&self, address: Address) -> Option<u64> {
        let into_mapping = address.offset_from(self.mapping.start);
        match &self.resolved().layout {
            AddressLayout::File | AddressLayout::Firmware(..) => {
                Some(into_mapping.wrapping_add(self.mapping.file_offset))
            }
            AddressLayout::Member { offset, .. } => Some(into_mapping.wrapping_add(*offset)),
            AddressLayout::Dump(_) | AddressLayout::Generated(..) | AddressLayout::Module(_, None) => {
                Some(into_mapping)
            }
            AddressLayout::Kernel(kernel) => kernel.file_offset(address),
            AddressLayout::Module(_, Some(module)) => module.file_offset(address),
            AddressLayout::Anonymous(_) => None,
        }
    }

    pub(super) fn resolved(&self) -> &Resolved {
        self.resolved.get_or_init(|| Resolved::new(&self.mapping, &self.catalogue))
    }
}

impl fmt::Debug for LoadedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LoadedImage({} at {:#x})", self.name, self.mapping.start)
    }
}
