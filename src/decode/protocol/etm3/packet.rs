//! The packets of ETMv3 and PTM, as plain values.

use crate::base::Address;
use crate::decode::element::{Atoms, Security};
use crate::isa::{Isa, Target};

/// One ETMv3 or PTM packet, with its addresses and timestamps made whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Etm3Packet {
    InstructionSync(InstructionSync),
    Atoms {
        atoms: Atoms,
        cycles: Option<u32>,
    },
    Branch {
        place: Etm3Address,
        exception: Option<ExceptionInfo>,
        cycles: Option<u32>,
    },
    WaypointUpdate(Etm3Address),
    ContextId(u32),
    Vmid(u8),
    Timestamp {
        time: u64,
        cycles: Option<u32>,
    },
    CycleCount(u32),
    /// M-profile: the data transfers that follow belong to an exception's entry.
    ExceptionEntry,
    ExceptionExit,
    Trigger,
    Ignore,
    Data(DataPacket),
}

/// The kind of an ETMv3 data trace packet. Such packets are listed, but not interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataPacket {
    Normal,
    OutOfOrder,
    Placeholder,
    ValueNotTraced,
    Suppressed,
    StoreFailed,
}

/// The payload of an I-sync packet, which restates the address and the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSync {
    pub reason: SyncReason,
    /// `None` if only data is traced.
    pub place: Option<Etm3Address>,
    pub mode: Etm3Privilege,
    pub context_id: Option<u32>,
    pub cycles: Option<u32>,
}

/// Why an I-sync packet was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncReason {
    Periodic,
    TraceOn,
    Overflow,
    DebugExit,
}

/// All that these protocols say of the core's privilege.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Etm3Privilege {
    pub security: Security,
    pub is_hypervisor: bool,
}

impl Etm3Privilege {
    pub fn new(is_non_secure: bool, is_hypervisor: bool) -> Self {
        Self { security: if is_non_secure { Security::NonSecure } else { Security::Secure }, is_hypervisor }
    }
}

/// What a branch says beside its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExceptionInfo {
    /// 0 if only the mode changes.
    pub number: u16,
    pub cancels_last: bool,
    pub mode: Option<Etm3Privilege>,
}

/// The instruction sets that these protocols can name, including two that are not decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionSet {
    #[default]
    Arm,
    Thumb,
    ThumbEe,
    Jazelle,
}

/// An instruction's address, with its instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Etm3Address {
    pub address: u32,
    pub set: InstructionSet,
}

impl Etm3Address {
    /// `None` for an instruction set that is not decoded.
    pub fn target(self) -> Option<Target> {
        let isa = match self.set {
            InstructionSet::Arm => Isa::A32,
            InstructionSet::Thumb => Isa::T32,
            InstructionSet::ThumbEe | InstructionSet::Jazelle => return None,
        };
        Some(Target { address: Address(self.address.into()), isa })
    }

    /// Applies the bit that tells ThumbEE from Thumb.
    #[must_use]
    pub fn with_alternative_set(self, is_alternative: bool) -> Self {
        match (self.set, is_alternative) {
            (InstructionSet::Thumb, true) => Self { set: InstructionSet::ThumbEe, ..self },
            (InstructionSet::ThumbEe, false) => Self { set: InstructionSet::Thumb, ..self },
            _ => self,
        }
    }
}
