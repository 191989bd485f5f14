//! Reads ETMv4 and ETE packets, and undoes the compression of addresses and timestamps.
//!
//! The encodings are in Arm IHI 0064 for ETMv4, and in Arm DDI 0487 for ETE.

use super::Etm4Config;
use super::packet::{self, CodeAddress, Etm4Context, Etm4Packet, Etm4TraceInfo, ExceptionAddress, ExecutionState};
use crate::decode::element::{Atoms, Security, TracedContext};
use crate::decode::protocol::cursor::{PacketCursor, Stop, has_bit};
use crate::decode::protocol::stream::SyncPattern;
use crate::decode::protocol::{engine, exception_level};

/// How a packet gives an address. The forms other than `Match` come in two kinds: IS1 for T32
/// code, and IS0 for A64 and A32.
#[derive(Clone, Copy, Debug)]
enum AddressEncoding {
    Match(u8),
    Short { is_t32: bool },
    Long32 { is_t32: bool },
    Long64 { is_t32: bool },
}

/// The values from earlier packets that later packets are compressed against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompressionState {
    /// The last three addresses, the newest first.
    pub addresses: [CodeAddress; 3],
    pub time: u64,
    cycle_threshold: u32,
    state: Option<ExecutionState>,
}

impl CompressionState {
    /// Reads the payload of a packet that holds only a target address.
    fn target_address(&mut self, header: u8, cursor: &mut PacketCursor) -> Result<CodeAddress, Stop> {
        let form = match header {
            0x90..=0x92 => AddressEncoding::Match(header & 3),
            0x95 | 0x96 => AddressEncoding::Short { is_t32: header == 0x96 },
            0x9a | 0x9b => AddressEncoding::Long32 { is_t32: header == 0x9b },
            0x9d | 0x9e => AddressEncoding::Long64 { is_t32: header == 0x9e },
            _ => return Err(Stop::Malformed),
        };
        self.address(form, cursor)
    }

    fn timestamp(&mut self, cursor: &mut PacketCursor) -> Result<u64, Stop> {
        self.time = cursor.timestamp(self.time, 64)?;
        Ok(self.time)
    }

    fn address(&mut self, form: AddressEncoding, cursor: &mut PacketCursor) -> Result<CodeAddress, Stop> {
        let [newest, older, oldest] = self.addresses;
        let word = cursor.peek_word();
        let long = |is_t32| match is_t32 {
            true => word & !0xff | (word & 0x7f) << 1 | 1,
            false => word & !0xffff | (word & 0x7f00) << 1 | (word & 0x7f) << 2,
        };
        let (address, size) = match form {
            AddressEncoding::Match(0) => (newest.0, 0),
            AddressEncoding::Match(1) => (older.0, 0),
            AddressEncoding::Match(_) => (oldest.0, 0),
            AddressEncoding::Short { is_t32 } => {
                let shift = if is_t32 { 1 } else { 2 };
                let second_byte = word >> 7 & 1;
                let given = (0x80 << (8 * second_byte + shift)) - 1;
                let low = (word & 0x7f | word >> 1 & 0x7f80) << shift | u64::from(is_t32);
                (newest.0 & !given | low & given, 1 + second_byte as usize)
            }
            AddressEncoding::Long32 { is_t32 } => {
                let high = if self.state == Some(ExecutionState::AArch32) { 0 } else { newest.0 & !0xffff_ffff };
                (high | long(is_t32) & 0xffff_ffff, 4)
            }
            AddressEncoding::Long64 { is_t32 } => (long(is_t32), 8),
        };
        cursor.skip(size)?;
        self.addresses = [CodeAddress(address), newest, older];
        Ok(CodeAddress(address))
    }
}

/// Turns ETMv4 or ETE bytes into packets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Etm4Parser {
    pub(super) config: Etm4Config,
    pub(super) history: CompressionState,
}

impl engine::Parser for Etm4Parser {
    type Packet = Etm4Packet;
    const SYNC: SyncPattern = SyncPattern::LONG;

    fn parse(&mut self, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
        let mut history = self.history;
        let packet = packet(&self.config, &mut history, cursor)?;
        self.history = history;
        Ok(packet)
    }

    fn reset(&mut self) {
        self.history = CompressionState::default();
    }
}

impl Etm4Parser {
    pub fn new(config: Etm4Config) -> Self {
        Self { config, history: CompressionState::default() }
    }
}

