//! What the end of a range may do to a stack.

use crate::isa::Kind;
use crate::queue::Range;

/// How a range hands control on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    /// It falls through.
    None,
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
            Kind::IndirectJump => Self::IndirectJump,
            Kind::Call | Kind::IndirectCall => Self::Call,
            Kind::Return => Self::Return,
            Kind::ExceptionReturn => Self::ExceptionReturn,
        }
    }
}
