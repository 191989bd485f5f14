//! ETMv3 and PTM packets as text.

use std::fmt;

use super::Parser;
use super::packet::{DataPacket, ExceptionInfo, InstructionSync, Mode, Packet, Place, SyncReason};
use crate::decode::protocol::listing::{Describe, Field, Pattern};

impl Describe for Parser {
    fn sync_name(&self) -> &'static str {
        if self.config.is_ptm { "ASYNC" } else { "A_SYNC" }
    }

    fn unsynced_name(&self) -> &'static str {
        "NOTSYNC"
    }

    fn damage_name(&self) -> &'static str {
        "BAD_SEQUENCE"
    }

    fn name(&self, header: u8, packet: &Packet) -> &'static str {
        match (packet, self.config.is_ptm) {
            (Packet::InstructionSync(_), true) => "ISYNC",
            (Packet::InstructionSync(_), false) if header == 0x70 => "I_SYNC_CYCLE",
            (Packet::InstructionSync(_), false) => "I_SYNC",
            (Packet::Atoms { .. }, true) => "ATOM",
            (Packet::Atoms { .. }, false) => "P_HDR",
            (Packet::ContextId(_), true) => "CTXTID",
            (Packet::ContextId(_), false) => "CONTEXT_ID",
            (Packet::ExceptionExit, true) => "ERET",
            (Packet::ExceptionExit, false) => "EXCEPTION_EXIT",
            (Packet::Branch { .. }, _) => "BRANCH_ADDRESS",
            (Packet::WaypointUpdate(_), _) => "WP_UPDATE",
            (Packet::Vmid(_), _) => "VMID",
            (Packet::Timestamp { .. }, _) => "TIMESTAMP",
            (Packet::CycleCount(_), _) => "CYCLE_COUNT",
            (Packet::ExceptionEntry, _) => "EXCEPTION_ENTRY",
            (Packet::Trigger, _) => "TRIGGER",
            (Packet::Ignore, _) => "IGNORE",
            (Packet::Data(DataPacket::Normal), _) => "NORM_DATA",
            (Packet::Data(DataPacket::OutOfOrder), _) => "OOO_DATA",
            (Packet::Data(DataPacket::Placeholder), _) => "OOO_ADDR_PLC",
            (Packet::Data(DataPacket::ValueNotTraced), _) => "VAL_NOT_TRACED",
            (Packet::Data(DataPacket::Suppressed), _) => "DATA_SUPPRESSED",
            (Packet::Data(DataPacket::StoreFailed), _) => "STORE_FAIL",
        }
    }

    fn is_overflow(packet: &Packet) -> bool {
        matches!(packet, Packet::InstructionSync(sync) if sync.reason == SyncReason::Overflow)
    }

    fn describe(&self, packet: &Packet, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *packet {
            Packet::InstructionSync(sync) => write!(f, "{sync}"),
            Packet::Atoms { atoms, cycles } => write!(f, "{}{}", Pattern(atoms), Field("cycles=", cycles)),
            Packet::Branch { place, exception, cycles } => {
                write!(f, "to {place}{}{}", Field("", exception), Field("cycles=", cycles))
            }
            Packet::WaypointUpdate(place) => write!(f, "ran through {place}"),
            Packet::ContextId(id) => write!(f, "CID={id:#010x}"),
            Packet::Vmid(id) => write!(f, "VMID={id:#06x}"),
            Packet::Timestamp { time, cycles } => write!(f, "time={time:#x}{}", Field("cycles=", cycles)),
            Packet::CycleCount(cycles) => write!(f, "cycles={cycles}"),
            Packet::ExceptionEntry => f.write_str("entry to an exception"),
            Packet::ExceptionExit => f.write_str("return from an exception"),
            Packet::Trigger => f.write_str("the trigger fired"),
            Packet::Ignore => f.write_str("padding"),
            Packet::Data(_) => f.write_str("data trace, not decoded"),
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
        write!(f, "{reason}{}; {}", Field("at ", self.place), self.mode)?;
        let context_id = self.context_id.map(|id| fmt::from_fn(move |f| write!(f, "{id:#010x}")));
        write!(f, "{}{}", Field("CID=", context_id), Field("cycles=", self.cycles))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#010x} {:?}", self.address, self.set)
    }
}

impl fmt::Display for Mode {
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
        write!(f, "{}{}", Field("", self.cancels_last.then_some("cancels the last instruction")), Field("", self.mode))
    }
}
