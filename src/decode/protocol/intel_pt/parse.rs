//! Reads packets, as the SDM's section "Packet Definitions" lays them out.

use super::packet::{PtPacket, TimingPacket, TransactionState};
use crate::base::Address;
use crate::decode::element::TntBits;
use crate::decode::protocol::cursor::{PacketCursor, Stop, has_bit, low_bits};
use crate::decode::protocol::engine::Parser;
use crate::decode::protocol::stream::SyncPattern;

const PAD: u8 = 0x00;
/// The first byte of every packet whose second byte says what it is.
pub(super) const EXTENDED: u8 = 0x02;
const PSB: u8 = 0x82;

/// The low five bits of a packet with an address. The top three give its form.
pub(super) const TIP: u8 = 0x0d;
const TIP_PGE: u8 = 0x11;
const TIP_PGD: u8 = 0x01;
const FUP: u8 = 0x1d;

/// Reads Intel PT's packets, and makes their addresses whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PtParser {
    pub(super) last_ip: u64,
    /// Within a block of PEBS data, the size of each item. An item's header is otherwise a TNT packet.
    block_item_size: Option<u8>,
}

impl Parser for PtParser {
    type Packet = PtPacket;
    const SYNC: SyncPattern = SyncPattern::PSB;

    fn parse(&mut self, cursor: &mut PacketCursor) -> Result<PtPacket, Stop> {
        let header = cursor.byte()?;
        if let Some(size) = self.block_item_size.filter(|_| header & 7 == 4) {
            return other("BIP", size.into(), false, cursor);
        }
        let packet = match header {
            PAD => {
                let more = cursor.rest().iter().take_while(|&&byte| byte == PAD).count();
                cursor.skip(more)?;
                PtPacket::Pad
            }
            EXTENDED => self.extended(cursor)?,
            0x19 => PtPacket::Timing(TimingPacket::Tsc(number(cursor, 7)?)),
            0x59 => PtPacket::Timing(TimingPacket::Mtc(cursor.byte()?)),
            0x99 => mode(cursor.byte()?)?,
            0xd9 => {
                let flags = cursor.byte()?;
                other("TRIG", if has_bit(flags, 6) { 3 } else { 1 }, has_bit(flags, 7), cursor)?
            }
            _ if header & 1 == 0 => PtPacket::Tnt(tnt((header >> 1).into())),
            _ if header & 3 == 3 => PtPacket::Timing(TimingPacket::Cyc(cycles(header, cursor)?)),
            _ => match header & 0x1f {
                TIP => PtPacket::Tip(self.address(header, cursor)?.ok_or(Stop::Malformed)?),
                TIP_PGE => PtPacket::Enable(self.address(header, cursor)?.ok_or(Stop::Malformed)?),
                TIP_PGD => PtPacket::Disable(self.address(header, cursor)?),
                FUP => PtPacket::Fup(self.address(header, cursor)?),
                _ => return Err(Stop::Malformed),
            },
        };
        if matches!(packet, PtPacket::Tnt(_) | PtPacket::Tip(_) | PtPacket::Enable(_) | PtPacket::Disable(_)) {
            self.block_item_size = None;
        }
        Ok(packet)
    }

    fn reset(&mut self) {
        *self = Self::default();
    }
}

impl PtParser {
    /// Whether the fast path may be used.
    pub fn is_outside_block(&self) -> bool {
        self.block_item_size.is_none()
    }

    /// `None` if the packet leaves its address out.
    fn address(&mut self, header: u8, cursor: &mut PacketCursor) -> Result<Option<Address>, Stop> {
        if header >> 5 == 0 {
            return Ok(None);
        }
        let form = IP_FORMS[usize::from(header >> 5)].ok_or(Stop::Malformed)?;
        let payload = cursor.peek_word();
        cursor.skip(form.size.into())?;
        self.last_ip = form.apply(payload, self.last_ip);
        Ok(Some(Address(self.last_ip)))
    }

