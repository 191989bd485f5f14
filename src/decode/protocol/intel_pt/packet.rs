//! The packets of Intel PT, as plain values.

use crate::base::Address;
use crate::decode::element::TntBits;

/// One packet. Its address, if it has one, is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PtPacket {
    /// Any number of PAD packets in a row.
    Pad,
    Psb,
    PsbEnd,
    Tnt(TntBits),
    Tip(Address),
    /// TIP.PGE.
    Enable(Address),
    /// TIP.PGD.
    Disable(Option<Address>),
    Fup(Option<Address>),
    /// MODE.Exec, with the width of the code in bits.
    ExecutionMode(u8),
    /// MODE.TSX.
    Transaction(TransactionState),
    /// PIP.
    Paging {
        cr3: u64,
        is_guest: bool,
    },
    Overflow,
    Timing(TimingPacket),
    /// A packet that says nothing of the flow, except that the next FUP may be its own.
    Other {
        name: &'static str,
        has_fup: bool,
    },
}

/// What a MODE.TSX packet says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionState {
    Outside,
    Inside,
    Aborted,
}

/// A packet that tells the time, or how to read the others that do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimingPacket {
    /// The low 56 bits of the time-stamp counter.
    Tsc(u64),
    /// The low bits of the crystal clock at the last TSC packet, and the TSC ticks since that clock last ticked.
    Tma { crystal: u16, fast_counter: u16 },
    /// Eight bits of the crystal clock.
    Mtc(u8),
    /// Core cycles since the last such packet.
    Cyc(u64),
    /// The core's frequency, as a multiple of the bus clock.
    Cbr(u8),
}
