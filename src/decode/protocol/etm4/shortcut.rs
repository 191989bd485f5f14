//! Reads the commonest packets a word at a time.
//!
//! Which packet comes next is as hard to predict as the traced program's branches, so a run of
//! atom packets, an address and a timestamp are each read without a branch on their form.

use super::packet::{self, CodeAddress, FIRST_ATOM_HEADER};
use crate::decode::element::Atoms;

/// The bytes that one step may look at: eight atom packets, a header and eight bytes of payload.
pub const WINDOW: usize = 17;

const TOP_BITS: u64 = 0x8080_8080_8080_8080;

/// The atom packets at the start of a word, as one string that may be too long for its bits.
pub struct LeadingAtoms {
    pub packets: usize,
    pub bits: u64,
    pub count: u32,
}

#[inline(always)]
pub fn leading_atoms(word: u64) -> LeadingAtoms {
    /// A byte that is no atom packet has no atoms.
    static BY_HEADER: [Atoms; 256] = {
        let (mut table, mut header) = ([Atoms { bits: 0, count: 0 }; 256], FIRST_ATOM_HEADER as usize);
        while header < 256 {
            table[header] = packet::atoms(header as u8);
            header += 1;
        }
        table
    };
    let others = !(word & word << 1) & TOP_BITS;
    // All below the top bit of the first other byte. What is kept of that byte is no atom packet.
    let kept = word & (others.wrapping_sub(1) & !others);
    let (mut bits, mut count) = (0, 0);
    for header in kept.to_le_bytes() {
        let atoms = BY_HEADER[usize::from(header)];
        bits |= u64::from(atoms.bits).wrapping_shl(count);
        count += u32::from(atoms.count);
    }
    LeadingAtoms { packets: others.trailing_zeros() as usize / 8, bits, count }
}

/// How a packet that holds only a target address makes it of its payload and an earlier address.
#[derive(Clone, Copy)]
pub struct AddressRecipe {
    /// The payload's bits that move up by two, by one and not at all.
    masks: [u64; 3],
    /// The bits that stay as in the earlier address.
    kept: u64,
    earlier: usize,
    pub size: usize,
    /// Whether it has the low 32 bits only, which are all there are in AArch32.
    is_32_bit: bool,
}

/// The recipe for a header from 0x90 to 0x9f, given the first byte after it. T32's forms have none.
#[inline(always)]
pub fn address_recipe(header: u8, payload: u64) -> Option<&'static AddressRecipe> {
    const fn recipe(header: usize, is_continued: bool) -> Option<AddressRecipe> {
        let same = AddressRecipe { masks: [0; 3], kept: u64::MAX, earlier: 0, size: 0, is_32_bit: false };
        Some(match header {
            0x90..=0x92 => AddressRecipe { earlier: header & 3, ..same },
            0x95 if is_continued => AddressRecipe { masks: [0x7f, 0xff00, 0], kept: !0x1_ffff, size: 2, ..same },
            0x95 => AddressRecipe { masks: [0x7f, 0, 0], kept: !0x1ff, size: 1, ..same },
            0x9a => AddressRecipe {
                masks: [0x7f, 0x7f00, 0xffff_0000],
                kept: !0xffff_ffff,
                size: 4,
                is_32_bit: true,
                ..same
            },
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
    /// `history` has the newest address first, and takes the new one.
    #[inline(always)]
    pub fn apply(&self, payload: u64, history: &mut [CodeAddress; 3], is_aarch32: bool) -> CodeAddress {
        let kept = if is_aarch32 && self.is_32_bit { 0 } else { self.kept };
        let given = (payload & self.masks[0]) << 2 | (payload & self.masks[1]) << 1 | payload & self.masks[2];
        let address = CodeAddress(history[self.earlier].0 & kept | given);
        *history = [address, history[0], history[1]];
        address
    }
}

/// The timestamp whose low bits are in `payload`, and how many bytes they take, if at most eight.
#[inline(always)]
pub fn timestamp(payload: u64, previous: u64) -> Option<(u64, usize)> {
    let last_bytes = std::num::NonZeroU64::new(!payload & TOP_BITS)?;
    let size = last_bytes.trailing_zeros() as usize / 8 + 1;
    let sevens = payload & !TOP_BITS;
    let fourteens = sevens & 0x007f_007f_007f_007f | sevens >> 1 & 0x3f80_3f80_3f80_3f80;
    let twenty_eights = fourteens & 0x0000_3fff_0000_3fff | fourteens >> 2 & 0x0fff_c000_0fff_c000;
    let whole = twenty_eights & 0x0fff_ffff | twenty_eights >> 4 & 0x00ff_ffff_f000_0000;
    let given = (1 << (7 * size)) - 1;
    Some((previous & !given | whole & given, size))
}
