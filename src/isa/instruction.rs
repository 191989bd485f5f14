//! What the decoder needs to know about one instruction.

use crate::base::Address;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// The instruction set of AArch64.
    A64,
    /// AArch32's Arm instructions.
    A32,
    /// AArch32's Thumb instructions.
    T32,
    /// x86 in 64-bit mode.
    X86_64,
    /// x86 in 32-bit mode.
    X86_32,
}

impl Isa {
    /// The binary logarithm of the size of its shortest instruction.
    #[inline]
    pub(crate) fn alignment_shift(self) -> u32 {
        match self {
            Self::A64 | Self::A32 => 2,
            Self::T32 => 1,
            Self::X86_64 | Self::X86_32 => 0,
        }
    }

    /// Whether all its instructions have four bytes.
    #[inline]
    pub(crate) fn has_fixed_size(self) -> bool {
        matches!(self, Self::A64 | Self::A32)
    }

    #[inline]
    pub(crate) fn is_x86(self) -> bool {
        matches!(self, Self::X86_64 | Self::X86_32)
    }

    /// Whether its addresses have 64 bits, rather than wrapping at 32.
    #[inline]
    pub(crate) fn is_64_bit(self) -> bool {
        matches!(self, Self::A64 | Self::X86_64)
    }
}

/// An instruction that enters or leaves more privileged code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemTransfer {
    SystemCall,
    /// A software interrupt.
    Trap,
    GuestEntry,
    SystemCallReturn,
    InterruptReturn,
}

/// The optional waypoints that a trace unit traces, beside branches and ISB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waypoints {
    /// WFI, WFE, WFIT and WFET.
    pub waits: bool,
    /// DMB and DSB.
    pub data_barriers: bool,
}

/// What an instruction does to the flow of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    /// Not a waypoint.
    Plain,
    /// A waypoint that is no branch, such as ISB, TSTART or a traced WFI. In x86 code it is `syscall`, `int` or
    /// their like, and an exception follows it.
    Marker,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    /// RET, or an AArch32 idiom for it such as `bx lr` or `pop {pc}`.
    Return,
    /// ERET, RFE, `subs pc, lr` and their like.
    ExceptionReturn,
}

impl Kind {
    /// In the order of their numbers.
    pub const ALL: [Self; 8] = {
        use Kind::{Call, ExceptionReturn, IndirectCall, IndirectJump, Jump, Marker, Plain, Return};
        [Plain, Marker, Jump, Call, IndirectJump, IndirectCall, Return, ExceptionReturn]
    };

    /// Whether it is a branch whose target is not in the instruction.
    #[inline]
    pub fn is_indirect(self) -> bool {
        matches!(self, Self::IndirectJump | Self::IndirectCall | Self::Return | Self::ExceptionReturn)
    }
}

/// Where a direct branch goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub address: Address,
    pub isa: Isa,
}

impl Target {
    /// Where an address leads whose bit 0 chooses T32, if `isa` is of AArch32.
    #[inline]
    pub fn interworking(address: Address, isa: Isa) -> Self {
        let isa = match isa {
            Isa::A64 => Isa::A64,
            Isa::A32 | Isa::T32 if address.0 & 1 == 1 => Isa::T32,
            Isa::A32 | Isa::T32 => Isa::A32,
            Isa::X86_64 | Isa::X86_32 => return Self { address, isa },
        };
        Self { address: Address(address.0 & !1), isa }
    }
}

/// What one instruction does to the flow of a program, and how long it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecodedInstruction {
    /// In bytes, from 1 to 15.
    pub size: u8,
    pub kind: Kind,
    /// Whether its own encoding has a condition. An IT block's condition is not seen here.
    pub is_conditional: bool,
    /// For a [`Kind::Jump`] or [`Kind::Call`].
    pub target: Option<Target>,
    /// For T32's IT, how many of the next instructions it makes conditional; otherwise 0.
    pub it_block_len: u8,
    /// Whether Intel PT's compression of returns ignores it: a far call or return, or a call to the next instruction.
    pub bypasses_return_stack: bool,
}
