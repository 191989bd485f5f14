//! One view of 32- and 64-bit ELF files. Whatever is damaged reads as absent.

use std::ops::Range;

use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, Rel, Rela, SectionHeader, Sym};
use object::{CompressedData, CompressionFormat, Endianness, elf, pod};

use crate::base::{BuildId, Bytes};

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

    pub(super) fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.address).wrapping_add(self.file_offset)
    }
}

#[derive(Clone, Debug)]
pub struct Section {
    name: Option<Bytes>,
    pub kind: elf::SectionType,
    flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
    pub link: usize,
    pub info: usize,
}

impl Section {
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

#[derive(Clone, Copy, Debug)]
pub struct RawSymbol {
    pub name: u32,
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub visibility: elf::SymbolVisibility,
    /// `None` if it is undefined, absolute or common.
    pub section: Option<usize>,
}

/// The symbols of one section, with their names.
#[derive(Default)]
pub struct RawSymbols {
    pub symbols: Vec<RawSymbol>,
    strings: Option<Bytes>,
}

impl RawSymbols {
    /// The name, followed by a NUL and other bytes. `None` if it is empty.
    pub fn name(&self, symbol: &RawSymbol) -> Option<Bytes> {
        string_at(self.strings.as_ref()?, symbol.name).filter(|name| name.first().is_some_and(|&byte| byte != 0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: usize,
    /// `None` where the addend is in the bytes to be relocated.
    pub addend: Option<i64>,
}

#[derive(Debug)]
pub struct Elf {
    pub bytes: Bytes,
    pub machine: elf::Machine,
    pub is_relocatable: bool,
    /// A relocatable file has one, for its `.text`.
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub build_id: Option<BuildId>,
    endian: Endianness,
    is_64: bool,
}

/// A compressed section names an unknown method, or a size that cannot be true.
pub struct BadHeader;

/// The most that zlib can compress by. Debug information comes nowhere near it with any method.
const GREATEST_RATIO: u64 = 1032;

/// Each symbol is looked for among the segments. Real files have a handful.
const MOST_SEGMENTS: usize = 1 << 10;

/// Greater section numbers have special meanings in a symbol.
const MOST_SECTIONS: usize = 0xff00;

/// Longer names are cut, which bounds the work on a string table with no NUL in it.
const LONGEST_NAME: usize = 1 << 16;

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

fn string_at(strings: &Bytes, at: u32) -> Option<Bytes> {
    let at = at as usize;
    strings.part(at..strings.len().min(at.saturating_add(LONGEST_NAME)))
}

/// As much of the `size` bytes at `offset` as there is.
pub fn present(bytes: &Bytes, offset: u64, size: u64) -> Option<Bytes> {
    let end = offset.saturating_add(size).min(bytes.len() as u64);
    bytes.part(Range { start: usize::try_from(offset).ok()?, end: end as usize })
}

fn whole_records<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

impl Elf {
    /// `None` if `bytes` do not start with an ELF header.
    pub fn parse(bytes: &Bytes) -> Option<Self> {
        Self::parse_as::<Header64>(bytes).or_else(|| Self::parse_as::<Header32>(bytes))
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(bytes: &Bytes) -> Option<Self> {
        let data: &[u8] = bytes;
        let header = H::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let programs = header.program_headers(endian, data).unwrap_or_default();
        let sections = header.section_headers(endian, data).unwrap_or_default();
        let names = header.shstrndx(endian, data).ok().and_then(|index| sections.get(index as usize));
        let names =
            names.and_then(|names| present(bytes, names.sh_offset(endian).into(), names.sh_size(endian).into()));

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
        let sections = sections.iter().map(|section| Section {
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
        if let Some(&Section { address, offset, size, .. }) = file.section(".text").filter(|_| file.is_relocatable) {
            file.segments =
                vec![Segment { address, file_offset: offset, file_size: size, memory_size: size, executable: true }];
        }
        Some(file)
    }

    pub fn is_arm(&self) -> bool {
        self.machine == elf::EM_AARCH64 || self.machine == elf::EM_ARM
    }

    /// Whether its code was taken out, as `objcopy --only-keep-debug` does.
    pub fn is_debug_only(&self) -> bool {
        let mut code = self.sections.iter().filter(|section| section.is_code() && section.size > 0).peekable();
        code.peek().is_some() && code.all(|section| section.kind == elf::SHT_NOBITS)
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name() == name.as_bytes())
    }

    pub fn section_of_kind(&self, kind: elf::SectionType) -> Option<&Section> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    pub fn data(&self, section: &Section) -> Option<Bytes> {
        present(&self.bytes, section.offset, section.size).filter(|_| section.kind != elf::SHT_NOBITS)
    }

    pub fn is_big_endian(&self) -> bool {
        self.endian == Endianness::Big
    }

    /// How `stored`, the data of `section`, is compressed. `None` if it is not.
    pub fn compression<'a>(
        &self,
        section: &Section,
        stored: &'a [u8],
    ) -> Option<Result<CompressedData<'a>, BadHeader>> {
        let compressed = if section.flags & elf::SHF_COMPRESSED.0 != 0 {
            let read = if self.is_64 { Self::compression_as::<Header64> } else { Self::compression_as::<Header32> };
            read(self.endian, stored)
        } else if section.name().starts_with(b".zdebug") {
            stored.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).map(|(size, data)| CompressedData {
                format: CompressionFormat::Zlib,
                data,
                uncompressed_size: u64::from_be_bytes(*size),
            })
        } else {
            return None;
        };
        let is_credible = |found: &CompressedData| found.uncompressed_size / GREATEST_RATIO <= found.data.len() as u64;
        Some(compressed.filter(is_credible).ok_or(BadHeader))
    }

    fn compression_as<H: FileHeader>(endian: H::Endian, stored: &[u8]) -> Option<CompressedData<'_>> {
        let (header, data) = pod::from_bytes::<H::CompressionHeader>(stored).ok()?;
        let format = match header.ch_type(endian) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        Some(CompressedData { format, data, uncompressed_size: header.ch_size(endian).into() })
    }

    /// The name and the checksum of its separate debug file.
    pub fn debug_link(&self) -> Option<(Vec<u8>, u32)> {
        let data = self.data(self.section(".gnu_debuglink")?)?;
        let checksum = object::Endian::read_u32(self.endian, *data.last_chunk()?);
        Some((until_nul(&data).to_vec(), checksum))
    }

    /// The full symbol table.
    pub fn static_symbols(&self) -> RawSymbols {
        self.section_of_kind(elf::SHT_SYMTAB).map(|table| self.symbols(table)).unwrap_or_default()
    }

    pub fn symbols(&self, table: &Section) -> RawSymbols {
        let Some(data) = self.data(table) else { return RawSymbols::default() };
        let read = if self.is_64 { Self::symbols_as::<Header64> } else { Self::symbols_as::<Header32> };
        RawSymbols {
            symbols: read(self.endian, &data),
            strings: self.sections.get(table.link).and_then(|strings| self.data(strings)),
        }
    }

    fn symbols_as<H: FileHeader>(endian: H::Endian, data: &[u8]) -> Vec<RawSymbol> {
        let read = |symbol: &H::Sym| RawSymbol {
            name: symbol.st_name(endian),
            value: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            visibility: symbol.st_visibility(),
            section: Some(usize::from(symbol.st_shndx(endian).0)).filter(|index| (1..MOST_SECTIONS).contains(index)),
        };
        whole_records(data).iter().map(read).collect()
    }

    /// The entries of `table`; none if it is not a table of relocations.
    pub fn relocations(&self, table: &Section) -> Vec<Relocation> {
        let Some(data) = self.data(table) else { return Vec::new() };
        let read = if self.is_64 { Self::relocations_as::<Header64> } else { Self::relocations_as::<Header32> };
        read(self.endian, table.kind, &data)
    }

    fn relocations_as<H: FileHeader>(endian: H::Endian, kind: elf::SectionType, data: &[u8]) -> Vec<Relocation> {
        let explicit = |entry: &H::Rela| Relocation {
            offset: entry.r_offset(endian).into(),
            kind: entry.r_type(endian, false),
            symbol: entry.r_sym(endian, false) as usize,
            addend: Some(entry.r_addend(endian).into()),
        };
        let implicit = |entry: &H::Rel| Relocation {
            offset: entry.r_offset(endian).into(),
            kind: entry.r_type(endian),
            symbol: entry.r_sym(endian) as usize,
            addend: None,
        };
        match kind {
            elf::SHT_RELA => whole_records(data).iter().map(explicit).collect(),
            elf::SHT_REL => whole_records(data).iter().map(implicit).collect(),
            _ => Vec::new(),
        }
    }

    /// The relocations that apply to the section numbered `index`.
    pub fn relocations_of(&self, index: usize) -> Vec<Relocation> {
        let applies = |table: &&Section| table.info == index && matches!(table.kind, elf::SHT_RELA | elf::SHT_REL);
        self.sections.iter().find(applies).map(|table| self.relocations(table)).unwrap_or_default()
    }
}
