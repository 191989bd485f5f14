//! Reads the commonest packets in one tight loop: short TNT packets, and the TIP packet after them.

use super::parse::{EXTENDED, IP_FORMS, TIP, tnt};
use crate::base::Address;
use crate::decode::element::{TipGroup, TntBits, TntGroup};

/// How many groups are read before they are handed on.
pub const BATCH: usize = 32;

/// How many TNT packets are read at a time.
const JOINED: usize = 3;
/// The bytes that one step may look at: those packets, and a TIP packet.
const WINDOW: usize = JOINED + 1 + 8;

/// For each short TNT packet, what it adds to an empty string of bits with a stop bit, and how many bits those are.
///
/// Two other bytes have bit 0 clear as these do. PAD gets no bits, and the start of a longer packet more than can fit.
static SHORT_TNT: [(u32, u32); 256] = {
    let (mut table, mut header) = ([(0, 0); 256], 4);
    table[EXTENDED as usize] = (0, u64::BITS);
    while header < 256 {
        let bits = tnt(header as u64 >> 1);
        table[header] = ((bits.0 - TntBits::EMPTY.0) as u32, bits.0.ilog2());
        header += 2;
    }
    table
};

/// Some packets in a row, in the terms of [`SHORT_TNT`].
struct BitRun {
    increment: u64,
    count: u32,
    /// How many of the bits the last packet has.
    last_count: u32,
}

/// Joins the first `len` packets in a word. That number is hard to predict, so it takes no branch.
#[inline(always)]
fn join(bytes: u64, len: usize) -> BitRun {
    let wanted = bytes & ((1 << (8 * len)) - 1);
    let (mut increment, mut count) = (0u64, 0);
    for byte in &wanted.to_le_bytes()[..JOINED] {
        let (added, more) = SHORT_TNT[usize::from(*byte)];
        increment = increment.wrapping_add(u64::from(added).wrapping_shl(count));
        count += more;
    }
    let last = (wanted << 8 >> (8 * len)) as u8;
    BitRun { increment, count, last_count: SHORT_TNT[usize::from(last)].1 }
}

/// Whether the next packet is one of those that are read here.
#[inline]
pub fn can_start(bytes: &[u8]) -> bool {
    bytes
        .first_chunk::<WINDOW>()
        .is_some_and(|&[header, ..]| header & 1 == 0 && header > EXTENDED || header & 0x1f == TIP)
}

/// Reads packets until one is of another kind or `groups` is full, and tells how many groups it filled. `gathered` has
/// the bits that no group holds yet.
#[inline(always)]
pub fn read(bytes: &mut &[u8], last_ip: &mut u64, gathered: &mut TntGroup, groups: &mut [TipGroup; BATCH]) -> usize {
    let (mut rest, mut ip, mut len) = (*bytes, *last_ip, 0);
    let (mut string, mut count, mut last_count) = (gathered.bits.0, gathered.bits.count(), gathered.last_packet_bits);
    while len < BATCH
        && let Some(window) = rest.first_chunk::<WINDOW>()
    {
        let word = |at: usize| window[at..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
        let packets = (word(0) & 0x0001_0101 | 1 << (8 * JOINED)).trailing_zeros() as usize / 8;
        let run = join(word(0), packets);
        // The start of a longer packet fails the first test. A PAD packet at the end would hide the last TNT packet's count.
        if count + run.count > TntBits::MOST || (run.last_count == 0) & (packets > 0) {
            break;
        }
        string += run.increment << count;
        count += run.count;
        last_count = if packets > 0 { run.last_count as u8 } else { last_count };

        let header = window[packets];
        if let Some(form) = IP_FORMS[usize::from(header >> 5)].filter(|_| header & 0x1f == TIP) {
            ip = form.apply(word(packets + 1), ip);
            groups[len] = TipGroup { bits: TntBits(string), target: Address(ip), last_packet_bits: last_count };
            (string, count, last_count, len) = (TntBits::EMPTY.0, 0, 0, len + 1);
            rest = &rest[packets + 1 + usize::from(form.size)..];
        } else {
            rest = &rest[packets..];
            if packets < JOINED {
                break;
            }
        }
    }
    (*bytes, *last_ip) = (rest, ip);
    (gathered.bits, gathered.last_packet_bits) = (TntBits(string), last_count);
    len
}
