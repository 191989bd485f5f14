//! Each instruction's ` ip sym+off (dso)`, and perhaps its bytes and its disassembly, rendered once.
//!
//! The text is shared by every process that maps the code. Where one has it at another address
//! than the first, the address is written over. Disassembly has further addresses, so it is shared only at one address.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::base::Address;
use crate::code::{CodeId, CodeView, InstructionRef, Location, ViewId};
use crate::output::fields::{Field, Fields, columns, disasm};
use crate::output::{OutBuf, hex_column};

/// Past this many bytes the cache starts afresh.
const MOST_BYTES: usize = 16 << 20;
/// With disassembly, each address of some code has page numbers of its own. The cache starts afresh past this many.
const MOST_PAGE_NUMBERS: usize = 16 << 20;

/// How many bytes are copied for an entry, however few of them it has.
const USUAL_ENTRY: usize = 96;
/// The same for an entry that is longer than that. Still longer ones are copied the slow way.
pub const LONG_ENTRY: usize = 224;

/// The fields that show the instruction itself.
pub const INSTRUCTION_COLUMNS: Fields = Fields::of(&[Field::Insn, Field::Insnlen, Field::Disasm]);

/// Where an entry has its address.
const ADDRESS: Range<usize> = 1..17;

/// Where an entry starts in the text, and in the low byte its length. It is 0 for none.
#[derive(Clone, Copy)]
struct EntrySpan(u32);

impl EntrySpan {
    const NONE: Self = Self(0);

    /// A longer entry gets this length, and ends with its line feed.
    const LONG: usize = u8::MAX as usize;

    fn new(start: usize, len: usize) -> Self {
        const { assert!(MOST_BYTES <= 1 << 24) };
        Self((start << 8 | len.min(Self::LONG)) as u32)
    }

    #[inline(always)]
    fn start(self) -> usize {
        self.0 as usize >> 8
    }

    #[inline(always)]
    fn len(self) -> usize {
        usize::from(self.0 as u8)
    }
}

/// The entries of some consecutive places that an instruction can start at.
type EntryPage = [EntrySpan; PAGE_SLOTS];
const PAGE_SLOTS: usize = 32;

/// The fast path's text for each instruction. It is indexed by offset, so a lookup takes no hashing.
pub struct LocationCache {
    /// Those that an entry has.
    fields: Fields,
    /// By their IDs, the views that have been written from.
    views: Vec<Option<ViewForm>>,
    /// For each piece of code, however many views it has.
    codes: Vec<CodePages>,
    /// The places in `codes`. The address is that of the code, if its entries hold for no other.
    code_places: FxHashMap<(CodeId, Option<Address>), u32>,
    /// How many page numbers all of `codes` have.
    page_number_count: usize,
    /// The first is that of all code that has no entries yet.
    pages: Vec<EntryPage>,
    /// Entries end with a line feed. There is room for [`LONG_ENTRY`] bytes after the last.
    text: OutBuf,
}

struct CodePages {
    /// The address of the code in the entries.
    start: Address,
    /// For each stretch of the code, the index of its page.
    page_numbers: Vec<u32>,
}

/// How the entries of a view are found and written.
#[derive(Clone, Copy)]
struct ViewForm {
    /// A place in [`LocationCache::codes`].
    code: u32,
    shift: u32,
    address: AddressRewrite,
}

/// The entries of one view.
pub struct LocationEntries<'c> {
    page_numbers: &'c [u32],
    pages: &'c [EntryPage],
    text: &'c [u8],
    form: &'c ViewForm,
}

/// What must be written over the address in an entry.
#[derive(Clone, Copy)]
enum AddressRewrite {
    /// The view is at the address that the entries have.
    Nothing,
    /// All addresses of the view have the same first eight characters, and no blank after those.
    LowHalf {
        high_half: [u8; 8],
        start: u32,
    },
    Whole {
        start: Address,
    },
}

