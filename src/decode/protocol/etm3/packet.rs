//! The packets of ETMv3 and PTM, as plain values.

use crate::base::Address;
use crate::decode::element::{Atoms, Security};
use crate::isa::{Isa, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    InstructionSync(InstructionSync),
    Atoms {
        atoms: Atoms,
        cycles: Option<u32>,
    },
    Branch {
        place: Place,
        exception: Option<ExceptionInfo>,
        cycles: Option<u32>,
    },
    WaypointUpdate(Place),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataPacket {
    Normal,
    OutOfOrder,
    Placeholder,
    ValueNotTraced,
    Suppressed,
    StoreFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSync {
    pub reason: SyncReason,
    /// `None` if only data is traced.
    pub place: Option<Place>,
    pub mode: Mode,
    pub context_id: Option<u32>,
    pub cycles: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncReason {
    Periodic,
    TraceOn,
    Overflow,
    DebugExit,
}

/// All that these protocols say of the core's privilege.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub security: Security,
    pub is_hypervisor: bool,
}

impl Mode {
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
    pub mode: Option<Mode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionSet {
    #[default]
    Arm,
    Thumb,
    ThumbEe,
    Jazelle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub address: u32,
    pub set: InstructionSet,
}

impl Place {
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
