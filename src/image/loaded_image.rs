//! Answers questions about run-time addresses within one mapping.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::catalogue::Catalogue;
use super::file::MappingFiles;
use super::kernel::Kernel;
use super::module::Module;
use super::search::{OpenedFile, open};
use super::symbols::{self, Symbol, SymbolOwner, SymbolTable};
use super::{Code, Image, Missing, SourceLine};
use crate::base::{Address, Escaped, Mapping, MappingKind, Pid};
use crate::platform;

/// How a mapping's addresses lead to bytes and symbols.
enum AddressLayout {
    /// The file from the mapping's offset on.
    File,
    /// A snapshot's dump, whose bytes are those of the mapping.
    Dump,
    Kernel(Arc<Kernel>),
    Module(Arc<Kernel>, Option<Module>),
    /// Memory with no file, and the symbols that a JIT compiler listed for it.
    Anonymous(OnceLock<SymbolTable>),
}

struct Resolved {
    finding: MappingFiles,
    layout: AddressLayout,
}

/// A mapping together with its image, or with the reason that there is none.
pub struct LoadedImage {
    mapping: Arc<Mapping>,
    name: String,
    catalogue: Arc<Catalogue>,
    resolved: OnceLock<Resolved>,
}

/// Memory that perf names after its process's list of JIT symbols.
fn is_process_memory(mapping: &Mapping) -> bool {
    const PREFIXES: [&str; 6] = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]", "[stack"];
    matches!(mapping.kind, MappingKind::User)
        && PREFIXES.iter().any(|prefix| mapping.path.starts_with(prefix.as_bytes()))
}

fn is_anonymous(mapping: &Mapping) -> bool {
    const PREFIXES: [&str; 3] = ["/memfd:", "/dev/ashmem", "[anon"];
    is_process_memory(mapping)
        || mapping.path.is_empty()
        || PREFIXES.iter().any(|prefix| mapping.path.starts_with(prefix.as_bytes()))
}

fn jit_map_path(mapping: &Arc<Mapping>, catalogue: &Catalogue) -> Option<String> {
    let Pid(pid) = is_process_memory(mapping).then(|| catalogue.owner(mapping))??;
    Some(format!("/tmp/perf-{pid}.map"))
}

fn display_name(mapping: &Mapping) -> String {
    let path = &*mapping.path;
    match mapping.kind {
        // What follows the bracket is the symbol that the mapping starts at.
        MappingKind::Kernel => Escaped(path.split_inclusive(|&byte| byte == b']').next().unwrap_or(path)).to_string(),
        // perf knows a module by its path only if the recording's list of build IDs has it.
        MappingKind::Module if mapping.build_id.is_none() && path.starts_with(b"/") => {
            let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            let stem = &file[..memchr::memmem::rfind(file, b".ko").unwrap_or(file.len())];
            format!("[{}]", Escaped(stem)).replace('-', "_")
        }
        _ => Escaped(path).to_string(),
    }
}

impl LoadedImage {
    pub(super) fn new(mapping: Arc<Mapping>, catalogue: Arc<Catalogue>) -> Self {
        let name = jit_map_path(&mapping, &catalogue).unwrap_or_else(|| display_name(&mapping));
        Self { name, mapping, catalogue, resolved: OnceLock::new() }
    }

    pub fn mapping(&self) -> &Arc<Mapping> {
        &self.mapping
    }

