//! Reads the commonest packets in one tight loop: atoms, plain addresses and timestamps.
//!
//! An address's form is as hard to predict as the traced program's branches, so it is read
//! without a branch on that.

use std::num::{NonZeroU8, NonZeroU64};

use super::packet::{self, CodeAddress, FIRST_ATOM_HEADER};
use super::parse::CompressionState;
use crate::decode::element::{AtomGroup, AtomGroupEnd, AtomString, Atoms};
use crate::decode::group_reader::GroupReader;
use crate::decode::protocol::cursor::PacketCursor;
use crate::isa::Isa;

/// How many bytes one reader looks at. That bounds how late a timestamp comes if not every one matters.
const FURTHEST: usize = 1024;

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

/// What the groups that were read end with, timestamps aside.
#[derive(Clone, Copy)]
pub enum LastRead {
    Nothing,
    Atoms,
    Address,
}

/// Reads groups until a packet is of another kind, or it has gone [`FURTHEST`] bytes.
pub struct FastReader<'b, const IS_AARCH32: bool> {
    rest: &'b [u8],
    /// How many bytes there are after `rest`.
    beyond: usize,
    addresses: AddressRing,
    time: u64,
    /// The atoms that no group holds yet, and their count.
    open: (AtomString, u32),
    /// If not, a timestamp ends no group.
    every_timestamp: bool,
    last_read: LastRead,
}

impl<'b, const IS_AARCH32: bool> FastReader<'b, IS_AARCH32> {
    #[inline]
    pub fn new(cursor: &PacketCursor<'b>, history: &CompressionState, gathered: Atoms, every_timestamp: bool) -> Self {
        let (rest, beyond) = cursor.rest().split_at(cursor.left().min(FURTHEST));
        Self {
            rest,
            beyond: beyond.len(),
            addresses: AddressRing::of(history.addresses),
            time: history.time,
            open: (gathered.into(), gathered.count.into()),
            every_timestamp,
            last_read: LastRead::Nothing,
        }
    }

    /// Brings what it was made from up to where it has stopped.
    #[inline]
    pub fn finish(self, cursor: &mut PacketCursor, history: &mut CompressionState, gathered: &mut Atoms) -> LastRead {
        *cursor = PacketCursor::new(&cursor.rest()[cursor.left() - self.beyond - self.rest.len()..]);
        history.addresses = [0, 1, 2].map(|age| CodeAddress(self.addresses.get(age)));
        history.time = self.time;
        *gathered = self.open.0.into();
        if gathered.count > 0 { LastRead::Atoms } else { self.last_read }
    }
}

impl<const IS_AARCH32: bool> GroupReader for FastReader<'_, IS_AARCH32> {
    #[inline(always)]
    fn isa(&self) -> Isa {
        if IS_AARCH32 { Isa::A32 } else { Isa::A64 }
    }

    #[inline(always)]
    fn offer(&mut self, mut take: impl FnMut(AtomGroup) -> bool) -> Option<AtomGroup> {
        let width = if IS_AARCH32 { 0xffff_ffff } else { u64::MAX };
        let (mut rest, (AtomString(mut string), mut count)) = (self.rest, self.open);
        let refused = loop {
            let Some(window) = rest.first_chunk::<WINDOW>() else { break None };
            let mut at = 0;
            while let (increment, more) = ATOM_PACKETS[usize::from(window[at])]
                && count + more <= u32::from(Atoms::MOST)
            {
                (string, count, at) = (string + (increment << count), count + more, (at + 1) % HEADERS);
            }
            let (header, payload) =
                (window[at], window[at + 1..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word)));
            let mut close = |end, value| {
                let group = AtomGroup { atoms: AtomString(string), count: count as u8, end, value };
                (string, count) = (AtomString::EMPTY.0, 0);
                group
            };
            // Each kind of group has its own call of `take`, which then need not look at the kind again.
            if let Some(format) = address_format(header, payload) {
                let group = close(AtomGroupEnd::Address, format.apply(payload, &mut self.addresses, width));
                (rest, self.last_read) = (&rest[at + usize::from(format.size.get())..], LastRead::Address);
                if !take(group) {
                    break Some(group);
                }
            } else if header >= FIRST_ATOM_HEADER {
                let mut left = Atoms::from(AtomString(string));
                let full = left.make_room(ATOM_PACKETS[usize::from(header)].1 as u8);
                let group = AtomGroup { atoms: full.into(), count: full.count, ..AtomGroup::default() };
                (string, count) = (AtomString::from(left).0, left.count.into());
                (rest, self.last_read) = (&rest[at..], LastRead::Atoms);
                if !take(group) {
                    break Some(group);
                }
            } else if header == TIMESTAMP_HEADER
                && let Some((time, size)) = timestamp(payload, self.time)
            {
                (self.time, rest) = (time, &rest[at + 1 + size..]);
                if self.every_timestamp {
                    let group = close(AtomGroupEnd::Timestamp, time);
                    self.last_read = if group.count > 0 { LastRead::Atoms } else { self.last_read };
                    if !take(group) {
                        break Some(group);
                    }
                }
            } else {
                rest = &rest[at..];
                break None;
            }
        };
        (self.rest, self.open) = (rest, (AtomString(string), count));
        refused
    }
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

/// The latest addresses. Moving them along for each new one would stall the processor on its own stores.
struct AddressRing {
    slots: [u64; 4],
    newest: usize,
}

impl AddressRing {
    #[inline(always)]
    fn of([newest, older, oldest]: [CodeAddress; 3]) -> Self {
        Self { slots: [newest.0, older.0, oldest.0, 0], newest: 0 }
    }

    #[inline(always)]
    fn get(&self, age: usize) -> u64 {
        self.slots[self.newest.wrapping_add(age) % self.slots.len()]
    }

    #[inline(always)]
    fn push(&mut self, address: u64) {
        self.newest = self.newest.wrapping_sub(1);
        self.slots[self.newest % self.slots.len()] = address;
    }
}

impl AddressFormat {
    /// `history` takes the new address. `width` has a bit for each of an address's.
    #[inline(always)]
    fn apply(&self, payload: u64, history: &mut AddressRing, width: u64) -> u64 {
        let given = (payload & self.masks[0]) << 2 | (payload & self.masks[1]) << 1 | payload & self.masks[2];
        let address = history.get(self.earlier as usize) & self.kept & (width | self.wide) | given;
        history.push(address);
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
