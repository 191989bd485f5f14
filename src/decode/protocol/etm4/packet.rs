//! The packets of ETMv4 and ETE, as plain values.

use crate::base::Address;
use crate::decode::element::{Atoms, TracedContext};
use crate::isa::{Isa, Target};

/// One ETMv4 or ETE packet, with its addresses and timestamps made whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Etm4Packet {
    TraceInfo(Etm4TraceInfo),
    TraceOn,
    Overflow,
    Discard,
    Atoms(Atoms),
    Address(CodeAddress, Option<Etm4Context>),
    SourceAddress(CodeAddress),
    /// `None` says that the context has not changed.
    Context(Option<Etm4Context>),
    Exception {
        number: u16,
        address: ExceptionAddress,
    },
    ExceptionReturn,
    /// Armv8-M: a function returned by popping the PC.
    FunctionReturn,
    Q {
        instructions: Option<u32>,
        address: Option<CodeAddress>,
    },
    Timestamp {
        time: u64,
        cycles: Option<u32>,
    },
    TimestampMarker,
    CycleCount {
        cycles: Option<u32>,
        commit: u32,
    },
    Commit(u32),
    /// New atoms, then the cancelling of the newest P0 elements, then perhaps a misprediction.
    Correction {
        atoms: Atoms,
        cancel: u32,
        mispredict: bool,
    },
    TransactionStart,
    TransactionCommit,
    TransactionFailure,
    Reset,
    Instrumentation {
        level: u8,
        value: u64,
    },
    Event(u8),
    /// About a conditional instruction that is no branch, or about its result.
    Conditional,
    DataSyncMarker,
    Ignore,
}

/// The payload of a Trace Info packet, which follows every A-sync.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Etm4TraceInfo {
    /// Whether loads or stores have atoms too.
    pub traces_transfers: bool,
    /// How many P0 elements from before this packet are still unresolved.
    pub unresolved: u32,
    pub cycle_threshold: u32,
}

/// The payload of a Context packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Etm4Context {
    pub traced: TracedContext,
    pub state: ExecutionState,
}

/// Whether the core runs 64-bit or 32-bit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionState {
    AArch64,
    AArch32,
}

/// What the address packet after an exception packet means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionAddress {
    Return,
    /// The return address, which is also the target of the branch before.
    ReturnAndTarget,
}

/// An address whose bit 0 says that the code is T32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeAddress(pub u64);

impl CodeAddress {
    #[inline]
    pub fn target(self, state: ExecutionState) -> Target {
        match state {
            ExecutionState::AArch64 => Target { address: Address(self.0 & !1), isa: Isa::A64 },
            ExecutionState::AArch32 => Target {
                address: Address(self.0 & 0xffff_fffe),
                isa: if self.0 & 1 == 1 { Isa::T32 } else { Isa::A32 },
            },
        }
    }
}

/// Every header from this one up is an atom packet, and is all of that packet.
pub const FIRST_ATOM_HEADER: u8 = 0xc0;

/// The atoms of a packet in one of the Atom Formats 1 to 6 of Arm IHI 0064.
pub const fn atoms(header: u8) -> Atoms {
    let low = header as u32;
    let (bits, count) = match header {
        0xf6 | 0xf7 => (low & 1, 1),
        0xd8..=0xdb => (low & 3, 2),
        0xf8.. => (low & 7, 3),
        0xdc => (0b1110, 4),
        0xdd => (0b0000, 4),
        0xde => (0b1010, 4),
        0xdf => (0b0101, 4),
        0xd5 => (0b00000, 5),
        0xd6 => (0b01010, 5),
        0xd7 => (0b10101, 5),
        0xf5 => (0b11110, 5),
        // A run of E atoms, of which the last is an N atom instead if bit 5 is set.
        _ => {
            let count = (header & 0x1f) + 4;
            (((1 << count) - 1) >> (low >> 5 & 1), count)
        }
    };
    Atoms { bits, count }
}
