//! The names and descriptions of packets. The names are the SDM's.

use std::fmt;

use super::PtParser;
use super::packet::{PtPacket, TimingPacket, TransactionState};
use crate::decode::protocol::listing::Describe;

impl Describe for PtParser {
    const SYNC_WORD: &'static str = "PSB";

    fn is_padding(packet: &PtPacket) -> bool {
        *packet == PtPacket::Pad
    }

    fn sync_name(&self) -> &'static str {
        "PSB"
    }

    fn unsynced_name(&self) -> &'static str {
        "NOT_SYNC"
    }

    fn damage_name(&self) -> &'static str {
        "BAD_PACKET"
    }

    fn name(&self, _header: u8, packet: &PtPacket) -> &'static str {
        match packet {
            PtPacket::Pad => "PAD",
            PtPacket::Psb => "PSB",
            PtPacket::PsbEnd => "PSBEND",
            PtPacket::Tnt(_) => "TNT",
            PtPacket::Tip(_) => "TIP",
            PtPacket::Enable(_) => "TIP.PGE",
            PtPacket::Disable(_) => "TIP.PGD",
            PtPacket::Fup(_) => "FUP",
            PtPacket::ExecutionMode(_) => "MODE.Exec",
            PtPacket::Transaction(_) => "MODE.TSX",
            PtPacket::Paging { .. } => "PIP",
            PtPacket::Overflow => "OVF",
            PtPacket::Timing(TimingPacket::Tsc(_)) => "TSC",
            PtPacket::Timing(TimingPacket::Tma { .. }) => "TMA",
            PtPacket::Timing(TimingPacket::Mtc(_)) => "MTC",
            PtPacket::Timing(TimingPacket::Cyc(_)) => "CYC",
            PtPacket::Timing(TimingPacket::Cbr(_)) => "CBR",
            PtPacket::Other { name, .. } => name,
        }
    }

    fn is_overflow(packet: &PtPacket) -> bool {
        *packet == PtPacket::Overflow
    }

    fn describe(&self, packet: &PtPacket, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *packet {
            PtPacket::Pad => f.write_str("padding"),
            PtPacket::Psb => f.write_str("sync point"),
            PtPacket::PsbEnd => f.write_str("end of the status"),
            PtPacket::Tnt(bits) => {
                (0..bits.count()).try_for_each(|index| f.write_str(if bits.0 >> index & 1 == 1 { "T" } else { "N" }))
            }
            PtPacket::Tip(address)
            | PtPacket::Enable(address)
            | PtPacket::Disable(Some(address))
            | PtPacket::Fup(Some(address)) => write!(f, "{address:#x}"),
            PtPacket::Disable(None) | PtPacket::Fup(None) => f.write_str("no address"),
            PtPacket::ExecutionMode(bits) => write!(f, "{bits}-bit code"),
            PtPacket::Transaction(TransactionState::Outside) => f.write_str("outside a transaction"),
            PtPacket::Transaction(TransactionState::Inside) => f.write_str("in a transaction"),
            PtPacket::Transaction(TransactionState::Aborted) => f.write_str("transaction aborted"),
            PtPacket::Paging { cr3, is_guest } => write!(f, "CR3 {cr3:#x}{}", if is_guest { "; guest" } else { "" }),
            PtPacket::Overflow => f.write_str("packets were lost"),
            PtPacket::Timing(TimingPacket::Tsc(ticks)) => write!(f, "{ticks:#x}"),
            PtPacket::Timing(TimingPacket::Tma { crystal, fast_counter }) => {
                write!(f, "CTC {crystal:#x}; FC {fast_counter:#x}")
            }
            PtPacket::Timing(TimingPacket::Mtc(ticks)) => write!(f, "{ticks:#x}"),
            PtPacket::Timing(TimingPacket::Cyc(cycles)) => write!(f, "{cycles} cycles"),
            PtPacket::Timing(TimingPacket::Cbr(ratio)) => write!(f, "core at {ratio} times the bus clock"),
            PtPacket::Other { has_fup: true, .. } => f.write_str("not decoded; the next FUP gives its address"),
            PtPacket::Other { has_fup: false, .. } => f.write_str("not decoded"),
        }
    }
}
