//! Builds small little-endian ELF files. The unit tests of the library's `image` module use it too.

use object::elf;

pub const LOADED: u64 = 2;
pub const CODE: u64 = LOADED | 4;
pub const COMPRESSED: u64 = 0x800;

/// The kind and binding of a symbol, as `st_info` holds them.
pub const FUNCTION: u8 = 0x12;
pub const LOCAL_FUNCTION: u8 = 0x02;
pub const WEAK_FUNCTION: u8 = 0x22;
pub const LABEL: u8 = 0x10;

/// The file offset of the first section. Each later one follows at the next multiple of [`SPACING`].
pub const CODE_OFFSET: u64 = 0x1000;
pub const SPACING: u64 = 0x100;

#[derive(Clone)]
struct Section {
    name: String,
    kind: elf::SectionType,
    flags: u64,
    data: Vec<u8>,
    link: u32,
    info: u32,
}

/// An ELF file under construction, with one loadable segment and one symbol table.
#[derive(Clone)]
pub struct ElfBuilder {
    machine: elf::Machine,
    /// The ELF address of the file's first byte. A module has none.
    base: Option<u64>,
    sections: Vec<Section>,
    symbols: Vec<u8>,
    names: Vec<u8>,
}

/// The numbers of the sections that every file has.
const SYMTAB: u32 = 1;
const STRTAB: u32 = 2;
const FIRST_ADDED: usize = 3;

impl ElfBuilder {
    pub fn new(machine: elf::Machine, base: Option<u64>) -> Self {
        Self { machine, base, sections: Vec::new(), symbols: Vec::new(), names: vec![0] }.import("")
    }

    /// An A64 file with 64 bytes of `.text`, all `fill`.
    pub fn program(base: u64, fill: u8) -> Self {
        Self::new(elf::EM_AARCH64, Some(base)).section(".text", CODE, &[fill; 64])
    }

    fn is_64(&self) -> bool {
        self.machine != elf::EM_ARM
    }

    /// Writes fields of the given sizes, where 0 is the size of an address.
    fn pack(&self, sizes: &[usize], values: &[u64]) -> Vec<u8> {
        let word = if self.is_64() { 8 } else { 4 };
        let field =
            |(&size, value): (&usize, &u64)| value.to_le_bytes().into_iter().take(if size == 0 { word } else { size });
        sizes.iter().zip(values).flat_map(field).collect()
    }

    fn name(&mut self, name: &str) -> u64 {
        self.names.extend(name.bytes().chain([0]));
        (self.names.len() - name.len() - 1) as u64
    }

    fn add(mut self, name: &str, kind: elf::SectionType, flags: u64, data: &[u8]) -> Self {
        let info = (FIRST_ADDED + self.sections.len() - 1) as u32;
        self.sections.push(Section { name: name.into(), kind, flags, data: data.into(), link: SYMTAB, info });
        self
    }

    pub fn section(self, name: &str, flags: u64, data: &[u8]) -> Self {
        self.add(name, elf::SHT_PROGBITS, flags, data)
    }

    /// A build ID that is one byte, repeated.
    pub fn build_id(self, byte: u8) -> Self {
        self.whole_build_id([byte; 20])
    }

    pub fn whole_build_id(self, id: [u8; 20]) -> Self {
        let note = [&self.pack(&[4, 4, 4], &[4, 20, 3])[..], b"GNU\0", &id].concat();
        self.add(".note.gnu.build-id", elf::SHT_NOTE, 0, &note)
    }

    /// Relocations of the latest section: offset, symbol number, kind.
    pub fn relocations(self, name: &str, entries: &[(u64, u64, elf::RelocationType)]) -> Self {
        let entry = |&(offset, symbol, kind): &(u64, u64, elf::RelocationType)| {
            self.pack(&[8, 8, 8], &[offset, symbol << 32 | u64::from(kind.0), 0])
        };
        let data: Vec<u8> = entries.iter().flat_map(entry).collect();
        self.add(name, elf::SHT_RELA, 0, &data)
    }

    fn raw_symbol(mut self, name: &str, info: u8, section: usize, value: u64, size: u64) -> Self {
        let (name, info, section) = (self.name(name), u64::from(info), section as u64);
        let entry = if self.is_64() {
            self.pack(&[4, 2, 2, 8, 8], &[name, info, section, value, size])
        } else {
            self.pack(&[4, 4, 4, 2, 2], &[name, value, size, info, section])
        };
        self.symbols.extend(entry);
        self
    }

