//! Reads the commonest packets in one tight loop: atoms, plain addresses and timestamps.
//!
//! An address's form is as hard to predict as the traced program's branches, so it is read
//! without a branch on that.

use std::num::{NonZeroU8, NonZeroU64};

use super::packet::{self, CodeAddress, FIRST_ATOM_HEADER};
use super::parse::CompressionState;
use crate::decode::element::{AtomGroup, AtomGroupEnd, AtomString, Atoms};
use crate::decode::protocol::cursor::PacketCursor;

/// How many atom groups are read before they are handed on.
pub const BATCH: usize = 128;

/// The most headers in one group: one for each atom, and one more.
const HEADERS: usize = Atoms::MOST as usize + 1;
/// The bytes that one group may look at, with eight of payload.
const WINDOW: usize = HEADERS + 8;

const TIMESTAMP_HEADER: u8 = 0x02;
const TOP_BITS: u64 = 0x8080_8080_8080_8080;

/// Whether the next packet is one of those that are read here.
#[inline]
pub fn can_start(cursor: &PacketCursor) -> bool {
    cursor.rest().first_chunk::<WINDOW>().is_some_and(|&[header, ..]| {
        header >= FIRST_ATOM_HEADER || header == TIMESTAMP_HEADER || address_format(header, 0).is_some()
    })
}

/// Reads packets until one is of another kind or `groups` is full, and returns the part that it
/// filled. `gathered` has the atoms that no group holds yet.
#[inline(always)]
pub fn read<'s, const IS_AARCH32: bool>(
    cursor: &mut PacketCursor,
    history: &mut CompressionState,
    gathered: &mut Atoms,
    every_timestamp: bool,
    groups: &'s mut [AtomGroup; BATCH],
) -> &'s [AtomGroup] {
    let width = if IS_AARCH32 { 0xffff_ffff } else { u64::MAX };
    let (mut string, mut count) = (AtomString::from(*gathered).0, u32::from(gathered.count));
    let (mut rest, mut len, earlier_time) = (cursor.rest(), 0, history.time);
    while len < BATCH - 1
        && let Some(window) = rest.first_chunk::<WINDOW>()
    {
        let mut at = 0;
        while let (increment, more) = ATOM_PACKETS[usize::from(window[at])]
            && count + more <= u32::from(Atoms::MOST)
        {
            (string, count, at) = (string + (increment << count), count + more, (at + 1) % HEADERS);
        }
        let (header, payload) =
            (window[at], window[at + 1..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word)));
        let mut push = |end, value| {
            groups[len] = AtomGroup { atoms: AtomString(string), count: count as u8, end, value };
            (string, count, len) = (AtomString::EMPTY.0, 0, len + 1);
        };
        if let Some(format) = address_format(header, payload) {
            push(AtomGroupEnd::Address, format.apply(payload, &mut history.addresses, width));
            at += usize::from(format.size.get());
        } else if header >= FIRST_ATOM_HEADER {
            let (left, left_count) = end_full_group(AtomString(string), header, &mut groups[len]);
            (string, count, len) = (left.0, left_count, len + 1);
        } else if header == TIMESTAMP_HEADER
            && let Some((time, size)) = timestamp(payload, history.time)
        {
            (history.time, at) = (time, at + 1 + size);
            if every_timestamp {
                push(AtomGroupEnd::Timestamp, time);
            }
        } else {
            rest = &rest[at..];
            break;
        }
        rest = &rest[at..];
    }
    if !every_timestamp && history.time != earlier_time {
        groups[len] = AtomGroup { end: AtomGroupEnd::Timestamp, value: history.time, ..AtomGroup::default() };
        len += 1;
    }
    *cursor = PacketCursor::new(rest);
    *gathered = AtomString(string).into();
    &groups[..len]
}

/// Makes room for the packet with this header. Returns the atoms that are left, and their count.
#[inline(never)]
fn end_full_group(string: AtomString, header: u8, group: &mut AtomGroup) -> (AtomString, u32) {
    let mut left = Atoms::from(string);
    let full = left.make_room(ATOM_PACKETS[usize::from(header)].1 as u8);
    *group = AtomGroup { atoms: full.into(), count: full.count, ..AtomGroup::default() };
    (left.into(), left.count.into())
}