    fn extended(&mut self, cursor: &mut PacketCursor) -> Result<PtPacket, Stop> {
        let opcode = cursor.byte()?;
        let has_fup = has_bit(opcode, 7);
        Ok(match opcode {
            PSB => {
                for expected in [EXTENDED, PSB].into_iter().cycle().take(14) {
                    expect(cursor, expected)?;
                }
                self.reset();
                PtPacket::Psb
            }
            0xf3 => {
                self.reset();
                PtPacket::Overflow
            }
            0x23 => PtPacket::PsbEnd,
            0xa3 => PtPacket::Tnt(tnt(Some(number(cursor, 6)?).filter(|&bits| bits != 0).ok_or(Stop::Malformed)?)),
            0x43 => {
                let payload = number(cursor, 6)?;
                PtPacket::Paging { cr3: payload >> 1 << 5, is_guest: payload & 1 == 1 }
            }
            0x03 => PtPacket::Timing(TimingPacket::Cbr(number(cursor, 2)? as u8)),
            0x73 => {
                let payload = number(cursor, 5)?;
                let fast_counter = (payload >> 24 & 0x1ff) as u16;
                PtPacket::Timing(TimingPacket::Tma { crystal: payload as u16, fast_counter })
            }
            0x83 => other("TraceStop", 0, false, cursor)?,
            0xc8 => other("VMCS", 5, false, cursor)?,
            0xc3 => {
                expect(cursor, 0x88)?;
                other("MNT", 8, false, cursor)?
            }
            0x12 | 0x92 => other("PTW", 4, has_fup, cursor)?,
            0x32 | 0xb2 => other("PTW", 8, has_fup, cursor)?,
            0x62 | 0xe2 => other("EXSTOP", 0, has_fup, cursor)?,
            0xc2 => other("MWAIT", 8, false, cursor)?,
            0x22 => other("PWRE", 2, false, cursor)?,
            0xa2 => other("PWRX", 5, false, cursor)?,
            0x63 => {
                self.block_item_size = Some(if has_bit(cursor.byte()?, 7) { 4 } else { 8 });
                other("BBP", 0, false, cursor)?
            }
            0x33 | 0xb3 => {
                self.block_item_size = None;
                other("BEP", 0, has_fup, cursor)?
            }
            0x13 => other("CFE", 1, has_bit(cursor.byte()?, 7), cursor)?,
            0x53 => other("EVD", 9, false, cursor)?,
            _ => return Err(Stop::Malformed),
        })
    }
}

/// Passes over the rest of a packet that is only named.
fn other(name: &'static str, rest: usize, has_fup: bool, cursor: &mut PacketCursor) -> Result<PtPacket, Stop> {
    cursor.skip(rest).map(|()| PtPacket::Other { name, has_fup })
}

fn expect(cursor: &mut PacketCursor, expected: u8) -> Result<(), Stop> {
    if cursor.byte()? == expected { Ok(()) } else { Err(Stop::Malformed) }
}

/// A little-endian number of at most seven bytes.
fn number(cursor: &mut PacketCursor, size: u8) -> Result<u64, Stop> {
    let word = cursor.peek_word();
    cursor.skip(size.into())?;
    Ok(word & low_bits(8 * u32::from(size)))
}

fn mode(payload: u8) -> Result<PtPacket, Stop> {
    Ok(match (payload >> 5, payload & 3) {
        (0, 0) => PtPacket::ExecutionMode(16),
        (0, 1) => PtPacket::ExecutionMode(64),
        (0, 2) => PtPacket::ExecutionMode(32),
        (1, 0) => PtPacket::Transaction(TransactionState::Outside),
        (1, 1) => PtPacket::Transaction(TransactionState::Inside),
        (1, 2) => PtPacket::Transaction(TransactionState::Aborted),
        _ => return Err(Stop::Malformed),
    })
}

/// The header has five bits of the count, and each further byte has seven.
fn cycles(header: u8, cursor: &mut PacketCursor) -> Result<u64, Stop> {
    let (mut count, mut shift, mut goes_on) = (u64::from(header >> 3), 5, has_bit(header, 2));
    while goes_on {
        let byte = cursor.byte()?;
        count |= u64::from(byte >> 1).checked_shl(shift).ok_or(Stop::Malformed)?;
        shift += 7;
        goes_on = has_bit(byte, 0);
    }
    Ok(count)
}

/// A packet has its oldest bit just below a stop bit, and its newest in bit 0.
pub(super) const fn tnt(payload: u64) -> TntBits {
    let count = payload.ilog2();
    TntBits(payload.reverse_bits() >> 1 >> (63 - count) | 1 << count)
}

/// How a packet's payload combines with the last address.
#[derive(Clone, Copy)]
pub(super) struct IpForm {
    /// The payload's size in bytes.
    pub size: u8,
    /// The bits that it gives.
    given: u64,
    /// The bits that stay. Those in neither mask repeat bit 47.
    kept: u64,
}

/// By the top three bits of the header. Form 0 has no address, and forms 5 and 7 are reserved.
pub(super) static IP_FORMS: [Option<IpForm>; 8] = {
    const fn update(size: u8) -> IpForm {
        let given = u64::MAX >> (64 - 8 * size);
        IpForm { size, given, kept: !given }
    }
    let sign_extended = IpForm { kept: 0, ..update(6) };
    [None, Some(update(2)), Some(update(4)), Some(sign_extended), Some(update(6)), None, Some(update(8)), None]
};

impl IpForm {
    #[inline(always)]
    pub fn apply(self, payload: u64, last_ip: u64) -> u64 {
        let sign = ((payload << 16).cast_signed() >> 63).cast_unsigned();
        payload & self.given | last_ip & self.kept | sign & !(self.given | self.kept)
    }
}
