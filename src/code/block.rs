//! A block: the instructions from some address up to the next waypoint.

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::isa::{Isa, Kind};

/// The most instructions without a waypoint that are believed to be code.
pub const LONGEST_BLOCK: u32 = 1 << 17;

/// A place in a block table. The numbers depend on the order of discovery, so no output may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub(super) NonZeroU32);

impl BlockId {
    pub const FIRST: Self = Self(NonZeroU32::MIN);

    /// The ID whose [`Self::index`] this is.
    pub fn at(index: u32) -> Option<Self> {
        NonZeroU32::new(index).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// The last instruction of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// [`Kind::Plain`] if the code ran out before a waypoint.
    pub kind: Kind,
    pub is_conditional: bool,
    pub size: u8,
    /// The instruction set at a direct branch's target, and otherwise its own.
    pub target_isa: Isa,
    /// See [`DecodedInstruction`](crate::isa::DecodedInstruction).
    pub bypasses_return_stack: bool,
}

/// The instructions from some offset up to and including the next waypoint.
///
/// The fields are atomic so that threads share blocks without a lock. They are written once,
/// before the block's ID is given out.
#[derive(Debug, bytemuck::Zeroable)]
pub struct Block {
    /// The count of its instructions, above the bits of its ending.
    instructions_and_ending: AtomicU32,
    offset: AtomicU32,
    last_offset: AtomicU32,
    target_offset: AtomicU32,
}

const ENDING_BITS: u32 = 12;
/// A greater count is stored as this, which is still far above [`LONGEST_BLOCK`].
const GREATEST_COUNT: u32 = u32::MAX >> ENDING_BITS;

/// What a scan of the code finds. Offsets count from the start of the table's code.
pub(super) struct BlockShape {
    pub offset: u32,
    pub last_offset: u32,
    pub instructions: u32,
    pub ending: Ending,
    pub target_offset: i32,
}

impl Block {
    pub(super) fn describe(&self, shape: &BlockShape) {
        let Ending { kind, is_conditional, size, target_isa, bypasses_return_stack } = shape.ending;
        let ending = u32::from(is_conditional)
            | (kind as u32) << 1
            | u32::from(bypasses_return_stack) << 4
            | u32::from(size) << 5
            | (target_isa as u32) << 9;
        self.instructions_and_ending.store(shape.instructions.min(GREATEST_COUNT) << ENDING_BITS | ending, Relaxed);
        self.offset.store(shape.offset, Relaxed);
        self.last_offset.store(shape.last_offset, Relaxed);
        self.target_offset.store(shape.target_offset.cast_unsigned(), Relaxed);
    }

    #[inline]
    pub fn instructions(&self) -> u32 {
        self.instructions_and_ending.load(Relaxed) >> ENDING_BITS
    }

    #[inline]
    pub fn ending(&self) -> Ending {
        let bits = self.instructions_and_ending.load(Relaxed) as usize;
        Ending {
            kind: Kind::ALL[bits >> 1 & 7],
            is_conditional: bits & 1 == 1,
            bypasses_return_stack: bits >> 4 & 1 == 1,
            size: (bits >> 5 & 0xf) as u8,
            target_isa: match bits >> 9 & 7 {
                0 => Isa::A64,
                1 => Isa::A32,
                2 => Isa::T32,
                3 => Isa::X86_64,
                _ => Isa::X86_32,
            },
        }
    }

    /// Twice the number of its ending's kind, plus 1 if that is conditional.
    #[inline]
    pub fn kind_and_condition(&self) -> usize {
        self.instructions_and_ending.load(Relaxed) as usize & 0xf
    }

    #[inline]
    pub fn offset(&self) -> u32 {
        self.offset.load(Relaxed)
    }

    #[inline]
    pub fn last_offset(&self) -> u32 {
        self.last_offset.load(Relaxed)
    }

    /// Whether it ends in a waypoint, after a believable number of instructions.
    #[inline]
    pub fn takes_an_atom(&self) -> bool {
        self.ending().kind != Kind::Plain && self.instructions() <= LONGEST_BLOCK
    }

    pub fn end_offset(&self) -> u32 {
        self.last_offset() + u32::from(self.ending().size)
    }

    /// Where a direct branch goes, which may be outside the table's code.
    pub fn target_offset(&self) -> i32 {
        self.target_offset.load(Relaxed).cast_signed()
    }
}
