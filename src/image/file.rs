//! One binary, shared by all of its mappings.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use object::elf::SHT_SYMTAB;

use super::Missing;
use super::elf::{Elf, Segment};
use super::functions::FunctionTable;
use super::jitdump::JitDump;
use super::lines::{LineTable, SourceFrame, SourceLine};
use super::search::{DwarfFiles, OpenedFile, Search, StoredMember, stored_members, unpack};
use super::symbols::{self, SymbolTable};
use crate::base::{BuildId, SharedBytes};

/// An ELF file or raw memory. In raw memory, an ELF address is the same as a file offset.
pub struct Image {
    file: OpenedFile,
    recorded_path: Arc<[u8]>,
    search: Arc<Search>,
    symbol_file: OnceLock<Option<Arc<Elf>>>,
    symbols: OnceLock<SymbolTable>,
    line_file: OnceLock<Option<Arc<Elf>>>,
    lines: OnceLock<LineTable>,
    members: OnceLock<Vec<StoredMember>>,
    pub(super) functions: FunctionTable,
}

impl Image {
    pub(super) fn new(file: OpenedFile, recorded_path: Arc<[u8]>, search: Arc<Search>) -> Self {
        Self {
            file,
            recorded_path,
            search,
            symbol_file: OnceLock::new(),
            symbols: OnceLock::new(),
            line_file: OnceLock::new(),
            lines: OnceLock::new(),
            members: OnceLock::new(),
            functions: FunctionTable::default(),
        }
    }

    /// Where it was found.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn build_id(&self) -> Option<BuildId> {
        self.file.build_id()
    }

    pub fn is_aarch32(&self) -> bool {
        self.file.elf.as_ref().is_some_and(|elf| elf.machine == object::elf::EM_ARM)
    }

    /// The file offset of an ELF address.
    pub fn file_offset(&self, elf_address: u64) -> Option<u64> {
        if self.segments().is_empty() {
            return Some(elf_address);
        }
        self.segments().iter().find(|segment| segment.holds_address(elf_address)).map(|s| s.offset_of(elf_address))
    }

    /// The ELF address of a file offset.
    pub fn elf_address(&self, file_offset: u64) -> Option<u64> {
        if self.segments().is_empty() {
            return Some(file_offset);
        }
        let holders = self.segments().iter().filter(|s| file_offset.wrapping_sub(s.file_offset) < s.file_size);
        let segment = holders.min_by_key(|segment| !segment.executable)?;
        Some(file_offset.wrapping_sub(segment.file_offset).wrapping_add(segment.address))
    }

    /// The address of the first `PT_LOAD`, or 0.
    pub fn first_load_address(&self) -> u64 {
        self.segments().first().map_or(0, |segment| segment.address)
    }

    /// A module has one, its `.text`. Raw memory has none.
    pub fn executable_segments(&self) -> impl Iterator<Item = Segment> + '_ {
        self.segments().iter().copied().filter(|segment| segment.executable)
    }

    /// Whether it, or its separate debug file, has one.
    pub fn has_line_table(&self) -> bool {
        self.line_file().is_some()
    }

    /// The line that the code at an ELF address came from: in the inlined function, where there is one.
    pub fn source_line(&self, elf_address: u64) -> Option<SourceLine> {
        self.lines()?.line(elf_address)
    }

    /// The functions at an ELF address, innermost first. All but the last are inlined.
    pub fn source_frames(&self, elf_address: u64) -> Vec<SourceFrame> {
        self.lines().map(|lines| lines.frames(elf_address, self.search.demangling())).unwrap_or_default()
    }

    pub(super) fn line_file(&self) -> Option<&Elf> {
        self.line_file.get_or_init(|| self.self_or_debug_file(LineTable::is_in)).as_deref()
    }

    pub(super) fn lines(&self) -> Option<&LineTable> {
        let others = || DwarfFiles::new(Arc::clone(&self.search), self.file.clone(), Arc::clone(&self.recorded_path));
        self.line_file().map(|file| self.lines.get_or_init(|| LineTable::new(file, others())))
    }

    pub(super) fn segments(&self) -> &[Segment] {
        self.elf().map_or(&[], |elf| &elf.segments)
    }

    pub(super) fn bytes(&self) -> &SharedBytes {
        &self.file.bytes
    }

    pub(super) fn elf(&self) -> Option<&Elf> {
        self.file.elf.as_deref()
    }

    /// The same file as a binary of its own, for each of the binaries that kcore holds.
    pub(super) fn duplicate(&self) -> Self {
        Self::new(self.file.clone(), Arc::clone(&self.recorded_path), Arc::clone(&self.search))
    }

    /// If it is an archive, the member that is stored around a file offset.
    pub(super) fn member_at(&self, offset: u64) -> Option<&StoredMember> {
        if self.elf().is_some() || !self.bytes().starts_with(b"PK") {
            return None;
        }
        let members = self.members.get_or_init(|| stored_members(self.bytes()));
        let member = members[..members.partition_point(|member| member.offset <= offset)].last()?;
        (offset - member.offset < member.bytes.len() as u64).then_some(member)
    }

    /// This file if it is `enough`, or else a separate debug file that is.
    pub(super) fn self_or_debug_file(&self, enough: impl Fn(&Elf) -> bool) -> Option<Arc<Elf>> {
        let own = self.file.elf.as_ref()?;
        if enough(own) {
            Some(Arc::clone(own))
        } else {
            self.search.debug_file(&self.file, &self.recorded_path, enough)
        }
    }

    /// The file that has the full symbol table.
    pub(super) fn symbol_file(&self) -> Option<&Elf> {
        let embedded = || {
            let elf = self.elf()?;
            Elf::parse(&unpack(&elf.data(elf.section(".gnu_debugdata")?)?).ok()?).map(Arc::new)
        };
        let find = || self.self_or_debug_file(|elf| elf.section_of_kind(SHT_SYMTAB).is_some()).or_else(embedded);
        self.symbol_file.get_or_init(find).as_deref()
    }

    /// Its symbols, by file offset.
    pub(super) fn symbols(&self, owner: symbols::SymbolOwner) -> &SymbolTable {
        self.symbols.get_or_init(|| match self.elf() {
            Some(elf) => symbols::of_elf(elf, self.symbol_file().unwrap_or(elf), owner, self.search.demangling()),
            None => JitDump::parse(self.bytes())
                .map(|dump| symbols::of_jitdump(&dump, self.search.demangling()))
                .unwrap_or_default(),
        })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.file.path).finish()
    }
}

/// The files that were found for a mapping's code and symbols.
#[derive(Clone)]
pub struct MappingFiles {
    pub code: Result<Arc<Image>, Missing>,
    /// The file for symbols: the same one, or one that is right but for another architecture.
    pub described_by: Option<Arc<Image>>,
}

impl MappingFiles {
    pub fn of(code: Result<Arc<Image>, Missing>) -> Self {
        Self { described_by: code.as_ref().ok().cloned(), code }
    }
}