/// The two hex digits of each byte.
static HEX_PAIRS: [[u8; 2]; 256] = {
    let (digits, mut pairs, mut byte) = (b"0123456789abcdef", [[0; 2]; 256], 0);
    while byte < 256 {
        pairs[byte] = [digits[byte / 16], digits[byte % 16]];
        byte += 1;
    }
    pairs
};

impl AddressRewrite {
    /// For a view that is not at the address in the entries.
    fn of_moved(start: Address, len: u32) -> Self {
        if start.0 >> 28 == 0 || (start.0 as u32).checked_add(len).is_none() {
            return Self::Whole { start };
        }
        let column = hex_column(start.0);
        Self::LowHalf { high_half: std::array::from_fn(|index| column[index]), start: start.0 as u32 }
    }

    #[inline(always)]
    fn apply(&self, column: &mut [u8], offset: u32) {
        match *self {
            Self::Nothing => {}
            Self::LowHalf { high_half, start } => {
                let (high, low) = column.split_at_mut(high_half.len());
                high.copy_from_slice(&high_half);
                for (pair, byte) in low.as_chunks_mut().0.iter_mut().zip(start.wrapping_add(offset).to_be_bytes()) {
                    *pair = HEX_PAIRS[usize::from(byte)];
                }
            }
            Self::Whole { start } => column.copy_from_slice(&hex_column(start.plus(offset.into()).0)),
        }
    }
}

impl LocationEntries<'_> {
    /// Writes the entry for an offset, if it is rendered and fits, and gives its length.
    #[inline(always)]
    pub fn write(&self, out: &mut [u8; LONG_ENTRY], offset: u32) -> Option<usize> {
        let slot = (offset >> self.form.shift) as usize;
        let span = self.pages.get(*self.page_numbers.get(slot / PAGE_SLOTS)? as usize)?[slot % PAGE_SLOTS];
        let entry = self.text.get(span.start()..span.start() + LONG_ENTRY)?;
        out[..USUAL_ENTRY].copy_from_slice(&entry[..USUAL_ENTRY]);
        if !(1..=USUAL_ENTRY).contains(&span.len()) {
            if !(1..=LONG_ENTRY).contains(&span.len()) {
                return None;
            }
            out[USUAL_ENTRY..].copy_from_slice(&entry[USUAL_ENTRY..]);
        }
        self.form.address.apply(&mut out[ADDRESS], offset);
        Some(span.len())
    }
}

impl LocationCache {
    /// Entries get the columns of these fields from `ip` to `disasm`, which must have no others between them.
    pub fn new(fields: Fields) -> Self {
        let (views, codes, code_places, pages, text) = Default::default();
        Self { fields, views, codes, code_places, page_number_count: 0, pages, text }
    }