fn packet(config: &Etm4Config, history: &mut CompressionState, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    let header = cursor.byte()?;
    Ok(match header {
        0x00 => match cursor.byte()? {
            0x00 => return Err(Stop::Zeros),
            0x03 => Etm4Packet::Discard,
            0x05 => Etm4Packet::Overflow,
            _ => return Err(Stop::Malformed),
        },
        0x01 => {
            let info = trace_info(config, cursor)?;
            *history = CompressionState {
                cycle_threshold: info.cycle_threshold,
                state: history.state,
                ..CompressionState::default()
            };
            Etm4Packet::TraceInfo(info)
        }
        0x02 | 0x03 => {
            let time = history.timestamp(cursor)?;
            Etm4Packet::Timestamp { time, cycles: has_bit(header, 0).then(|| cursor.continued(3)).transpose()? }
        }
        0x04 => Etm4Packet::TraceOn,
        0x05 if config.is_microcontroller() => Etm4Packet::FunctionReturn,
        0x06 => exception(config, cursor)?,
        0x07 if !config.is_ete => Etm4Packet::ExceptionReturn,
        0x09 if config.is_ete => {
            let (level, value) = (cursor.byte()? & 3, cursor.peek_word());
            cursor.skip(8)?;
            Etm4Packet::Instrumentation { level, value }
        }
        0x0a if config.is_ete => Etm4Packet::TransactionStart,
        0x0b if config.is_ete => Etm4Packet::TransactionCommit,
        0x0c..=0x1f => cycle_count(header, config, history.cycle_threshold, cursor)?,
        0x20..=0x2c if config.has_data_trace() => Etm4Packet::DataSyncMarker,
        0x2d => Etm4Packet::Commit(cursor.continued(5)?),
        0x2e..=0x3f => correction(header, cursor)?,
        0x40..=0x6f if config.has_conditionals() => conditional(header, cursor)?,
        0x70 if config.is_at_least(3) => Etm4Packet::Ignore,
        0x71..=0x7f => Etm4Packet::Event(header & 0xf),
        0x80 => Etm4Packet::Context(None),
        0x81 => Etm4Packet::Context(Some(context(config, history, cursor)?)),
        0x82 | 0x83 | 0x85 | 0x86 => address_with_context(header, config, history, cursor)?,
        0x88 if config.is_at_least(6) => Etm4Packet::TimestampMarker,
        0x90..=0x9f => Etm4Packet::Address(history.target_address(header, cursor)?, None),
        0xa0..=0xaf if config.has_q_elements() => q(header, history, cursor)?,
        0xb0..=0xbf if config.is_ete => source_address(header, history, cursor)?,
        packet::FIRST_ATOM_HEADER.. => Etm4Packet::Atoms(packet::atoms(header)),
        _ => return Err(Stop::Malformed),
    })
}

fn trace_info(config: &Etm4Config, cursor: &mut PacketCursor) -> Result<Etm4TraceInfo, Stop> {
    let present = cursor.continued(5)?;
    let mut sections = [0; 5];
    for (index, section) in sections.iter_mut().enumerate() {
        if present >> index & 1 == 1 {
            *section = cursor.continued(5)?;
        }
    }
    let [info, _key, unresolved, cycle_threshold, _commit_window] = sections;
    Ok(Etm4TraceInfo { traces_transfers: !config.is_ete && info & 0x30 != 0, unresolved, cycle_threshold })
}

fn exception(config: &Etm4Config, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    const RESET: u16 = 0;
    const TRANSACTION_FAILURE: u16 = 0x18;
    let first = cursor.byte()?;
    let mut number = u16::from(first >> 1 & 0x1f);
    if config.is_ete && matches!(number, RESET | TRANSACTION_FAILURE) {
        // One byte stands for the address, which is unknown.
        cursor.skip(1)?;
        return Ok(if number == RESET { Etm4Packet::Reset } else { Etm4Packet::TransactionFailure });
    }
    let address = match (has_bit(first, 6), has_bit(first, 0)) {
        (false, true) => ExceptionAddress::Return,
        (true, false) => ExceptionAddress::ReturnAndTarget,
        _ => return Err(Stop::Malformed),
    };
    if has_bit(first, 7) {
        number |= u16::from(cursor.byte()? & 0x1f) << 5;
    }
    Ok(Etm4Packet::Exception { number, address })
}

fn cycle_count(header: u8, config: &Etm4Config, threshold: u32, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    let commits = config.cycle_counts_commit();
    let (commit, above_threshold) = match header {
        0x0c | 0x0d => {
            let payload = u32::from(cursor.byte()?);
            let commit = match has_bit(header, 0) {
                true => config.speculation_depth().saturating_sub(15 - (payload >> 4)),
                false => (payload >> 4) + 1,
            };
            (commit, Some(payload & 0xf))
        }
        0x0e | 0x0f => {
            let commit = if commits { cursor.continued(5)? } else { 0 };
            (commit, (header == 0x0e).then(|| cursor.continued(3)).transpose()?)
        }
        _ => (u32::from(header >> 2 & 3) + 1, Some(u32::from(header & 3))),
    };
    let cycles = above_threshold.map(|count| count.saturating_add(threshold));
    Ok(Etm4Packet::CycleCount { cycles, commit: if commits { commit } else { 0 } })
}

