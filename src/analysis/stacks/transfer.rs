//! What the end of a range may do to a stack.

use crate::isa::{Isa, Kind};
use crate::queue::Range;

/// How a range hands control on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    /// It falls through.
    None,
    /// A jump that cannot leave its frame: a direct one, or that of a `switch` through its table.
    Jump,
    IndirectJump,
    Call,
    Return,
    ExceptionReturn,
}

impl Transfer {
    #[inline]
    pub fn of(range: &Range<'_>) -> Self {
        match range.block.ending().kind {
            _ if !range.executed => Self::None,
            Kind::Plain | Kind::Marker => Self::None,
            Kind::Jump => Self::Jump,
            Kind::IndirectJump if is_table_jump(range) => Self::Jump,
            Kind::IndirectJump => Self::IndirectJump,
            // x86 code calls the next instruction to learn its own address, and takes that off the stack itself.
            Kind::Call if range.block.ending().bypasses_return_stack => Self::Jump,
            Kind::Call | Kind::IndirectCall => Self::Call,
            Kind::Return => Self::Return,
            Kind::ExceptionReturn => Self::ExceptionReturn,
        }
    }
}

/// Whether a range ends in A64's `add xN, ...; br xN`. Whatever leaves a frame loads its target instead.
fn is_table_jump(range: &Range<'_>) -> bool {
    const ADD_REGISTERS: u32 = 0x8b;
    if range.view.isa != Isa::A64 || range.instructions < 2 {
        return false;
    }
    let code = range.view.table.code().get(range.block.last_offset() as usize - 4..).unwrap_or_default();
    let [add, jump, ..] = code.as_chunks().0 else { return false };
    let (add, jump) = (u32::from_le_bytes(*add), u32::from_le_bytes(*jump));
    add >> 24 == ADD_REGISTERS && add & 31 == jump >> 5 & 31
}