    /// What perf prints as the dso, escaped.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What perf prints as the dso when `dsoff` follows it: a file's path rather than a name in
    /// brackets. `None` where there is no file for an offset to be in, and perf prints [`Self::name`] alone.
    pub fn name_before_offset(&self) -> Option<Cow<'_, str>> {
        let Resolved { finding, layout } = self.resolved();
        match layout {
            AddressLayout::Kernel(_) => {
                let found = finding.described_by.as_ref()?.path();
                let under_symfs =
                    self.catalogue.search.options.symfs.as_ref().and_then(|root| found.strip_prefix(root).ok());
                let is_named = self.catalogue.search.options.vmlinux.as_deref() == Some(found);
                let path = under_symfs.filter(|_| !is_named).unwrap_or(found);
                Some(Escaped(path.as_os_str().as_encoded_bytes()).to_string().into())
            }
            AddressLayout::Module(..) => Some(Escaped(&self.mapping.path).to_string().into()),
            AddressLayout::Anonymous(table) if !table.get_or_init(|| self.jit_symbols()).is_empty() => None,
            _ => Some(self.name().into()),
        }
    }

    /// For the kernel and modules it is kcore only when their own file is missing.
    pub fn image(&self) -> Result<&Arc<Image>, &Missing> {
        let Resolved { finding, layout } = self.resolved();
        finding.code.as_ref().or_else(|missing| match layout {
            AddressLayout::Kernel(kernel) | AddressLayout::Module(kernel, _) => kernel.kcore.as_ref().ok_or(missing),
            _ => Err(missing),
        })
    }

    /// The file that gives its code, or else its symbols, as one for another architecture does.
    pub fn file(&self) -> Result<&Arc<Image>, &Missing> {
        let for_symbols =
            self.resolved().finding.described_by.as_ref().filter(|_| self.catalogue.hints.any_architecture);
        self.image().or_else(|missing| for_symbols.ok_or(missing))
    }

    /// The largest contiguous readable span around `address`, within the mapping.
    pub fn code_at(&self, address: Address) -> Option<Code> {
        if !self.mapping.contains(address) {
            return None;
        }
        let Resolved { finding, layout } = self.resolved();
        let from = |offset| {
            let bytes = finding.code.as_ref().ok()?.bytes().at_most(offset, self.mapping.len)?;
            Code { start: self.mapping.start, bytes }.holding(address)
        };
        let code = match layout {
            AddressLayout::File => from(self.mapping.file_offset),
            AddressLayout::Dump => from(0),
            AddressLayout::Kernel(kernel) => kernel.code_at(address),
            AddressLayout::Module(kernel, module) => kernel
                .running_code(address)
                .or_else(|| module.as_ref().filter(|_| finding.code.is_ok())?.code_at(address)),
            AddressLayout::Anonymous(_) => None,
        };
        code?.within(&self.mapping, address)
    }

    /// There can be a symbol where there is no code.
    pub fn symbol(&self, address: Address) -> Option<Symbol<'_>> {
        let Resolved { finding, layout } = self.resolved();
        let in_file = |owner| finding.described_by.as_ref()?.symbols(owner).find(self.file_offset(address)?, address);
        match layout {
            AddressLayout::File => in_file(SymbolOwner::User),
            AddressLayout::Dump => None,
            AddressLayout::Kernel(kernel) => kernel.symbol(address),
            AddressLayout::Module(kernel, _) => in_file(SymbolOwner::Kernel).or_else(|| kernel.listed_symbol(address)),
            AddressLayout::Anonymous(table) => table.get_or_init(|| self.jit_symbols()).find(address.0, address),
        }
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
            AddressLayout::File => Some(into_mapping.wrapping_add(self.mapping.file_offset)),
            AddressLayout::Dump | AddressLayout::Module(_, None) => Some(into_mapping),
            AddressLayout::Kernel(kernel) => kernel.file_offset(address),
            AddressLayout::Module(_, Some(module)) => module.file_offset(address),
            AddressLayout::Anonymous(_) => None,
        }
    }

    fn jit_symbols(&self) -> SymbolTable {
        let Some(path) = jit_map_path(&self.mapping, &self.catalogue).map(PathBuf::from) else {
            return SymbolTable::default();
        };
        let places = [self.catalogue.search.rooted(&path), path];
        let file = places.iter().find_map(|path| open(path).ok());
        file.map(|file| symbols::of_jit_map(&file.bytes)).unwrap_or_default()
    }

    fn resolved(&self) -> &Resolved {
        self.resolved.get_or_init(|| {
            let (mapping, catalogue) = (&*self.mapping, &*self.catalogue);
            let (finding, layout) = match &mapping.kind {
                MappingKind::User if is_anonymous(mapping) => {
                    (MappingFiles::of(Err(Missing::Anonymous)), AddressLayout::Anonymous(OnceLock::new()))
                }
                MappingKind::User => (catalogue.find(mapping), AddressLayout::File),
                MappingKind::Dump(bytes) => {
                    let file = |bytes| OpenedFile { path: platform::recorded_path(&mapping.path), bytes, elf: None };
                    let image = bytes.clone().map(|bytes| catalogue.unshared_image(file(bytes), &mapping.path));
                    (MappingFiles::of(image.ok_or(Missing::NotFound)), AddressLayout::Dump)
                }
                MappingKind::Kernel => {
                    let kernel = catalogue.kernel(Some(mapping));
                    (kernel.vmlinux.clone(), AddressLayout::Kernel(kernel))
                }
                MappingKind::Module => self.load_module(),
            };
            Resolved { finding, layout }
        })
    }

    fn load_module(&self) -> (MappingFiles, AddressLayout) {
        let hints = &self.catalogue.hints;
        let kernel = self.catalogue.kernel(hints.kernel.as_deref());
        let finding = self.catalogue.find(&self.mapping);
        let Some(image) = &finding.described_by else { return (finding, AddressLayout::Module(kernel, None)) };
        let text_offset = hints.module_text_offsets.iter().find(|(path, _)| *path == self.mapping.path);
        let text_offset = text_offset.map(|&(_, offset)| offset);
        match image.elf().and_then(|file| Module::load(file, &self.mapping, text_offset, &kernel)) {
            Some(module) => (finding, AddressLayout::Module(kernel, Some(module))),
            None => {
                let missing = Missing::UnknownModuleLayout { path: image.path().to_owned() };
                (MappingFiles::of(Err(missing)), AddressLayout::Module(kernel, None))
            }
        }
    }
}

impl fmt::Debug for LoadedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LoadedImage({} at {:#x})", self.name, self.mapping.start)
    }
}
