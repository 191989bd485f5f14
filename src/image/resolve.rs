//! Finds the files of one mapping, and works out how its addresses lead into them.

use std::sync::Arc;

use super::catalogue::Catalogue;
use super::file::MappingFiles;
use super::kernel::Kernel;
use super::module::Module;
use super::search::OpenedFile;
use super::symbols::{self, SymbolTable};
use super::{Image, Missing};
use crate::base::{Mapping, MappingKind, Pid, SharedBytes};
use crate::platform;

/// How a mapping's addresses lead to bytes and symbols.
pub enum AddressLayout {
    /// The file from the mapping's offset on.
    File,
    /// A library that Android mapped straight out of its APK, from `offset` in the library on.
    Member {
        path: Arc<[u8]>,
        offset: u64,
    },
    /// A dump, whose bytes are those of the mapping. Only kallsyms can name its code.
    Dump(Arc<Kernel>),
    /// These bytes, which the file describes from the mapping's offset on. kallsyms names what the file does not.
    Firmware(SharedBytes, Arc<Kernel>),
    Kernel(Arc<Kernel>),
    Module(Arc<Kernel>, Option<Module>),
    /// Code that the kernel made, from the recording or else from kcore.
    Generated(Arc<Kernel>, SymbolTable),
    /// Memory with no file, and the symbols that a JIT compiler listed for it.
    Anonymous(Option<Arc<SymbolTable>>),
}

/// What was found for a mapping.
pub struct Resolved {
    pub finding: MappingFiles,
    pub layout: AddressLayout,
    /// kcore, if it holds code of the mapping. Each mapping has an image of its own, since each is a binary of its own.
    pub kcore: Option<Arc<Image>>,
}

/// The file in which a JIT compiler would list its symbols for a mapping of anonymous memory.
pub fn jit_map_path(mapping: &Arc<Mapping>, catalogue: &Catalogue) -> Option<String> {
    let Pid(pid) = mapping.is_process_memory().then(|| catalogue.owner(mapping))??;
    Some(format!("/tmp/perf-{pid}.map"))
}

impl Resolved {
    pub fn new(mapping: &Arc<Mapping>, catalogue: &Catalogue) -> Self {
        let in_memory = |bytes: Option<SharedBytes>, otherwise| {
            let file = |bytes| OpenedFile { path: platform::recorded_path(&mapping.path), bytes, elf: None };
            MappingFiles::of(bytes.map(|bytes| catalogue.unshared_image(file(bytes), &mapping.path)).ok_or(otherwise))
        };
        let traced_kernel = || catalogue.kernel(catalogue.hints.kernel.as_deref());
        let (finding, layout) = match &mapping.kind {
            MappingKind::User if mapping.is_anonymous() => {
                let symbols = jit_map_path(mapping, catalogue).map(|path| catalogue.jit_map(path.into()));
                (MappingFiles::of(Err(Missing::Anonymous)), AddressLayout::Anonymous(symbols))
            }
            MappingKind::User => {
                let finding = catalogue.find(mapping);
                member(&finding, mapping, catalogue).unwrap_or((finding, AddressLayout::File))
            }
            MappingKind::Dump(bytes) => {
                (in_memory(bytes.clone(), Missing::NotFound), AddressLayout::Dump(traced_kernel()))
            }
            MappingKind::Firmware { elf, code } => {
                let file = OpenedFile::new(platform::recorded_path(&mapping.path), elf.clone());
                let finding = MappingFiles::of(Ok(catalogue.image(file, mapping)));
                (finding, AddressLayout::Firmware(code.clone(), traced_kernel()))
            }
            MappingKind::Kernel => {
                let kernel = catalogue.kernel(Some(mapping));
                (kernel.vmlinux.clone(), AddressLayout::Kernel(kernel))
            }
            MappingKind::Module => module(mapping, traced_kernel(), catalogue),
            MappingKind::Generated => (
                in_memory(catalogue.bpf_code(mapping), Missing::Generated),
                AddressLayout::Generated(traced_kernel(), symbols::of_generated_code(mapping)),
            ),
        };
        let kcore = match &layout {
            AddressLayout::Kernel(kernel) => kernel.kcore.clone(),
            AddressLayout::Module(kernel, _) | AddressLayout::Generated(kernel, _) => {
                kernel.kcore.as_ref().filter(|kcore| overlaps(kcore, mapping)).map(|kcore| Arc::new(kcore.duplicate()))
            }
            _ => None,
        };
        Self { finding, layout, kcore }
    }
}

fn overlaps(kcore: &Image, mapping: &Mapping) -> bool {
    let addresses = mapping.start.0..mapping.addresses().end.0;
    kcore
        .segments()
        .iter()
        .any(|segment| segment.holds_address(addresses.start) || addresses.contains(&segment.address))
}

/// The library that is stored at the mapping's offset, if its file is an archive.
fn member(finding: &MappingFiles, mapping: &Mapping, catalogue: &Catalogue) -> Option<(MappingFiles, AddressLayout)> {
    let archive = finding.code.as_ref().ok()?;
    let member = archive.member_at(mapping.file_offset)?;
    let path = Arc::from([&mapping.path[..], b"!/", member.name.as_bytes()].concat());
    let library = catalogue.member(archive, member, &path)?;
    Some((MappingFiles::of(Ok(library)), AddressLayout::Member { path, offset: mapping.file_offset - member.offset }))
}

fn module(mapping: &Mapping, kernel: Arc<Kernel>, catalogue: &Catalogue) -> (MappingFiles, AddressLayout) {
    let finding = catalogue.find(mapping);
    let Some(image) = &finding.described_by else { return (finding, AddressLayout::Module(kernel, None)) };
    match image.elf().and_then(|file| Module::load(file, mapping, &kernel, catalogue)) {
        Some(module) => (finding, AddressLayout::Module(kernel, Some(module))),
        None => {
            let missing = Missing::UnknownModuleLayout { path: image.path().to_owned() };
            (MappingFiles::of(Err(missing)), AddressLayout::Module(kernel, None))
        }
    }
}
