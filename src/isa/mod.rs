//! Classifies A64, A32, T32 and x86 instructions. Everything here is a pure function.

mod a32;
mod a64;
mod instruction;
mod t32;
#[cfg(test)]
mod tests;
#[cfg(feature = "x86")]
mod x86;

pub use instruction::{DecodedInstruction, Isa, Kind, SystemTransfer, Target, Waypoints};

use crate::base::Address;

/// What the instruction at the start of `code` does, or `None` if `code` is too short to hold it.
/// Bytes that are no x86 instruction have no size, so they give `None` too.
#[inline]
pub fn classify(isa: Isa, code: &[u8], address: Address, waypoints: Waypoints) -> Option<DecodedInstruction> {
    match isa {
        Isa::A64 => Some(a64::classify(word(code)?, address, waypoints)),
        Isa::A32 => Some(a32::classify(word(code)?, address, waypoints)),
        Isa::T32 => t32::classify(code, address, waypoints),
        #[cfg(feature = "x86")]
        Isa::X86_64 | Isa::X86_32 => x86::classify(isa, code, address),
        #[cfg(not(feature = "x86"))]
        Isa::X86_64 | Isa::X86_32 => None,
    }
}

/// How the instruction at the start of `code` enters or leaves more privileged code. Of Arm's, it knows only SVC.
pub fn system_transfer(isa: Isa, code: &[u8]) -> Option<SystemTransfer> {
    match isa {
        #[cfg(feature = "x86")]
        Isa::X86_64 | Isa::X86_32 => x86::system_transfer(isa, code),
        _ => is_supervisor_call(isa, code).then_some(SystemTransfer::SystemCall),
    }
}

/// Whether `code` starts with an SVC.
pub fn is_supervisor_call(isa: Isa, code: &[u8]) -> bool {
    match isa {
        Isa::A64 => word(code).is_some_and(|opcode| opcode & 0xffe0_001f == 0xd400_0001),
        Isa::A32 => word(code).is_some_and(|opcode| opcode >> 24 & 0xf == 0xf && opcode >> 28 != 0xf),
        Isa::T32 => code.get(1) == Some(&0xdf),
        Isa::X86_64 | Isa::X86_32 => false,
    }
}

#[inline]
fn word(code: &[u8]) -> Option<u32> {
    code.first_chunk().copied().map(u32::from_le_bytes)
}

/// The `width` bits of `opcode` from bit `lowest` up.
const fn field(opcode: u32, lowest: u32, width: u32) -> u32 {
    opcode >> lowest & ((1 << width) - 1)
}

/// The low `width` bits of `value`, as a two's complement number.
const fn signed(value: u32, width: u32) -> i32 {
    (value << (32 - width)).cast_signed() >> (32 - width)
}

/// The target `offset` bytes from `base`, in an address space that wraps at 32 bits.
const fn aarch32_target(base: Address, offset: i32, isa: Isa) -> Target {
    Target { address: Address((base.0 as u32).wrapping_add_signed(offset) as u64), isa }
}

impl DecodedInstruction {
    /// An unconditional instruction of four bytes, with no direct target.
    const fn of(kind: Kind) -> Self {
        Self { size: 4, kind, is_conditional: false, target: None, it_block_len: 0, bypasses_return_stack: false }
    }

    const fn direct(kind: Kind, target: Target) -> Self {
        Self { target: Some(target), ..Self::of(kind) }
    }

    const fn conditional_jump(target: Target) -> Self {
        Self { is_conditional: true, ..Self::direct(Kind::Jump, target) }
    }
}

impl Kind {
    const fn marker_if(is_traced: bool) -> Self {
        if is_traced { Self::Marker } else { Self::Plain }
    }
}
