//! Numbers that must not be mistaken for one another.

use std::fmt;

/// A virtual address in the traced machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The address `bytes` further on. It wraps, as the program counter does.
    #[must_use]
    pub const fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// How many bytes this address lies past `base`. It is huge for an address below `base`.
    pub const fn offset_from(self, base: Self) -> u64 {
        self.0.wrapping_sub(base.0)
    }
}

impl fmt::LowerHex for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A CPU's number, as Linux counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu(pub u32);

/// A process ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub i32);

impl Pid {
    /// What perf writes where there is none.
    pub(crate) const NONE: Self = Self(-1);
}

/// A thread ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

impl Tid {
    /// What perf writes where there is none.
    pub(crate) const NONE: Self = Self(-1);
}

/// The 7-bit number that tells trace sources apart in one sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId(pub u8);

impl TraceId {
    /// Whether a trace source may have this ID. Arm IHI 0029 reserves the others for padding, triggers and the like.
    pub(crate) fn can_be_a_source(self) -> bool {
        (0x01..0x70).contains(&self.0)
    }
}

/// When something happened, on the clock of a recording's side-band records.
///
/// It is kernel time in nanoseconds where the records carry a time, and otherwise a count of
/// records in the order of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordTime(pub u64);

impl RecordTime {
    /// After every record.
    pub const LAST: Self = Self(u64::MAX);
}
