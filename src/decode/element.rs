//! What trace says, in terms that are the same for every protocol.
//!
//! Elements are final: speculation is resolved before they are made, and addresses and
//! timestamps are whole.

use super::group_reader::GroupReader;
use crate::base::Address;
pub use crate::base::{ExceptionClass, ExceptionLevel};
use crate::isa::{Isa, Target};
pub use crate::queue::AtomString;

/// Takes elements as a protocol decoder makes them.
pub trait ElementSink {
    fn push(&mut self, element: Element);

    /// Takes the commonest elements in bulk. `isa` is A64, or A32 for both sets of AArch32.
    fn push_atom_groups(&mut self, groups: &[AtomGroup], isa: Isa) {
        groups.iter().for_each(|group| group.push_into(self, isa));
    }

    /// Takes all the groups that a reader has.
    fn read_atom_groups(&mut self, reader: &mut impl GroupReader)
    where
        Self: Sized,
    {
        reader.push_in_batches(self);
    }

    /// Takes Intel PT's commonest elements in bulk. It may change the groups as it uses them up.
    fn push_tip_groups(&mut self, groups: &mut [TipGroup], isa: Isa) {
        groups.iter().for_each(|group| self.push(Element::Tnt(group.in_isa(isa))));
    }

    /// Whether every timestamp matters. If not, those among a series of atoms and addresses may be moved within that
    /// series, and all but the last may be left out.
    fn needs_every_timestamp(&self) -> bool {
        true
    }
}

/// Up to 31 atoms, and the address or timestamp that follows them. Nearly all trace consists of these.
#[derive(Clone, Copy, Debug, Default)]
pub struct AtomGroup {
    pub atoms: AtomString,
    pub count: u8,
    pub end: AtomGroupEnd,
    pub value: u64,
}

/// What an atom group's `value` is. The two are separate fields so that a group takes only 16 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AtomGroupEnd {
    #[default]
    Nothing,
    /// Bit 0 says that AArch32 code is T32.
    Address,
    Timestamp,
}

impl AtomGroup {
    /// The place that it gives, if it ends in an address.
    #[inline(always)]
    pub fn target(&self, isa: Isa) -> Target {
        Target::interworking(Address(self.value), isa)
    }

    #[inline(always)]
    pub fn push_into(&self, sink: &mut (impl ElementSink + ?Sized), isa: Isa) {
        if self.count > 0 {
            sink.push(Element::Atoms(self.atoms.into()));
        }
        match self.end {
            AtomGroupEnd::Nothing => {}
            AtomGroupEnd::Address => sink.push(Element::Address(self.target(isa))),
            AtomGroupEnd::Timestamp => sink.push(Element::Timestamp(self.value)),
        }
    }
}

impl ElementSink for Vec<Element> {
    fn push(&mut self, element: Element) {
        Vec::push(self, element);
    }
}

/// One thing that the trace says about execution, whatever its protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// An atom for each waypoint that was reached.
    Atoms(Atoms),
    /// ETMv3's atoms, one for each instruction. A set bit means that it passed its condition.
    InstructionAtoms(Atoms),
    /// Intel PT's outcomes of branches, which leave out direct jumps and calls.
    Tnt(TntGroup),
    /// What else Intel PT says.
    Flow(FlowEvent),
    /// Where execution goes on. A branch that led there was already given as an atom.
    Address(Target),
    Context(TracedContext),
    Exception(TracedException),
    ExceptionReturn,
    /// PTM's waypoint update: execution ran on, up to and including this instruction.
    RanThrough(Address),
    /// ETE's source address: no branch was taken until the one here, which was.
    SourceAddress(Address),
    /// A Q element: instructions ran by a path that was not traced, and execution goes on at `next`.
    Untraced {
        instructions: Option<u32>,
        next: Target,
    },
    /// The trace unit emptied its return stack, as it does at every sync point.
    ReturnStackFlush,
    /// Tracing was off as the user asked, and is now on. The address is unknown until it is given.
    TraceOn,
    /// Trace was lost. The address is unknown until it is given.
    Gap(Gap),
    Timestamp(u64),
    /// Cycles since the last count.
    Cycles(u32),
}

/// Up to [`Atoms::MOST`] atoms, the oldest in bit 0. A set bit is an E atom; unused bits are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Atoms {
    pub bits: u32,
    pub count: u8,
}

impl Atoms {
    pub const MOST: u8 = AtomString::MOST;
    pub const NONE: Self = Self { bits: 0, count: 0 };
    /// One E atom.
    pub const EXECUTED: Self = Self { bits: 1, count: 1 };

    /// The earlier atoms, and the newest. There must be one.
    #[inline(always)]
    pub fn split_newest(self) -> (Self, Self) {
        let count = self.count - 1;
        (Self { bits: self.bits & !(1 << count), count }, Self { bits: self.bits >> count, count: 1 })
    }

    /// Appends newer atoms. If they do not fit, `pass_on` first gets the oldest.
    #[inline(always)]
    pub fn append(&mut self, newer: Self, pass_on: impl FnOnce(Self)) {
        if self.count + newer.count > Self::MOST {
            pass_on(self.make_room(newer.count));
        }
        self.bits |= newer.bits << self.count;
        self.count += newer.count;
    }