fn correction(header: u8, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    let atoms = |code: u8| {
        let (bits, count) = [(0, 0), (0b1, 1), (0b11, 2), (0b0, 1)][usize::from(code)];
        Atoms { bits, count }
    };
    let (atoms, cancel) = match header {
        0x2e | 0x2f => (Atoms::default(), cursor.continued(5)?),
        0x30..=0x37 => (atoms(header & 3), u32::from(header >> 2 & 1)),
        _ => (atoms(header & 1), u32::from(header >> 1 & 3) + 2),
    };
    Ok(Etm4Packet::Correction { atoms, cancel, mispredict: header != 0x2e })
}

fn conditional(header: u8, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    // A result shares its first byte with the low bits of its key.
    let pass_result = |cursor: &mut PacketCursor| if cursor.byte()? < 0x80 { Ok(0) } else { cursor.continued(5) };
    match header {
        0x40..=0x46 | 0x48..=0x4a | 0x4c..=0x4e => {}
        0x50..=0x5f | 0x6d => cursor.skip(1)?,
        0x68..=0x6b => _ = (pass_result(cursor)?, pass_result(cursor)?),
        0x6c => _ = cursor.continued(5)?,
        0x6e | 0x6f => _ = pass_result(cursor)?,
        _ => return Err(Stop::Malformed),
    }
    Ok(Etm4Packet::Conditional)
}

fn context(
    config: &Etm4Config,
    history: &mut CompressionState,
    cursor: &mut PacketCursor,
) -> Result<Etm4Context, Stop> {
    let info = cursor.byte()?;
    let mut identifier = |bit, size| (has_bit(info, bit) && size > 0).then(|| cursor.number(size)).transpose();
    let vmid = identifier(6, config.vmid_size())?;
    let context_id = identifier(7, config.context_id_size())?;
    let security = match (has_bit(info, 3), has_bit(info, 5)) {
        (false, false) => Security::Secure,
        (false, true) => Security::NonSecure,
        (true, false) => Security::Root,
        (true, true) => Security::Realm,
    };
    let state = if has_bit(info, 4) { ExecutionState::AArch64 } else { ExecutionState::AArch32 };
    history.state = Some(state);
    let traced = TracedContext { level: Some(exception_level(info)), security: Some(security), context_id, vmid };
    Ok(Etm4Context { traced, state })
}

fn address_with_context(
    header: u8,
    config: &Etm4Config,
    history: &mut CompressionState,
    cursor: &mut PacketCursor,
) -> Result<Etm4Packet, Stop> {
    let (form, size) = match header {
        0x82 | 0x83 => (AddressEncoding::Long32 { is_t32: header == 0x83 }, 4),
        _ => (AddressEncoding::Long64 { is_t32: header == 0x86 }, 8),
    };
    // The context comes last, but decides what the address means.
    let mut at_address = *cursor;
    cursor.skip(size)?;
    let context = context(config, history, cursor)?;
    Ok(Etm4Packet::Address(history.address(form, &mut at_address)?, Some(context)))
}

fn q(header: u8, history: &mut CompressionState, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    let form = match header {
        0xa0..=0xa2 => Some(AddressEncoding::Match(header & 3)),
        0xa5 | 0xa6 => Some(AddressEncoding::Short { is_t32: header == 0xa6 }),
        0xaa | 0xab => Some(AddressEncoding::Long32 { is_t32: header == 0xab }),
        0xac | 0xaf => None,
        _ => return Err(Stop::Malformed),
    };
    let address = form.map(|form| history.address(form, cursor)).transpose()?;
    Ok(Etm4Packet::Q { address, instructions: (header != 0xaf).then(|| cursor.continued(5)).transpose()? })
}

fn source_address(header: u8, history: &mut CompressionState, cursor: &mut PacketCursor) -> Result<Etm4Packet, Stop> {
    let is_t32 = has_bit(header, 0);
    let form = match header {
        0xb0..=0xb2 => AddressEncoding::Match(header & 3),
        0xb4 | 0xb5 => AddressEncoding::Short { is_t32 },
        0xb6 | 0xb7 => AddressEncoding::Long32 { is_t32 },
        0xb8 | 0xb9 => AddressEncoding::Long64 { is_t32 },
        _ => return Err(Stop::Malformed),
    };
    Ok(Etm4Packet::SourceAddress(history.address(form, cursor)?))
}
