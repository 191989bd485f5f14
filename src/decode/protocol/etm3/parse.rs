//! Reads ETMv3 and PTM packets, and undoes the compression of addresses and timestamps.
//!
//! The encodings are in Arm IHI 0014 for ETMv3, and in Arm IHI 0035 for PTM.

use super::Etm3Config;
use super::branch::{self, AddressSuffix};
use super::packet::{DataPacket, Etm3Address, Etm3Packet, Etm3Privilege, InstructionSet, InstructionSync, SyncReason};
use crate::decode::element::Atoms;
use crate::decode::protocol::cursor::{PacketCursor, Stop, has_bit, low_bits};
use crate::decode::protocol::engine;
use crate::decode::protocol::stream::SyncPattern;

/// Turns ETMv3 or PTM bytes into packets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Etm3Parser {
    pub(super) config: Etm3Config,
    pub(super) place: Etm3Address,
    /// The last timestamp, which may be in Gray code.
    counter: u64,
}

impl engine::Parser for Etm3Parser {
    type Packet = Etm3Packet;
    const SYNC: SyncPattern = SyncPattern::SHORT;

    #[inline]
    fn parse(&mut self, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        let header = cursor.byte()?;
        let is_ptm = self.config.is_ptm;
        let packet = match header {
            _ if has_bit(header, 0) => self.branch(header, cursor)?,
            0x80.. if is_ptm => self.ptm_atoms(header, cursor)?,
            0x80.. => self.p_header(header)?,
            0x00 => return Err(Stop::Zeros),
            0x08 if is_ptm => self.ptm_sync(cursor)?,
            0x08 | 0x70 if !is_ptm => self.etm3_sync(header, cursor)?,
            0x0c => Etm3Packet::Trigger,
            0x3c => Etm3Packet::Vmid(cursor.byte()?),
            0x42 | 0x46 => self.timestamp(cursor)?,
            0x66 => Etm3Packet::Ignore,
            0x6e => Etm3Packet::ContextId(self.context_id(cursor)?.ok_or(Stop::Malformed)?),
            0x72 if is_ptm => self.waypoint_update(cursor)?,
            0x76 => Etm3Packet::ExceptionExit,
            0x04 if !is_ptm => Etm3Packet::CycleCount(cursor.continued(5)?),
            0x7e if !is_ptm => Etm3Packet::ExceptionEntry,
            _ if self.config.traces_data() => Etm3Packet::Data(self.data(header, cursor)?),
            _ => return Err(Stop::Malformed),
        };
        if let Etm3Packet::Branch { place, .. }
        | Etm3Packet::WaypointUpdate(place)
        | Etm3Packet::InstructionSync(InstructionSync { place: Some(place), .. }) = packet
        {
            self.place = place;
        }
        Ok(packet)
    }

    fn reset(&mut self) {
        *self = Self::new(self.config);
    }
}

impl Etm3Parser {
    pub fn new(config: Etm3Config) -> Self {
        Self { config, place: Etm3Address::default(), counter: 0 }
    }

    fn branch(&self, header: u8, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        let (mut place, suffix) = branch::address(header, self.place, &self.config, cursor)?;
        let exception = match suffix {
            AddressSuffix::Nothing => None,
            AddressSuffix::Exception(exception) => Some(exception),
            AddressSuffix::ExceptionBytes => Some(branch::exception_bytes(&mut place, &self.config, cursor)?),
        };
        Ok(Etm3Packet::Branch { place, exception, cycles: self.ptm_cycles(cursor)? })
    }

    fn waypoint_update(&self, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        let (place, suffix) = branch::address(cursor.byte()?, self.place, &self.config, cursor)?;
        Ok(Etm3Packet::WaypointUpdate(match suffix {
            AddressSuffix::ExceptionBytes => place.with_alternative_set(has_bit(cursor.byte()?, 6)),
            _ => place,
        }))
    }

    #[inline]
    fn ptm_atoms(&self, header: u8, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        if self.config.is_cycle_accurate() {
            let cycles = Some(ptm_cycle_count(header, cursor)?);
            return Ok(Etm3Packet::Atoms { atoms: inverted_atoms(header >> 1, 1), cycles });
        }
        Ok(Etm3Packet::Atoms { atoms: ptm_header_atoms(header), cycles: None })
    }

    #[inline]
    fn p_header(&self, header: u8) -> Result<Etm3Packet, Stop> {
        if !self.config.is_cycle_accurate() {
            return Ok(Etm3Packet::Atoms { atoms: p_header_atoms(header).ok_or(Stop::Malformed)?, cycles: None });
        }
        let (last, length) = (header >> 6 & 1, header >> 2 & 7);
        let (atoms, cycles) = match (header & 0x22, header) {
            (_, 0x80) if self.config.is_etm3_0() => (Atoms::default(), 1),
            (0x00, 0x81..) => (atom_run(length, last), length + last),
            (0x20, _) => (Atoms { bits: last.into(), count: last }, length + 1),
            (_, 0x82..=0x8e) => (inverted_atoms(header >> 2, 2), 1),
            (_, 0x92 | 0x96) => (inverted_atoms(header >> 2, 1), 0),
            _ => return Err(Stop::Malformed),
        };
        Ok(Etm3Packet::Atoms { atoms, cycles: Some(cycles.into()) })
    }

