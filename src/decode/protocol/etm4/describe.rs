//! ETMv4 and ETE packets as text.

use std::fmt;

use super::Etm4Parser;
use super::packet::{CodeAddress, Etm4Context, Etm4Packet, ExceptionAddress};
use crate::decode::protocol::listing::{AtomLetters, Describe, Labelled};

impl Describe for Etm4Parser {
    fn sync_name(&self) -> &'static str {
        "I_ASYNC"
    }

    fn unsynced_name(&self) -> &'static str {
        "I_NOT_SYNC"
    }

    fn damage_name(&self) -> &'static str {
        "I_BAD_SEQUENCE"
    }

    fn name(&self, header: u8, packet: &Etm4Packet) -> &'static str {
        match packet {
            Etm4Packet::Overflow => "I_OVERFLOW",
            Etm4Packet::Discard => "I_DISCARD",
            Etm4Packet::Reset => "I_PE_RESET",
            Etm4Packet::TransactionFailure => "I_TRANS_FAIL",
            _ => header_name(header),
        }
    }

    fn is_overflow(packet: &Etm4Packet) -> bool {
        *packet == Etm4Packet::Overflow
    }

    fn describe(&self, packet: &Etm4Packet, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *packet {
            Etm4Packet::TraceInfo(info) => {
                write!(f, "unresolved={}; cycle threshold={}", info.unresolved, info.cycle_threshold)?;
                write!(f, "{}", Labelled("", info.traces_transfers.then_some("loads or stores have atoms")))
            }
            Etm4Packet::Atoms(atoms) => write!(f, "{}", AtomLetters(atoms)),
            Etm4Packet::Address(address, context) => write!(f, "{address}{}", Labelled("", context)),
            Etm4Packet::SourceAddress(address) => write!(f, "branch taken at {address}"),
            Etm4Packet::Context(Some(context)) => write!(f, "{context}"),
            Etm4Packet::Exception { number, address } => {
                let also = (address == ExceptionAddress::ReturnAndTarget).then_some("it is also a branch's target");
                write!(
                    f,
                    "{} ({number:#x}); the return address follows{}",
                    self.exception_name(number),
                    Labelled("", also)
                )
            }
            Etm4Packet::Q { instructions, address } => {
                write!(f, "untraced path{}{}", Labelled("instructions=", instructions), Labelled("to ", address))
            }
            Etm4Packet::Timestamp { time, cycles } => write!(f, "time={time:#x}{}", Labelled("cycles=", cycles)),
            Etm4Packet::CycleCount { cycles, commit } => {
                match cycles {
                    Some(cycles) => write!(f, "cycles={cycles}")?,
                    None => f.write_str("cycles unknown")?,
                }
                write!(f, "{}", Labelled("commit=", (commit > 0).then_some(commit)))
            }
            Etm4Packet::Commit(count) => write!(f, "commit={count}"),
            Etm4Packet::Correction { atoms, cancel, mispredict } => {
                write!(f, "{}; cancel={cancel}{}", AtomLetters(atoms), Labelled("", mispredict.then_some("mispredict")))
            }
            Etm4Packet::Instrumentation { level, value } => write!(f, "El{level}; value={value:#x}"),
            Etm4Packet::Event(events) => write!(f, "events={events:#06b}"),
            Etm4Packet::Context(None) => f.write_str("context unchanged"),
            Etm4Packet::TraceOn => f.write_str("tracing starts"),
            Etm4Packet::Overflow => f.write_str("the trace unit lost trace"),
            Etm4Packet::Discard => f.write_str("what is not committed is dropped"),
            Etm4Packet::ExceptionReturn => f.write_str("return from an exception"),
            Etm4Packet::FunctionReturn => f.write_str("return from a function"),
            Etm4Packet::TimestampMarker => f.write_str("the next timestamp belongs here"),
            Etm4Packet::TransactionStart => f.write_str("a transaction starts"),
            Etm4Packet::TransactionCommit => f.write_str("the transaction succeeded"),
            Etm4Packet::TransactionFailure => f.write_str("the transaction failed"),
            Etm4Packet::Reset => f.write_str("the core was reset"),
            Etm4Packet::Conditional => f.write_str("conditional instruction trace, not decoded"),
            Etm4Packet::DataSyncMarker => f.write_str("marker for data trace"),
            Etm4Packet::Ignore => f.write_str("padding"),
        }
    }
}