    /// `None` until an entry of the view has been [written](Self::write).
    #[inline(always)]
    pub fn entries(&self, view: ViewId) -> Option<LocationEntries<'_>> {
        let form = self.views.get(view.number() as usize)?.as_ref()?;
        let page_numbers = &self.codes.get(form.code as usize)?.page_numbers;
        Some(LocationEntries { page_numbers, pages: &self.pages, text: self.text.bytes_and_room(), form })
    }

    /// Appends an entry without its line feed. `site` is the instruction within its block, if that is known.
    #[inline]
    pub fn write(&mut self, out: &mut OutBuf, view: &CodeView, offset: u32, site: Option<&InstructionRef<'_>>) {
        match out.room().first_chunk_mut().and_then(|room| self.entries(view.id)?.write(room, offset)) {
            Some(len) => out.advance(len - 1),
            None => self.write_unusual(out, view, offset, site),
        }
    }

    #[inline(never)]
    fn write_unusual(&mut self, out: &mut OutBuf, view: &CodeView, offset: u32, site: Option<&InstructionRef<'_>>) {
        let has_disasm = self.fields.has(Field::Disasm);
        if has_disasm && disasm::may_depend_on_block(view, offset) {
            out.push(" ");
            out.push_hex_column(view.address(offset).0);
            return describe(out, self.fields, view, offset, site);
        }
        if self.text.len() + size_of_val(&self.pages[..]) >= MOST_BYTES
            || has_disasm && self.page_number_count > MOST_PAGE_NUMBERS
        {
            self.page_number_count = 0;
            self.views.clear();
            self.codes.clear();
            self.code_places.clear();
            self.pages.clear();
            self.text.clear();
        }
        let form = self.views.get(view.id.number() as usize).copied().flatten().unwrap_or_else(|| self.add_view(view));
        let slot = (offset >> view.isa.alignment_shift()) as usize;
        let code = &mut self.codes[form.code as usize];
        let number = &mut code.page_numbers[slot / PAGE_SLOTS];
        if *number == 0 {
            *number = self.pages.len().max(1) as u32;
            self.pages.resize(*number as usize + 1, [EntrySpan::NONE; PAGE_SLOTS]);
        }
        let (span, address) = (&mut self.pages[*number as usize][slot % PAGE_SLOTS], view.address(offset));
        if span.len() == 0 {
            let start = self.text.len();
            self.text.push(" ");
            self.text.push_hex_column(code.start.plus(offset.into()).0);
            describe(&mut self.text, self.fields, view, offset, site);
            self.text.push("\n");
            self.text.reserve(LONG_ENTRY);
            *span = EntrySpan::new(start, self.text.len() - start);
        }
        let entry = &self.text.bytes()[span.start()..];
        let end = span.len() - 1 + memchr::memchr(b'\n', &entry[span.len() - 1..]).unwrap_or(0);
        out.push(" ");
        out.push_hex_column(address.0);
        out.push(&entry[ADDRESS.end..end]);
    }

    fn add_view(&mut self, view: &CodeView) -> ViewForm {
        let (index, shift) = (view.id.number() as usize, view.isa.alignment_shift());
        let key = (view.code_id, self.fields.has(Field::Disasm).then_some(view.start));
        let code = *self.code_places.entry(key).or_insert_with(|| {
            let page_numbers = vec![0; (view.len as usize >> shift) / PAGE_SLOTS + 1];
            self.page_number_count += page_numbers.len();
            self.codes.push(CodePages { start: view.start, page_numbers });
            self.codes.len() as u32 - 1
        });
        let is_moved = self.codes[code as usize].start != view.start;
        let address = if is_moved { AddressRewrite::of_moved(view.start, view.len) } else { AddressRewrite::Nothing };
        self.views.resize(self.views.len().max(index + 1), None);
        *self.views[index].insert(ViewForm { code, shift, address })
    }
}

/// Renders what follows the address in an entry.
fn describe(text: &mut OutBuf, fields: Fields, view: &CodeView, offset: u32, site: Option<&InstructionRef<'_>>) {
    let location = Location { address: view.address(offset), loaded_image: Some(&view.loaded_image) };
    columns::description(text, fields, location);
    if !fields.has_any(INSTRUCTION_COLUMNS) {
        return;
    }
    // Only T32 depends on the instructions before, and its samples always come with their block.
    let as_first = || Some(InstructionRef::first_of(view, view.table.block_at(offset)?));
    let Some(site) = site.copied().or_else(as_first) else { return };
    columns::opcode(text, fields, site.bytes());
    if fields.has(Field::Disasm) {
        columns::assembly(text, &disasm::disassemble(&site));
    }
}

#[cfg(test)]
mod tests {
    use super::{Address, AddressRewrite};

    #[test]
    fn a_moved_address_is_what_the_standard_library_writes() {
        const LEN: u32 = 0x2000;
        for start in (13..64).flat_map(|bits| [1 << bits, (1 << bits) - 0x1000, 0xfedc_ba98_7654_3210 >> (63 - bits)]) {
            for offset in [0, 0xffc, 0x1000, LEN - 1] {
                let mut column = [b'?'; 16];
                AddressRewrite::of_moved(Address(start), LEN).apply(&mut column, offset);
                assert_eq!(column, format!("{:16x}", start + u64::from(offset)).as_bytes());
            }
        }
    }
}
