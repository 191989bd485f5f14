//! Reads the commonest packets a word at a time.
//!
//! Which packet comes next is as hard to predict as the traced program's branches, so a run of
//! atom packets, an address and a timestamp are each read without a branch on their form.

use super::packet::{self, CodeAddress, ExecutionState, FIRST_ATOM_HEADER};
use super::parse::History;
use crate::base::Address;
use crate::decode::element::{AtomString, Atoms, Stride, StrideEnd};
use crate::decode::protocol::cursor::Cursor;

/// How many strides are read before they are handed on.
pub const BATCH: usize = 64;

/// The bytes that one step may look at: eight atom packets, a header and eight bytes of payload.
const WINDOW: usize = 17;

const TIMESTAMP_HEADER: u8 = 0x02;
const TOP_BITS: u64 = 0x8080_8080_8080_8080;

/// Whether the next packet is one of those that are read here.
#[inline]
pub fn can_start(cursor: &Cursor) -> bool {
    cursor.rest().first_chunk::<WINDOW>().is_some_and(|&[header, ..]| {
        header >= FIRST_ATOM_HEADER || header == TIMESTAMP_HEADER || address_recipe(header, 0).is_some()
    })
}

/// Reads packets until one is of another kind or `strides` is full, and returns the part that it
/// filled. `gathered` has the atoms that no stride holds yet.
#[inline(never)]
pub fn read<'s>(
    cursor: &mut Cursor,
    history: &mut History,
    gathered: &mut Atoms,
    state: ExecutionState,
    every_timestamp: bool,
    strides: &'s mut [Stride; BATCH],
) -> &'s [Stride] {
    let width = if state == ExecutionState::AArch32 { 0xffff_ffff } else { u64::MAX };
    let (mut rest, mut atoms, mut len) = (cursor.rest(), AtomString::from(*gathered), 0);
    let mut skipped_timestamp = false;
    while len < BATCH - 2
        && let Some(window) = rest.first_chunk::<WINDOW>()
    {
        let word_at = |at: usize| window[at..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
        let (mut packets, mut string, mut count) = leading_atoms(word_at(0));
        if count > u32::from(Atoms::MOST) {
            (packets, string, count) = leading_atoms(window[0].into());
        }
        atoms = join(atoms, string, count).unwrap_or_else(|| {
            strides[len] = Stride { atoms, end: StrideEnd::Nothing };
            len += 1;
            string
        });
        let (header, payload) = (window[packets], word_at(packets + 1));
        let (end, size) = if let Some(recipe) = address_recipe(header, payload) {
            (StrideEnd::Address(Address(recipe.apply(payload, &mut history.addresses, width))), recipe.size)
        } else if header == TIMESTAMP_HEADER
            && let Some((time, size)) = timestamp(payload, history.time)
        {
            history.time = time;
            if !every_timestamp {
                (skipped_timestamp, rest) = (true, &rest[packets + 1 + size..]);
                continue;
            }
            (StrideEnd::Timestamp(time), size)
        } else {
            rest = &rest[packets..];
            if header < FIRST_ATOM_HEADER {
                break;
            }
            continue;
        };
        strides[len] = Stride { atoms: std::mem::take(&mut atoms), end };
        (len, rest) = (len + 1, &rest[packets + 1 + size..]);
    }
    if skipped_timestamp {
        strides[len] = Stride { atoms: AtomString::EMPTY, end: StrideEnd::Timestamp(history.time) };
        len += 1;
    }
    (*cursor, *gathered) = (Cursor::new(rest), atoms.into());
    &strides[..len]
}

/// For each header, its atoms, 2 to the power of their count, and their count. A byte that is no
/// atom packet has no atoms.
static ATOM_PACKETS: [[u64; 256]; 3] = {
    let (mut table, mut header) = ([[0; 256], [1; 256], [0; 256]], FIRST_ATOM_HEADER as usize);
    while header < 256 {
        let Atoms { bits, count } = packet::atoms(header as u8);
        (table[0][header], table[1][header], table[2][header]) = (bits as u64, 1 << count, count as u64);
        header += 1;
    }
    table
};