    fn ptm_sync(&self, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        let (address, info) = (cursor.number(4)?, cursor.byte()?);
        let sync = self.sync_with(info, Some(self.sync_place(address, info)));
        let cycles = if sync.reason == SyncReason::Periodic { None } else { self.ptm_cycles(cursor)? };
        Ok(Etm3Packet::InstructionSync(InstructionSync { cycles, context_id: self.context_id(cursor)?, ..sync }))
    }

    fn etm3_sync(&self, header: u8, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        let cycles = (header == 0x70).then(|| cursor.continued(5)).transpose()?;
        let (context_id, info) = (self.context_id(cursor)?, cursor.byte()?);
        let mut place = None;
        if self.config.traces_instructions() {
            let first = self.sync_place(cursor.number(4)?, info);
            // While a load or store is in progress, the first address is its own and a second is the PC.
            place = Some(match has_bit(info, 7) {
                true => branch::address(cursor.byte()?, first, &self.config, cursor)?.0,
                false => first,
            });
        }
        Ok(Etm3Packet::InstructionSync(InstructionSync { cycles, context_id, ..self.sync_with(info, place) }))
    }

    fn sync_with(&self, info: u8, place: Option<Etm3Address>) -> InstructionSync {
        let reasons = [SyncReason::Periodic, SyncReason::TraceOn, SyncReason::Overflow, SyncReason::DebugExit];
        let mode = Etm3Privilege::new(has_bit(info, 3), has_bit(info, 1) && self.config.has_hypervisor());
        InstructionSync { reason: reasons[usize::from(info >> 5 & 3)], place, mode, context_id: None, cycles: None }
    }

    fn sync_place(&self, address: u32, info: u8) -> Etm3Address {
        if !self.config.is_ptm && has_bit(info, 4) {
            return Etm3Address { address, set: InstructionSet::Jazelle };
        }
        let set = if address & 1 == 1 { InstructionSet::Thumb } else { InstructionSet::Arm };
        Etm3Address { address: address & !1, set }.with_alternative_set(has_bit(info, 2) && self.config.has_thumb_ee())
    }

    fn timestamp(&mut self, cursor: &mut PacketCursor) -> Result<Etm3Packet, Stop> {
        let counter = cursor.timestamp(self.counter, self.config.timestamp_width())?;
        let cycles = self.ptm_cycles(cursor)?;
        self.counter = counter;
        let from_gray = |code| [1, 2, 4, 8, 16, 32].iter().fold(code, |value: u64, shift| value ^ value >> shift);
        Ok(Etm3Packet::Timestamp {
            time: if self.config.has_gray_timestamps() { from_gray(counter) } else { counter },
            cycles,
        })
    }

    fn context_id(&self, cursor: &mut PacketCursor) -> Result<Option<u32>, Stop> {
        let size = self.config.context_id_size();
        (size > 0).then(|| cursor.number(size)).transpose()
    }

    /// The cycle count that ends many of a cycle-accurate PTM's packets.
    fn ptm_cycles(&self, cursor: &mut PacketCursor) -> Result<Option<u32>, Stop> {
        let is_present = self.config.is_ptm && self.config.is_cycle_accurate();
        is_present.then(|| ptm_cycle_count(cursor.byte()?, cursor)).transpose()
    }

    fn data(&self, header: u8, cursor: &mut PacketCursor) -> Result<DataPacket, Stop> {
        let value_size = [0, 1, 2, 4][usize::from(header >> 2 & 3)];
        let (packet, has_address, value_size) = match header {
            0x50 => (DataPacket::StoreFailed, false, 0),
            0x62 => (DataPacket::Suppressed, false, 0),
            0x6a | 0x7a => (DataPacket::ValueNotTraced, has_bit(header, 4), 0),
            _ if header & 0x93 == 0x00 => (DataPacket::OutOfOrder, false, value_size),
            _ if header & 0xd3 == 0x50 => (DataPacket::Placeholder, has_bit(header, 5), 0),
            _ if header & 0xd3 == 0x02 => (DataPacket::Normal, has_bit(header, 5), value_size),
            _ => return Err(Stop::Malformed),
        };
        if has_address && self.config.traces_data_addresses() {
            cursor.continued(5)?;
        }
        cursor.skip(value_size)?;
        Ok(packet)
    }
}

/// The atoms of a PTM packet that has no cycle count. A one stands above them.
pub const fn ptm_header_atoms(header: u8) -> Atoms {
    inverted_atoms(header >> 1, (header >> 1 & 0x3f | 2).ilog2() as u8)
}

/// The atoms of an ETMv3 P-header that counts no cycles, unless its form is reserved.
pub const fn p_header_atoms(header: u8) -> Option<Atoms> {
    match header & 0x72 {
        _ if !has_bit(header, 1) => Some(atom_run(header >> 2 & 0xf, header >> 6 & 1)),
        0x02 => Some(inverted_atoms(header >> 2, 2)),
        _ => None,
    }
}

/// Some E atoms, and then some N atoms.
const fn atom_run(executed: u8, failed: u8) -> Atoms {
    Atoms { bits: low_bits(executed as u32) as u32, count: executed + failed }
}

/// Atoms from the low `count` bits, which have the newest lowest and a zero for E.
const fn inverted_atoms(bits: u8, count: u8) -> Atoms {
    Atoms { bits: ((!bits).reverse_bits() >> (8 - count)) as u32, count }
}

fn ptm_cycle_count(first: u8, cursor: &mut PacketCursor) -> Result<u32, Stop> {
    let high = if has_bit(first, 6) { cursor.continued(4)? } else { 0 };
    Ok(high << 4 | u32::from(first >> 2 & 0xf))
}