/// For each header, what its atoms add to an empty string, and their count. Another kind of
/// packet has more than fit in any string.
static ATOM_PACKETS: [(u32, u32); 256] = {
    let (mut table, mut header) = ([(0, Atoms::MOST as u32 + 1); 256], FIRST_ATOM_HEADER as usize);
    while header < 256 {
        let Atoms { bits, count } = packet::atoms(header as u8);
        table[header] = ((bits | 1 << count) - AtomString::EMPTY.0, count as u32);
        header += 1;
    }
    table
};

/// How one kind of address packet combines its payload with an earlier address.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct AddressFormat {
    /// The payload's bits that move up by two, by one and not at all.
    masks: [u64; 3],
    /// The bits that stay as in the earlier address.
    kept: u64,
    earlier: EarlierAddress,
    /// The size of the packet, including its header.
    size: NonZeroU8,
    /// The bits that stay even in AArch32.
    wide: u64,
}

#[derive(Clone, Copy)]
enum EarlierAddress {
    Newest,
    Older,
    Oldest,
}

/// The format for a header from 0x90 to 0x9f, given the first byte after it. T32's forms have none.
#[inline(always)]
fn address_format(header: u8, payload: u64) -> Option<&'static AddressFormat> {
    const fn size(payload: u8) -> NonZeroU8 {
        NonZeroU8::MIN.saturating_add(payload)
    }
    const fn format(header: usize, is_continued: bool) -> Option<AddressFormat> {
        let same = AddressFormat {
            masks: [0; 3],
            kept: u64::MAX,
            earlier: EarlierAddress::Newest,
            size: size(0),
            wide: u64::MAX,
        };
        Some(match header {
            0x90..=0x92 => AddressFormat {
                earlier: [EarlierAddress::Newest, EarlierAddress::Older, EarlierAddress::Oldest][header & 3],
                ..same
            },
            0x95 if is_continued => AddressFormat { masks: [0x7f, 0xff00, 0], kept: !0x1_ffff, size: size(2), ..same },
            0x95 => AddressFormat { masks: [0x7f, 0, 0], kept: !0x1ff, size: size(1), ..same },
            0x9a => {
                AddressFormat { masks: [0x7f, 0x7f00, 0xffff_0000], kept: !0xffff_ffff, size: size(4), wide: 0, ..same }
            }
            0x9d => AddressFormat { masks: [0x7f, 0x7f00, !0xffff], kept: 0, size: size(8), ..same },
            _ => return None,
        })
    }
    static FORMATS: [Option<AddressFormat>; 32] = {
        let (mut table, mut index) = ([None; 32], 0);
        while index < 32 {
            table[index] = format(0x90 + index / 2, index % 2 == 1);
            index += 1;
        }
        table
    };
    FORMATS.get(usize::from(header.wrapping_sub(0x90)) * 2 + (payload >> 7 & 1) as usize)?.as_ref()
}

impl AddressFormat {
    /// `history` has the newest address first, and takes the new one. `width` has a bit for each
    /// of an address's.
    #[inline(always)]
    fn apply(&self, payload: u64, history: &mut [CodeAddress; 3], width: u64) -> u64 {
        let given = (payload & self.masks[0]) << 2 | (payload & self.masks[1]) << 1 | payload & self.masks[2];
        let address = history[self.earlier as usize].0 & self.kept & (width | self.wide) | given;
        *history = [CodeAddress(address), history[0], history[1]];
        address & width
    }
}

/// The timestamp whose low bits are in `payload`, and how many bytes they take, if at most eight.
#[inline(always)]
fn timestamp(payload: u64, previous: u64) -> Option<(u64, usize)> {
    let last_bytes = NonZeroU64::new(!payload & TOP_BITS)?;
    let size = last_bytes.trailing_zeros() as usize / 8 + 1;
    let sevens = payload & !TOP_BITS;
    let fourteens = sevens & 0x007f_007f_007f_007f | sevens >> 1 & 0x3f80_3f80_3f80_3f80;
    let twenty_eights = fourteens & 0x0000_3fff_0000_3fff | fourteens >> 2 & 0x0fff_c000_0fff_c000;
    let whole = twenty_eights & 0x0fff_ffff | twenty_eights >> 4 & 0x00ff_ffff_f000_0000;
    let given = (1 << (7 * size)) - 1;
    Some((previous & !given | whole & given, size))
}