/// How many atom packets a word starts with, their atoms, and the count of those. The string is
/// meaningless if they are too many for it.
#[inline(always)]
fn leading_atoms(word: u64) -> (usize, AtomString, u32) {
    let others = !(word & word << 1) & TOP_BITS;
    // All below the top bit of the first other byte. What is kept of that byte is no atom packet.
    let kept = word & others.wrapping_sub(1) & !others;
    let [bits, scales, counts] = &ATOM_PACKETS;
    let (mut string, mut count) = (1u64, 0);
    for header in kept.to_be_bytes().map(usize::from) {
        string = string.wrapping_mul(scales[header]).wrapping_add(bits[header]);
        count += counts[header];
    }
    (others.trailing_zeros() as usize / 8, AtomString(string), count as u32)
}

#[inline(always)]
fn join(older: AtomString, newer: AtomString, newer_count: u32) -> Option<AtomString> {
    let older_count = (older.0 | 1).ilog2();
    let fits = older_count + newer_count <= u32::from(Atoms::MOST);
    fits.then(|| AtomString(older.0 + ((newer.0 - 1) << older_count)))
}

/// How a packet that holds only a target address makes it of its payload and an earlier address.
#[derive(Clone, Copy)]
struct AddressRecipe {
    /// The payload's bits that move up by two, by one and not at all.
    masks: [u64; 3],
    /// The bits that stay as in the earlier address.
    kept: u64,
    earlier: usize,
    size: usize,
    /// The bits that stay even in AArch32.
    wide: u64,
}

/// The recipe for a header from 0x90 to 0x9f, given the first byte after it. T32's forms have none.
#[inline(always)]
fn address_recipe(header: u8, payload: u64) -> Option<&'static AddressRecipe> {
    const fn recipe(header: usize, is_continued: bool) -> Option<AddressRecipe> {
        let same = AddressRecipe { masks: [0; 3], kept: u64::MAX, earlier: 0, size: 0, wide: u64::MAX };
        Some(match header {
            0x90..=0x92 => AddressRecipe { earlier: header & 3, ..same },
            0x95 if is_continued => AddressRecipe { masks: [0x7f, 0xff00, 0], kept: !0x1_ffff, size: 2, ..same },
            0x95 => AddressRecipe { masks: [0x7f, 0, 0], kept: !0x1ff, size: 1, ..same },
            0x9a => AddressRecipe { masks: [0x7f, 0x7f00, 0xffff_0000], kept: !0xffff_ffff, size: 4, wide: 0, ..same },
            0x9d => AddressRecipe { masks: [0x7f, 0x7f00, !0xffff], kept: 0, size: 8, ..same },
            _ => return None,
        })
    }
    static RECIPES: [Option<AddressRecipe>; 32] = {
        let (mut table, mut index) = ([None; 32], 0);
        while index < 32 {
            table[index] = recipe(0x90 + index / 2, index % 2 == 1);
            index += 1;
        }
        table
    };
    RECIPES.get(usize::from(header.wrapping_sub(0x90)) * 2 + (payload >> 7 & 1) as usize)?.as_ref()
}

impl AddressRecipe {
    /// `history` has the newest address first, and takes the new one. `width` has a bit for each
    /// of an address's.
    #[inline(always)]
    fn apply(&self, payload: u64, history: &mut [CodeAddress; 3], width: u64) -> u64 {
        let given = (payload & self.masks[0]) << 2 | (payload & self.masks[1]) << 1 | payload & self.masks[2];
        let address = history[self.earlier].0 & self.kept & (width | self.wide) | given;
        *history = [CodeAddress(address), history[0], history[1]];
        address & width
    }
}

/// The timestamp whose low bits are in `payload`, and how many bytes they take, if at most eight.
#[inline(always)]
fn timestamp(payload: u64, previous: u64) -> Option<(u64, usize)> {
    let last_bytes = std::num::NonZeroU64::new(!payload & TOP_BITS)?;
    let size = last_bytes.trailing_zeros() as usize / 8 + 1;
    let sevens = payload & !TOP_BITS;
    let fourteens = sevens & 0x007f_007f_007f_007f | sevens >> 1 & 0x3f80_3f80_3f80_3f80;
    let twenty_eights = fourteens & 0x0000_3fff_0000_3fff | fourteens >> 2 & 0x0fff_c000_0fff_c000;
    let whole = twenty_eights & 0x0fff_ffff | twenty_eights >> 4 & 0x00ff_ffff_f000_0000;
    let given = (1 << (7 * size)) - 1;
    Some((previous & !given | whole & given, size))
}