    /// A symbol `offset` bytes into the latest section. Symbols are numbered from 1.
    pub fn symbol(self, name: &str, info: u8, offset: u64, size: u64) -> Self {
        let latest = self.sections.len() - 1;
        let value = self.address(latest) + offset;
        self.raw_symbol(name, info, FIRST_ADDED + latest, value, size)
    }

    pub fn import(self, name: &str) -> Self {
        self.raw_symbol(name, FUNCTION, 0, 0, 0)
    }

    /// As `objcopy --only-keep-debug` leaves it.
    pub fn debug_only(mut self) -> Self {
        self.sections.iter_mut().filter(|section| section.flags == CODE).for_each(|code| code.kind = elf::SHT_NOBITS);
        self
    }

    pub fn stripped(mut self) -> Self {
        self.symbols.clear();
        self
    }

    fn address(&self, section: usize) -> u64 {
        self.base.map_or(0, |base| base.wrapping_add(self.offset(section)))
    }

    fn offset(&self, section: usize) -> u64 {
        let room = |earlier: &Section| (earlier.data.len() as u64).next_multiple_of(SPACING);
        CODE_OFFSET + self.sections[..section].iter().map(room).sum::<u64>()
    }

    pub fn build(&self) -> Vec<u8> {
        let mut this = self.clone();
        let names: Vec<u64> = self.sections.iter().map(|section| this.name(&section.name)).collect();
        let symtab_name = this.name(".symtab");
        let strtab_name = this.name(".strtab");
        let symbol_size = if self.is_64() { 24 } else { 16 };
        let mut file = vec![0; CODE_OFFSET as usize];
        let mut append = |data: &[u8], name, kind: elf::SectionType, [flags, address, link, info]: [u64; 4]| {
            let entry_size = if kind == elf::SHT_SYMTAB { symbol_size } else { 0 };
            let fields =
                [name, kind.0.into(), flags, address, file.len() as u64, data.len() as u64, link, info, 4, entry_size];
            file.extend(data);
            file.resize(file.len().next_multiple_of(SPACING as usize), 0);
            self.pack(&[4, 4, 0, 0, 0, 0, 4, 4, 0, 0], &fields)
        };
        let added = self.sections.iter().zip(names).enumerate().map(|(index, (section, name))| {
            let fields = [section.flags, self.address(index), section.link.into(), section.info.into()];
            append(&section.data, name, section.kind, fields)
        });
        let added: Vec<u8> = added.flatten().collect();
        let symtab_kind = if self.symbols.is_empty() { elf::SHT_NULL } else { elf::SHT_SYMTAB };
        let symtab = append(&self.symbols, symtab_name, symtab_kind, [0, 0, STRTAB.into(), 0]);
        let strtab = append(&this.names, strtab_name, elf::SHT_STRTAB, [0; 4]);
        let (headers_at, header_size) = (file.len() as u64, symtab.len() as u64);
        file.extend([vec![0; symtab.len()], symtab, strtab, added].concat());

        let loaded = self.sections.iter().take_while(|section| section.flags & LOADED != 0).enumerate();
        let size = loaded.last().map_or(0, |(index, last)| self.offset(index) - CODE_OFFSET + last.data.len() as u64);
        let address = self.address(0);
        let load = if self.is_64() {
            self.pack(&[4, 4, 8, 8, 8, 8, 8, 8], &[1, 5, CODE_OFFSET, address, address, size, size, 4])
        } else {
            self.pack(&[4; 8], &[1, CODE_OFFSET, address, address, size, size, 5, 4])
        };
        let (kind, loads) = if self.base.is_some() { (3, 1) } else { (1, 0) };
        let sections = (FIRST_ADDED + self.sections.len()) as u64;
        let header = [
            &[0x7f, b'E', b'L', b'F', 1 + u8::from(self.is_64()), 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0][..],
            &self.pack(&[2, 2, 4, 0, 0, 0, 4], &[kind, self.machine.0.into(), 1, 0, 64, headers_at, 0]),
            &self.pack(&[2; 6], &[64, load.len() as u64, loads, header_size, sections, STRTAB.into()]),
        ]
        .concat();
        file[..header.len()].copy_from_slice(&header);
        file[64..][..load.len()].copy_from_slice(&load);
        file
    }
}
