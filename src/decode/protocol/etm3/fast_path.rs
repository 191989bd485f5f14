//! Reads the commonest packets in one tight loop: atoms and plain branches, without cycle counts.

use std::mem;

use super::Etm3Parser;
use super::branch::{self, AddressSuffix};
use super::parse::{p_header_atoms, ptm_header_atoms};
use crate::decode::element::{AtomGroup, AtomGroupEnd, Atoms};
use crate::decode::protocol::cursor::{PacketCursor, has_bit};
use crate::isa::Isa;

/// How many atom groups are read before they are handed on.
pub const BATCH: usize = 32;

/// The last few bytes of a slice are left to the parser. More than these are no plain branch.
const WINDOW: usize = 5;

/// The atoms that no group holds yet.
pub struct OpenAtoms {
    pub gathered: Atoms,
    /// ETMv3's last instruction, if it has one that an exception can still cancel.
    pub last: Atoms,
}

/// For ETMv3 and for PTM, the atoms of each header. Another kind of packet has none.
static HEADER_ATOMS: [[Atoms; 256]; 2] = {
    let (mut table, mut header) = ([[Atoms::NONE; 256]; 2], 0x80);
    while header < 256 {
        if let Some(atoms) = p_header_atoms(header as u8) {
            table[0][header] = atoms;
        }
        table[1][header] = ptm_header_atoms(header as u8);
        header += 2;
    }
    table
};

/// Whether the next packet may be one of those that are read here.
#[inline]
pub fn can_start(cursor: &PacketCursor) -> bool {
    cursor.rest().first_chunk::<WINDOW>().is_some_and(|&[header, ..]| header & 0x81 != 0)
}

/// Reads packets until one is of another kind or `groups` is full, and returns the part that it filled.
#[inline(always)]
pub fn read<'s, const IS_PTM: bool>(
    cursor: &mut PacketCursor,
    parser: &mut Etm3Parser,
    open: &mut OpenAtoms,
    groups: &'s mut [AtomGroup; BATCH],
) -> &'s [AtomGroup] {
    let OpenAtoms { mut gathered, mut last } = *open;
    let (mut rest, mut len) = (cursor.rest(), 0);
    // One packet makes two groups at most.
    while len < BATCH - 1
        && let Some(&[header, ref payload @ ..]) = rest.first_chunk::<WINDOW>()
    {
        let mut push = |atoms: Atoms, end, value| {
            groups[len % BATCH] = AtomGroup { atoms: atoms.into(), count: atoms.count, end, value };
            len += 1;
        };
        let mut gather =
            |gathered: &mut Atoms, atoms| gathered.append(atoms, |full| push(full, AtomGroupEnd::Nothing, 0));
        let atoms = HEADER_ATOMS[usize::from(IS_PTM)][usize::from(header)];
        if atoms.count > 0 {
            if IS_PTM {
                gather(&mut gathered, atoms);
            } else {
                let (earlier, newest) = atoms.split_newest();
                gather(&mut gathered, mem::replace(&mut last, newest));
                gather(&mut gathered, earlier);
            }
            rest = &rest[1..];
            continue;
        }
        if !has_bit(header, 0) {
            break;
        }
        let mut after = PacketCursor::new(payload);
        let Ok((place, AddressSuffix::Nothing)) = branch::address(header, parser.place, &parser.config, &mut after)
        else {
            break;
        };
        let Some(target) = place.target() else { break };
        parser.place = place;
        gather(&mut gathered, if IS_PTM { Atoms::EXECUTED } else { mem::take(&mut last) });
        push(mem::take(&mut gathered), AtomGroupEnd::Address, target.address.0 | u64::from(target.isa == Isa::T32));
        rest = &rest[WINDOW - after.left()..];
    }
    *cursor = PacketCursor::new(rest);
    *open = OpenAtoms { gathered, last };
    &groups[..len]
}