    /// Takes out the oldest atoms, so that `more` fit. If it can, it stops after an E atom, because such strings recur
    /// more often and leave no range of a profile open.
    #[inline]
    pub fn make_room(&mut self, more: u8) -> Self {
        let through_last_e = (u32::BITS - self.bits.leading_zeros()) as u8;
        let count = if self.count - through_last_e + more <= Self::MOST { through_last_e } else { self.count };
        let taken = Self { bits: self.bits, count };
        *self = Self { bits: 0, count: self.count - count };
        taken
    }
}

impl From<Atoms> for AtomString {
    #[inline]
    fn from(atoms: Atoms) -> Self {
        Self(atoms.bits | 1 << atoms.count)
    }
}

impl From<AtomString> for Atoms {
    #[inline]
    fn from(string: AtomString) -> Self {
        let count = (string.0 | 1).ilog2();
        Self { bits: string.0 ^ 1 << count, count: count as u8 }
    }
}

/// Why the trace itself has a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The trace unit's FIFO overflowed.
    Overflow,
    /// Bytes made no sense, and are passed over up to the next sync point.
    Damage,
    /// Jazelle or another state whose instructions are not decoded.
    UnsupportedState,
    /// A virtual machine runs.
    Guest,
}

/// Up to [`TntBits::MOST`] outcomes of conditional branches and compressed returns. The oldest is in bit 0, a set bit
/// means taken, and a set bit comes after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TntBits(pub u64);

impl TntBits {
    pub const EMPTY: Self = Self(1);
    pub const MOST: u32 = 63;

    #[inline(always)]
    pub fn count(self) -> u32 {
        (self.0 | 1).ilog2()
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    #[inline(always)]
    pub fn oldest(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline(always)]
    pub fn without_oldest(self) -> Self {
        Self(self.0 >> 1)
    }

    /// The two must fit in one.
    #[inline(always)]
    pub fn followed_by(self, later: Self) -> Self {
        Self(self.0 + ((later.0 - 1) << self.count()))
    }
}

impl Default for TntBits {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// The bits of some TNT packets in a row, and the address of the TIP packet that follows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TntGroup {
    pub bits: TntBits,
    /// How many of them the last packet had. The branch that `target` is for may have come before any of those.
    pub last_packet_bits: u8,
    pub target: Option<Target>,
}

impl TntGroup {
    pub const EMPTY: Self = Self { bits: TntBits::EMPTY, last_packet_bits: 0, target: None };
}

/// A [`TntGroup`] that has a target. Nearly all of Intel PT's trace consists of these.
#[derive(Clone, Copy, Debug)]
pub struct TipGroup {
    pub bits: TntBits,
    pub target: Address,
    pub last_packet_bits: u8,
}

impl TipGroup {
    pub fn in_isa(&self, isa: Isa) -> TntGroup {
        let target = Some(Target { address: self.target, isa });
        TntGroup { bits: self.bits, last_packet_bits: self.last_packet_bits, target }
    }
}

/// Something that Intel PT says between its TNT bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowEvent {
    /// Tracing was off, and starts here.
    Start(Target),
    /// Tracing stops at the last interrupt, or else at the next branch that needs a packet or goes to this place.
    Stop(Option<Target>),
    /// Execution was diverted before the instruction at this address. A target or a stop follows.
    Interrupt { before: Address, class: ExceptionClass },
    /// Execution has got this far, and no packet is missing on the way.
    Reached(Target),
    /// A sync point, with the place of execution if tracing is on.
    Sync(Option<Target>),
    /// The time of the next packet.
    Clock(ClockReading),
    /// Nothing more is known of the flow: the trace ends, or a gap follows.
    End,
}

/// What Intel PT's timing packets have said since the last reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockReading {
    /// The time-stamp counter.
    pub tsc: Option<u64>,
    pub cycles: u32,
}

/// A change of context. What is `None` stays as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TracedContext {
    pub level: Option<ExceptionLevel>,
    pub security: Option<Security>,
    pub context_id: Option<u32>,
    pub vmid: Option<u32>,
}

/// The Security state of a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Security {
    /// The normal world.
    NonSecure,
    /// TrustZone's secure world.
    Secure,
    /// A realm of the Realm Management Extension.
    Realm,
    /// EL3 under the Realm Management Extension.
    Root,
}

/// An exception. The vector comes afterwards, as an `Address`, if it is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TracedException {
    pub class: ExceptionClass,
    /// The protocol's own number for it.
    pub number: u16,
    pub place: ExceptionPlace,
}

/// How far execution got before an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionPlace {
    /// It ran on, past no waypoint, up to but not including this return address.
    Before(Address),
    /// It came straight after a branch to this address, which no other element gave.
    AtTarget(Target),
    /// It came just where the earlier elements left off.
    Here,
    /// ETMv3: the last instruction that was traced did not complete.
    CancelledLast,
    /// The trace does not say, as for a reset or a failed transaction.
    Unknown,
}
