//! Combines the sources of a kernel's code and symbols: kcore, vmlinux and kallsyms.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::file::MappingFiles;
use super::search::{Search, open, read_text};
use super::symbols::{self, Symbol, SymbolOwner, SymbolTable};
use super::{Code, Image, RecordedHints};
use crate::base::{Address, BuildId, Mapping, SharedBytes, until_nul};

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

/// Where to get kallsyms, which is large and often not needed.
struct Kallsyms {
    search: Arc<Search>,
    kcore_dir: Option<PathBuf>,
    recorded: Option<SharedBytes>,
    build_id: Option<BuildId>,
}

impl Kallsyms {
    fn read(&self) -> Option<SharedBytes> {
        let regular = |path: PathBuf| Some(open(&path).ok()?.bytes);
        (self.search.options.kallsyms.as_ref().and_then(|path| read_text(path).ok()))
            .or_else(|| regular(self.kcore_dir.as_ref()?.join("kallsyms")))
            .or_else(|| self.recorded.clone())
            .or_else(|| self.search.cached(self.build_id, &["kallsyms"]).into_iter().find_map(regular))
    }
}

/// Refuses a kallsyms file that would name nothing. A pipe passes, since it can be read only once.
pub fn check_kallsyms(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    if (metadata.is_file() || metadata.is_dir()) && symbols::kallsyms_lines(&read_text(path)?).next().is_none() {
        return Err(io::Error::other(
            "it has no line `ADDRESS TYPE NAME` with an address other than 0; copy /proc/kallsyms as root",
        ));
    }
    Ok(())
}

/// A kallsyms file, which may come from another boot of the same kernel.
struct SymbolList {
    text: SharedBytes,
    /// What to add to its addresses.
    shift: u64,
}

/// The traced kernel's code and symbols, from whichever of kcore, vmlinux and kallsyms there are.
pub struct Kernel {
    pub vmlinux: MappingFiles,
    /// The memory of the running kernel, with its modules and all that it patched.
    pub kcore: Option<Arc<Image>>,
    anchor: Option<Anchor>,
    source: Kallsyms,
    slide: OnceLock<u64>,
    list: OnceLock<Option<SymbolList>>,
    listed: OnceLock<SymbolTable>,
    exports: OnceLock<FxHashMap<Vec<u8>, Option<u64>>>,
}

impl Kernel {
    pub fn new(vmlinux: MappingFiles, mapping: Option<&Mapping>, search: &Arc<Search>, hints: &RecordedHints) -> Self {
        let kcore = hints.kcore_dir.as_ref().and_then(|folder| open(&folder.join("kcore")).ok());
        let kcore = kcore.filter(|file| file.elf.as_ref().is_some_and(|elf| elf.is_arm()));
        Self {
            vmlinux,
            kcore: kcore.map(|file| Arc::new(Image::new(file, Arc::from(&b"/proc/kcore"[..]), Arc::clone(search)))),
            anchor: mapping.and_then(Anchor::of),
            source: Kallsyms {
                search: Arc::clone(search),
                kcore_dir: hints.kcore_dir.clone(),
                recorded: hints.kallsyms.clone(),
                build_id: mapping.and_then(|mapping| mapping.build_id),
            },
            slide: OnceLock::new(),
            list: OnceLock::new(),
            listed: OnceLock::new(),
            exports: OnceLock::new(),
        }
    }

    /// How far KASLR moved the kernel from the addresses in vmlinux.
    fn slide(&self) -> u64 {
        let measure = || {
            let (anchor, vmlinux) = (self.anchor.as_ref()?, self.vmlinux.described_by.as_ref()?);
            let by_symbol = vmlinux.symbol_file().and_then(|file| {
                let table = file.static_symbols();
                let is_anchor = |symbol: &&_| table.name(symbol).is_some_and(|name| until_nul(&name) == anchor.name);
                table.symbols.iter().find(is_anchor).map(|symbol| symbol.value)
            });
            let linked = by_symbol.or_else(|| match &*anchor.name {
                b"_text" => Some(vmlinux.first_load_address()),
                b"_stext" => Some(vmlinux.elf()?.section(".text")?.address),
                _ => None,
            });
            Some(anchor.address.wrapping_sub(linked?))
        };
        *self.slide.get_or_init(|| measure().unwrap_or(0))
    }