impl Etm4Parser {
    fn exception_name(&self, number: u16) -> &'static str {
        match (self.config.is_microcontroller(), number) {
            (false, 0) | (true, 1) => "reset",
            (false, 1) | (true, 24) => "debug halt",
            (false, 2) | (true, 11) => "call",
            (false, 3) => "trap",
            (false, 4) => "system error",
            (false, 6) => "instruction debug",
            (false, 7) => "data debug",
            (false, 10) => "alignment fault",
            (false, 11) => "instruction fault",
            (false, 12) => "data fault",
            (false, 14) | (true, 16..=23 | 0x208..) => "IRQ",
            (false, 15) => "FIQ",
            (true, 2) => "NMI",
            (true, 3..=7) => "fault",
            (true, 14) => "PendSV",
            (true, 15) => "SysTick",
            _ => "exception",
        }
    }
}

/// The name of a well-formed packet.
fn header_name(header: u8) -> &'static str {
    match header {
        0x01 => "I_TRACE_INFO",
        0x02 | 0x03 => "I_TIMESTAMP",
        0x04 => "I_TRACE_ON",
        0x05 => "I_FUNC_RET",
        0x06 => "I_EXCEPT",
        0x07 => "I_EXCEPT_RTN",
        0x09 => "I_ITE",
        0x0a => "I_TRANS_ST",
        0x0b => "I_TRANS_COMMIT",
        0x0c | 0x0d => "I_CCNT_F2",
        0x0e | 0x0f => "I_CCNT_F1",
        0x10..=0x1f => "I_CCNT_F3",
        0x20..=0x27 => "I_NUM_DS_MKR",
        0x28..=0x2c => "I_UNNUM_DS_MKR",
        0x2d => "I_COMMIT",
        0x2e => "I_CANCEL_F1",
        0x2f => "I_CANCEL_F1_MISPRED",
        0x30..=0x33 => "I_MISPREDICT",
        0x34..=0x37 => "I_CANCEL_F2",
        0x38..=0x3f => "I_CANCEL_F3",
        0x40..=0x42 => "I_COND_I_F2",
        0x43 => "I_COND_FLUSH",
        0x44..=0x46 => "I_COND_RES_F4",
        0x48..=0x4e => "I_COND_RES_F2",
        0x50..=0x5f => "I_COND_RES_F3",
        0x68..=0x6b | 0x6e | 0x6f => "I_COND_RES_F1",
        0x6c => "I_COND_I_F1",
        0x6d => "I_COND_I_F3",
        0x70 => "I_IGNORE",
        0x71..=0x7f => "I_EVENT",
        0x80 | 0x81 => "I_CTXT",
        0x82 => "I_ADDR_CTXT_L_32IS0",
        0x83 => "I_ADDR_CTXT_L_32IS1",
        0x85 => "I_ADDR_CTXT_L_64IS0",
        0x86 => "I_ADDR_CTXT_L_64IS1",
        0x88 => "I_TS_MARKER",
        0x90..=0x92 => "I_ADDR_MATCH",
        0x95 => "I_ADDR_S_IS0",
        0x96 => "I_ADDR_S_IS1",
        0x9a => "I_ADDR_L_32IS0",
        0x9b => "I_ADDR_L_32IS1",
        0x9d => "I_ADDR_L_64IS0",
        0x9e => "I_ADDR_L_64IS1",
        0xa0..=0xaf => "I_Q",
        0xb0..=0xb2 => "I_SRC_ADDR_MATCH",
        0xb4 => "I_SRC_ADDR_S_IS0",
        0xb5 => "I_SRC_ADDR_S_IS1",
        0xb6 => "I_SRC_ADDR_L_32IS0",
        0xb7 => "I_SRC_ADDR_L_32IS1",
        0xb8 => "I_SRC_ADDR_L_64IS0",
        0xb9 => "I_SRC_ADDR_L_64IS1",
        0xf6 | 0xf7 => "I_ATOM_F1",
        0xd8..=0xdb => "I_ATOM_F2",
        0xf8.. => "I_ATOM_F3",
        0xdc..=0xdf => "I_ATOM_F4",
        0xd5..=0xd7 | 0xf5 => "I_ATOM_F5",
        0xc0..=0xd4 | 0xe0..=0xf4 => "I_ATOM_F6",
        _ => "I_RESERVED",
    }
}

impl fmt::Display for CodeAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}{}", self.0 & !1, if self.0 & 1 == 1 { " T32" } else { "" })
    }
}

impl fmt::Display for Etm4Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.state)?;
        if let (Some(level), Some(security)) = (self.traced.level, self.traced.security) {
            write!(f, " EL{} {security:?}", level as u8)?;
        }
        self.traced.context_id.map_or(Ok(()), |id| write!(f, "; CID={id:#010x}"))?;
        self.traced.vmid.map_or(Ok(()), |id| write!(f, "; VMID={id:#06x}"))
    }
}
