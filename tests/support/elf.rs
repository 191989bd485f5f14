//! Writes a little-endian Arm executable with one code segment, a symbol table and a build ID.

/// Where the code lies in the file.
pub const CODE_OFFSET: u64 = 0x1000;
const NOTE_OFFSET: u64 = 0x200;

pub struct Symbol<'a> {
    pub name: &'a str,
    pub value: u64,
    pub size: u64,
}

pub struct Executable<'a> {
    pub is_64_bit: bool,
    pub address: u64,
    pub code: &'a [u8],
    pub symbols: Vec<Symbol<'a>>,
    pub build_id: [u8; 20],
}

#[derive(Default)]
struct Section {
    name: u32,
    kind: u32,
    flags: u64,
    address: u64,
    offset: u64,
    size: u64,
    link: u32,
    info: u32,
    entry_size: u64,
}

impl Executable<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        const SECTION_NAMES: &[u8] = b"\0.text\0.note.gnu.build-id\0.symtab\0.strtab\0";
        let mut names = SECTION_NAMES.to_vec();
        let symbols = self.symbol_table(&mut names);
        let note = [&[4, 0, 0, 0, 20, 0, 0, 0, 3, 0, 0, 0], &b"GNU\0"[..], &self.build_id].concat();

        let mut file = self.writer();
        let note = Section { name: 7, kind: 7, ..file.place(NOTE_OFFSET, &note) };
        let text = Section { name: 1, kind: 1, flags: 6, address: self.address, ..file.place(CODE_OFFSET, self.code) };
        let entry_size = if self.is_64_bit { 24 } else { 16 };
        let symbols = Section { name: 26, kind: 2, link: 4, info: 1, entry_size, ..file.place(file.end(), &symbols) };
        let names = Section { name: 34, kind: 3, ..file.place(file.end(), &names) };
        let table = file.place(file.end(), &[]).offset;

        let mut header = self.header(table);
        header.segment(1, 5, &text, CODE_OFFSET);
        header.segment(4, 4, &note, 4);
        for section in [Section::default(), text, note, symbols, names] {
            file.section(&section);
        }
        file.bytes[..header.bytes.len()].copy_from_slice(&header.bytes);
        file.bytes
    }

    fn writer(&self) -> Writer {
        Writer { bytes: Vec::new(), is_64_bit: self.is_64_bit }
    }

    fn header(&self, section_table: u64) -> Writer {
        let (class, machine, flags, sizes) =
            if self.is_64_bit { (2, 183, 0, [64, 56, 64]) } else { (1, 40, 0x0500_0000, [52, 32, 40]) };
        let [header_size, segment_size, section_size] = sizes;
        let mut header = self.writer();
        header.bytes.extend([0x7f, b'E', b'L', b'F', class, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        header.halves(&[2, machine]).words(&[1]);
        header.addresses(&[self.address, header_size.into(), section_table]).words(&[flags]);
        header.halves(&[header_size, segment_size, 2, section_size, 5, 4]);
        header
    }

    fn symbol_table(&self, names: &mut Vec<u8>) -> Vec<u8> {
        const GLOBAL_FUNCTION_IN_TEXT: [u16; 2] = [0x12, 1];
        let mut table = self.writer();
        table.words(&[0, 0]).addresses(&[0, 0]);
        for symbol in &self.symbols {
            table.words(&[names.len() as u32]);
            names.extend(symbol.name.bytes().chain([0]));
            if self.is_64_bit {
                table.halves(&GLOBAL_FUNCTION_IN_TEXT).addresses(&[symbol.value, symbol.size]);
            } else {
                table.addresses(&[symbol.value, symbol.size]).halves(&GLOBAL_FUNCTION_IN_TEXT);
            }
        }
        table.bytes
    }
}

struct Writer {
    bytes: Vec<u8>,
    is_64_bit: bool,
}

impl Writer {
    fn halves(&mut self, values: &[u16]) -> &mut Self {
        self.bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self
    }

    fn words(&mut self, values: &[u32]) -> &mut Self {
        self.bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self
    }

    fn addresses(&mut self, values: &[u64]) -> &mut Self {
        let width = if self.is_64_bit { 8 } else { 4 };
        self.bytes.extend(values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)));
        self
    }

    fn end(&self) -> u64 {
        self.bytes.len().next_multiple_of(8) as u64
    }

    fn place(&mut self, offset: u64, contents: &[u8]) -> Section {
        self.bytes.resize(offset as usize, 0);
        self.bytes.extend(contents);
        Section { offset, size: contents.len() as u64, ..Section::default() }
    }

    fn segment(&mut self, kind: u32, flags: u32, section: &Section, alignment: u64) {
        let extent = [section.offset, section.address, section.address, section.size, section.size];
        if self.is_64_bit {
            self.words(&[kind, flags]).addresses(&extent).addresses(&[alignment]);
        } else {
            self.words(&[kind]).addresses(&extent).words(&[flags]).addresses(&[alignment]);
        }
    }

    fn section(&mut self, section: &Section) {
        self.words(&[section.name, section.kind]);
        self.addresses(&[section.flags, section.address, section.offset, section.size]);
        self.words(&[section.link, section.info]).addresses(&[4, section.entry_size]);
    }
}