    pub fn elf_address(&self, address: Address) -> Option<u64> {
        self.vmlinux.described_by.as_ref().map(|_| address.0.wrapping_sub(self.slide()))
    }

    /// The offset in vmlinux.
    pub fn file_offset(&self, address: Address) -> Option<u64> {
        self.vmlinux.described_by.as_ref()?.file_offset(self.elf_address(address)?)
    }

    pub fn running_code(&self, address: Address) -> Option<Code> {
        segment_code(self.kcore.as_ref()?, 0, address)
    }

    pub fn code_at(&self, address: Address) -> Option<Code> {
        self.running_code(address).or_else(|| segment_code(self.vmlinux.code.as_ref().ok()?, self.slide(), address))
    }

    pub fn symbol(&self, address: Address) -> Option<Symbol<'_>> {
        let linked = || {
            let table = self.vmlinux.described_by.as_ref()?.symbols(SymbolOwner::Kernel);
            table.find(self.file_offset(address)?, address)
        };
        if self.source.search.options.kallsyms.is_some() {
            self.listed_symbol(address).or_else(linked)
        } else {
            linked().or_else(|| self.listed_symbol(address))
        }
    }

    fn list(&self) -> Option<&SymbolList> {
        let read = || {
            let text = self.source.read()?;
            let shift = self.anchor.as_ref().and_then(|anchor| {
                let line = symbols::kallsyms_lines(&text).find(|line| line.name == anchor.name)?;
                Some(anchor.address.wrapping_sub(line.address))
            });
            Some(SymbolList { text, shift: shift.unwrap_or(0) })
        };
        self.list.get_or_init(read).as_ref()
    }

    /// Each symbol of kallsyms at its run-time address. Another boot's modules were somewhere else.
    pub fn lines(&self) -> impl Iterator<Item = symbols::KallsymsLine<'_>> {
        self.list().into_iter().flat_map(|list| {
            let lines = symbols::kallsyms_lines(&list.text).filter(|line| list.shift == 0 || line.module.is_none());
            lines.map(|line| symbols::KallsymsLine { address: line.address.wrapping_add(list.shift), ..line })
        })
    }

    pub fn listed_symbol(&self, address: Address) -> Option<Symbol<'_>> {
        let list = self.list()?;
        self.listed.get_or_init(|| symbols::of_kallsyms(&list.text, self.lines())).find(address.0, address)
    }

    /// The run-time address of a global function, unless several have that name.
    pub fn export(&self, name: &[u8]) -> Option<u64> {
        let collect = || {
            let mut exports = FxHashMap::<_, Option<u64>>::default();
            let mut add = |name: &[u8], address| {
                let known = exports.entry(name.to_vec()).or_insert(Some(address));
                *known = known.filter(|&known| known == address);
            };
            // kallsyms marks a module's exports as global only in some kernels.
            let lines = self.lines().filter(|line| matches!(line.letter, b'T' | b'W') || line.module.is_some());
            lines.for_each(|line| add(line.name, line.address));
            if let Some(file) = self.vmlinux.described_by.as_ref().and_then(|vmlinux| vmlinux.symbol_file()) {
                let table = file.static_symbols();
                for symbol in
                    table.symbols.iter().filter(|s| s.binding != object::elf::STB_LOCAL && s.section.is_some())
                {
                    if let Some(name) = table.name(symbol) {
                        add(until_nul(&name), symbol.value.wrapping_add(self.slide()));
                    }
                }
            }
            exports
        };
        *self.exports.get_or_init(collect).get(name)?
    }
}

/// The segment around `address`, for an image that runs `slide` past its ELF addresses.
fn segment_code(image: &Image, slide: u64, address: Address) -> Option<Code> {
    let segment = image.segments().iter().find(|segment| segment.holds_address(address.0.wrapping_sub(slide)))?;
    let bytes = image.bytes().at_most(segment.file_offset, segment.file_size)?;
    Code { start: Address(segment.address).plus(slide), bytes }.holding(address)
}
