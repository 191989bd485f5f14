//! One view of 32- and 64-bit ELF files. Whatever is damaged reads as absent.

mod compression;
mod tables;

use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
pub use tables::{RawSymbol, RawSymbols, Relocation};

use crate::base::{Architecture, BuildId, SharedBytes, until_nul};

type Header32 = elf::FileHeader32<Endianness>;
type Header64 = elf::FileHeader64<Endianness>;

/// A loadable part of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The ELF virtual address of its first byte.
    pub address: u64,
    pub file_offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub executable: bool,
}

impl Segment {
    pub fn holds_address(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.file_size
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.address).wrapping_add(self.file_offset)
    }
}

/// The header of one section.
#[derive(Clone, Debug)]
pub struct ElfSection {
    name: Option<SharedBytes>,
    pub kind: elf::SectionType,
    flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
    pub link: usize,
    pub info: usize,
}

impl ElfSection {
    pub fn name(&self) -> &[u8] {
        self.name.as_deref().map_or(&[], until_nul)
    }

    pub fn is_loaded(&self) -> bool {
        self.flags & elf::SHF_ALLOC.0 != 0
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags & elf::SHF_EXECINSTR.0 != 0
    }
}

/// An ELF file whose headers have been read.
#[derive(Debug)]
pub struct Elf {
    pub bytes: SharedBytes,
    pub machine: elf::Machine,
    pub is_relocatable: bool,
    /// A relocatable file has one, for its `.text`.
    pub segments: Vec<Segment>,
    pub sections: Vec<ElfSection>,
    pub build_id: Option<BuildId>,
    endian: Endianness,
    is_64: bool,
}

/// Each symbol is looked for among the segments. Real files have a handful.
const MOST_SEGMENTS: usize = 1 << 10;

/// Greater section numbers have special meanings in a symbol.
const MOST_SECTIONS: usize = 0xff00;

/// Longer names are cut, which bounds the work on a string table with no NUL in it.
const LONGEST_NAME: usize = 1 << 16;

fn string_at(strings: &SharedBytes, at: u32) -> Option<SharedBytes> {
    let at = at as usize;
    strings.part(at..strings.len().min(at.saturating_add(LONGEST_NAME)))
}

impl Elf {
    /// `None` if `bytes` do not start with an ELF header.
    pub fn parse(bytes: &SharedBytes) -> Option<Self> {
        Self::parse_as::<Header64>(bytes).or_else(|| Self::parse_as::<Header32>(bytes))
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(bytes: &SharedBytes) -> Option<Self> {
        let data: &[u8] = bytes;
        let header = H::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let programs = header.program_headers(endian, data).unwrap_or_default();
        let sections = header.section_headers(endian, data).unwrap_or_default();
        let names = header.shstrndx(endian, data).ok().and_then(|index| sections.get(index as usize));
        let names = names.and_then(|names| bytes.at_most(names.sh_offset(endian).into(), names.sh_size(endian).into()));

        let in_sections = sections.iter().filter_map(|section| section.notes(endian, data).ok()?);
        let in_segments = programs.iter().filter_map(|program| program.notes(endian, data).ok()?);
        let build_id = (in_sections.chain(in_segments).flat_map(|notes| notes.map_while(Result::ok)))
            .take(1 << 12)
            .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID)
            .and_then(|note| BuildId::new(note.desc()));

        let segments = programs.iter().filter(|program| program.p_type(endian) == elf::PT_LOAD).map(|load| Segment {
            address: load.p_vaddr(endian).into(),
            file_offset: load.p_offset(endian).into(),
            file_size: load.p_filesz(endian).into(),
            memory_size: load.p_memsz(endian).into(),
            executable: load.p_flags(endian).0 & elf::PF_X.0 != 0,
        });
        let sections = sections.iter().map(|section| ElfSection {
            name: names.as_ref().and_then(|names| string_at(names, section.sh_name(endian))),
            kind: section.sh_type(endian),
            flags: section.sh_flags(endian).0,
            address: section.sh_addr(endian).into(),
            offset: section.sh_offset(endian).into(),
            size: section.sh_size(endian).into(),
            alignment: section.sh_addralign(endian).into(),
            link: section.sh_link(endian) as usize,
            info: section.sh_info(endian) as usize,
        });
        let mut file = Self {
            bytes: bytes.clone(),
            machine: header.e_machine(endian),
            is_relocatable: header.e_type(endian) == elf::ET_REL,
            segments: segments.take(MOST_SEGMENTS).collect(),
            sections: sections.take(MOST_SECTIONS).collect(),
            build_id,
            endian,
            is_64: header.is_type_64(),
        };
        if let Some(&ElfSection { address, offset, size, .. }) = file.section(".text").filter(|_| file.is_relocatable) {
            file.segments =
                vec![Segment { address, file_offset: offset, file_size: size, memory_size: size, executable: true }];
        }
        Some(file)
    }

    pub fn is_for(&self, architecture: Architecture) -> bool {
        match architecture {
            Architecture::Arm => self.machine == elf::EM_AARCH64 || self.machine == elf::EM_ARM,
            Architecture::X86 => self.machine == elf::EM_X86_64 || self.machine == elf::EM_386,
        }
    }

    /// Whether its code was taken out, as `objcopy --only-keep-debug` does.
    pub fn is_debug_only(&self) -> bool {
        let mut code = self.sections.iter().filter(|section| section.is_code() && section.size > 0).peekable();
        code.peek().is_some() && code.all(|section| section.kind == elf::SHT_NOBITS)
    }

    /// The file offsets from the first section of code to the end of the last.
    pub fn code_offsets(&self) -> Option<Range<u64>> {
        let code = || self.sections.iter().filter(|section| section.is_code());
        let end = code().map(|section| section.offset.saturating_add(section.size)).max()?;
        Some(code().map(|section| section.offset).min()?..end)
    }

    pub fn section(&self, name: &str) -> Option<&ElfSection> {
        self.sections.iter().find(|section| section.name() == name.as_bytes())
    }

    pub fn section_of_kind(&self, kind: elf::SectionType) -> Option<&ElfSection> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    pub fn data(&self, section: &ElfSection) -> Option<SharedBytes> {
        self.bytes.at_most(section.offset, section.size).filter(|_| section.kind != elf::SHT_NOBITS)
    }

    pub fn is_big_endian(&self) -> bool {
        self.endian == Endianness::Big
    }

    /// The name and the checksum of its separate debug file.
    pub fn debug_link(&self) -> Option<(Vec<u8>, u32)> {
        let data = self.data(self.section(".gnu_debuglink")?)?;
        let checksum = object::Endian::read_u32(self.endian, *data.last_chunk()?);
        Some((until_nul(&data).to_vec(), checksum))
    }
}
