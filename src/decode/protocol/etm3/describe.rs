//! ETMv3 and PTM packets as text.

use std::fmt;

use super::Etm3Parser;
use super::packet::{DataPacket, Etm3Address, Etm3Packet, Etm3Privilege, ExceptionInfo, InstructionSync, SyncReason};
use crate::decode::protocol::listing::{AtomLetters, Describe, Labelled};

impl Describe for Etm3Parser {
    fn sync_name(&self) -> &'static str {
        if self.config.is_ptm { "ASYNC" } else { "A_SYNC" }
    }

    fn unsynced_name(&self) -> &'static str {
        "NOTSYNC"
    }

    fn damage_name(&self) -> &'static str {
        "BAD_SEQUENCE"
    }

    fn name(&self, header: u8, packet: &Etm3Packet) -> &'static str {
        match (packet, self.config.is_ptm) {
            (Etm3Packet::InstructionSync(_), true) => "ISYNC",
            (Etm3Packet::InstructionSync(_), false) if header == 0x70 => "I_SYNC_CYCLE",
            (Etm3Packet::InstructionSync(_), false) => "I_SYNC",
            (Etm3Packet::Atoms { .. }, true) => "ATOM",
            (Etm3Packet::Atoms { .. }, false) => "P_HDR",
            (Etm3Packet::ContextId(_), true) => "CTXTID",
            (Etm3Packet::ContextId(_), false) => "CONTEXT_ID",
            (Etm3Packet::ExceptionExit, true) => "ERET",
            (Etm3Packet::ExceptionExit, false) => "EXCEPTION_EXIT",
            (Etm3Packet::Branch { .. }, _) => "BRANCH_ADDRESS",
            (Etm3Packet::WaypointUpdate(_), _) => "WP_UPDATE",
            (Etm3Packet::Vmid(_), _) => "VMID",
            (Etm3Packet::Timestamp { .. }, _) => "TIMESTAMP",
            (Etm3Packet::CycleCount(_), _) => "CYCLE_COUNT",
            (Etm3Packet::ExceptionEntry, _) => "EXCEPTION_ENTRY",
            (Etm3Packet::Trigger, _) => "TRIGGER",
            (Etm3Packet::Ignore, _) => "IGNORE",
            (Etm3Packet::Data(DataPacket::Normal), _) => "NORM_DATA",
            (Etm3Packet::Data(DataPacket::OutOfOrder), _) => "OOO_DATA",
            (Etm3Packet::Data(DataPacket::Placeholder), _) => "OOO_ADDR_PLC",
            (Etm3Packet::Data(DataPacket::ValueNotTraced), _) => "VAL_NOT_TRACED",
            (Etm3Packet::Data(DataPacket::Suppressed), _) => "DATA_SUPPRESSED",
            (Etm3Packet::Data(DataPacket::StoreFailed), _) => "STORE_FAIL",
        }
    }

    fn is_overflow(packet: &Etm3Packet) -> bool {
        matches!(packet, Etm3Packet::InstructionSync(sync) if sync.reason == SyncReason::Overflow)
    }

    fn describe(&self, packet: &Etm3Packet, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *packet {
            Etm3Packet::InstructionSync(sync) => write!(f, "{sync}"),
            Etm3Packet::Atoms { atoms, cycles } => write!(f, "{}{}", AtomLetters(atoms), Labelled("cycles=", cycles)),
            Etm3Packet::Branch { place, exception, cycles } => {
                write!(f, "to {place}{}{}", Labelled("", exception), Labelled("cycles=", cycles))
            }
            Etm3Packet::WaypointUpdate(place) => write!(f, "ran through {place}"),
            Etm3Packet::ContextId(id) => write!(f, "CID={id:#010x}"),
            Etm3Packet::Vmid(id) => write!(f, "VMID={id:#06x}"),
            Etm3Packet::Timestamp { time, cycles } => write!(f, "time={time:#x}{}", Labelled("cycles=", cycles)),
            Etm3Packet::CycleCount(cycles) => write!(f, "cycles={cycles}"),
            Etm3Packet::ExceptionEntry => f.write_str("entry to an exception"),
            Etm3Packet::ExceptionExit => f.write_str("return from an exception"),
            Etm3Packet::Trigger => f.write_str("the trigger fired"),
            Etm3Packet::Ignore => f.write_str("padding"),
            Etm3Packet::Data(_) => f.write_str("data trace, not decoded"),
        }
    }
}

impl fmt::Display for InstructionSync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.reason {
            SyncReason::Periodic => "periodic",
            SyncReason::TraceOn => "tracing starts",
            SyncReason::Overflow => "after an overflow",
            SyncReason::DebugExit => "after debug state",
        };
        write!(f, "{reason}{}; {}", Labelled("at ", self.place), self.mode)?;
        let context_id = self.context_id.map(|id| fmt::from_fn(move |f| write!(f, "{id:#010x}")));
        write!(f, "{}{}", Labelled("CID=", context_id), Labelled("cycles=", self.cycles))
    }
}

impl fmt::Display for Etm3Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#010x} {:?}", self.address, self.set)
    }
}

impl fmt::Display for Etm3Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}", self.security, if self.is_hypervisor { " Hyp" } else { "" })
    }
}

impl fmt::Display for ExceptionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => f.write_str("no exception")?,
            number => write!(f, "exception {number:#x}")?,
        }
        write!(
            f,
            "{}{}",
            Labelled("", self.cancels_last.then_some("cancels the last instruction")),
            Labelled("", self.mode)
        )
    }
}
