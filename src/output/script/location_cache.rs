//! Each instruction's ` ip sym+off (dso)`, rendered once.
//!
//! The text is shared by every process that maps the code. Where one has it at another address
//! than the first, the address is written over.

use std::ops::Range;

use crate::base::Address;
use crate::code::CodeView;
use crate::code::Location;
use crate::output::fields::{Fields, columns};
use crate::output::{OutBuf, hex_column};

/// Past this many bytes the cache starts afresh.
const MOST_BYTES: usize = 16 << 20;

/// How many bytes are copied for an entry, however few of them it has.
pub const USUAL_ENTRY: usize = 96;

/// Where an entry has its address.
const ADDRESS: Range<usize> = 1..17;

/// For each of some consecutive places that an instruction can start at, the start and length of
/// its entry, or zeros.
type EntryPage = [[u32; 2]; PAGE_SLOTS];
const PAGE_SLOTS: usize = 32;

/// The fast path's text for each instruction. It is indexed by offset, so a lookup takes no hashing.
#[derive(Default)]
pub struct LocationCache {
    /// For each piece of code, however many views it has.
    codes: Vec<Option<CodePages>>,
    /// The first is that of all code that has no entries yet.
    pages: Vec<EntryPage>,
    /// LocationEntries end with a line feed. There is room for [`USUAL_ENTRY`] bytes after the last.
    text: OutBuf,
}

struct CodePages {
    /// The address of the code in the entries.
    start: Address,
    /// For each stretch of the code, the index of its page.
    page_numbers: Vec<u32>,
}

/// The entries of one view.
pub struct LocationEntries<'c> {
    page_numbers: &'c [u32],
    pages: &'c [EntryPage],
    text: &'c [u8],
    shift: u32,
    address: AddressRewrite,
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
    #[inline(always)]
    fn of_moved(start: Address, len: u32) -> Self {
        if start.0 >> 28 == 0 || (start.0 as u32).checked_add(len).is_none() {
            return Self::Whole { start };
        }
        let column = hex_column(start.0);
        Self::LowHalf { high_half: std::array::from_fn(|index| column[index]), start: start.0 as u32 }
    }

    #[inline(always)]
    fn apply(self, column: &mut [u8], offset: u32) {
        match self {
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
    /// Writes the entry for an offset, if it is rendered and is no longer than usual, and gives its length.
    #[inline(always)]
    pub fn write(&self, out: &mut [u8; USUAL_ENTRY], offset: u32) -> Option<usize> {
        let slot = (offset >> self.shift) as usize;
        let page = self.pages.get(*self.page_numbers.get(slot / PAGE_SLOTS)? as usize)?;
        let [start, len] = page[slot % PAGE_SLOTS].map(|number| number as usize);
        if !(1..=USUAL_ENTRY).contains(&len) {
            return None;
        }
        out.copy_from_slice(self.text.get(start..start + USUAL_ENTRY)?);
        self.address.apply(&mut out[ADDRESS], offset);
        Some(len)
    }
}

impl LocationCache {
    #[inline(always)]
    pub fn entries(&self, view: &CodeView) -> LocationEntries<'_> {
        let code = self.codes.get(view.code_id.index()).and_then(Option::as_ref);
        LocationEntries {
            page_numbers: code.map_or(&[], |code| &code.page_numbers),
            pages: &self.pages,
            text: self.text.bytes_and_room(),
            shift: view.isa.alignment_shift(),
            address: match code {
                Some(code) if code.start != view.start => AddressRewrite::of_moved(view.start, view.len),
                _ => AddressRewrite::Nothing,
            },
        }
    }

    /// Appends an entry without its line feed. `fields` must be the same in every call.
    #[inline]
    pub fn write(&mut self, out: &mut OutBuf, fields: Fields, view: &CodeView, offset: u32) {
        match out.room().first_chunk_mut().and_then(|room| self.entries(view).write(room, offset)) {
            Some(len) => out.advance(len - 1),
            None => self.write_unusual(out, fields, view, offset),
        }
    }

    #[inline(never)]
    fn write_unusual(&mut self, out: &mut OutBuf, fields: Fields, view: &CodeView, offset: u32) {
        if self.text.len() + size_of_val(&self.pages[..]) > MOST_BYTES {
            self.codes.clear();
            self.pages.clear();
            self.text.clear();
        }
        self.codes.resize_with(self.codes.len().max(view.code_id.index() + 1), || None);
        let shift = view.isa.alignment_shift();
        let (slot, slots) = ((offset >> shift) as usize, view.len as usize >> shift);
        let code = self.codes[view.code_id.index()]
            .get_or_insert_with(|| CodePages { start: view.start, page_numbers: vec![0; slots / PAGE_SLOTS + 1] });
        let number = &mut code.page_numbers[slot / PAGE_SLOTS];
        if *number == 0 {
            *number = self.pages.len().max(1) as u32;
            self.pages.resize(*number as usize + 1, [[0; 2]; PAGE_SLOTS]);
        }
        let (span, address) = (&mut self.pages[*number as usize][slot % PAGE_SLOTS], view.address(offset));
        if span[1] == 0 {
            let start = self.text.len();
            self.text.push(" ");
            self.text.push_hex_column(code.start.plus(offset.into()).0);
            columns::description(&mut self.text, fields, Location { address, loaded_image: Some(&view.loaded_image) });
            self.text.push("\n");
            self.text.reserve(USUAL_ENTRY);
            *span = [start as u32, (self.text.len() - start) as u32];
        }
        let [start, len] = span.map(|number| number as usize);
        out.push(" ");
        out.push_hex_column(address.0);
        out.push(&self.text.bytes()[start + ADDRESS.end..start + len - 1]);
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
