//! The edges between blocks. They are kept apart and small, since a walk reads nothing else and
//! each step waits for the one before.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::BlockId;

const COUNT_BITS: u32 = 8;

/// The next block after an N and after an E atom, or 0 where that takes more than a look-up.
#[derive(Debug, bytemuck::Zeroable)]
pub struct Links([AtomicU32; 2]);

/// A block, and the count of its instructions.
#[derive(Clone, Copy)]
pub struct Link(u32);

impl Link {
    /// A long block has none, so it starts a path of its own. That bounds how much output one queue packet makes.
    pub(super) fn to(block: BlockId, instructions: u32) -> Option<Self> {
        let id = block.0.get();
        (instructions >> COUNT_BITS == 0 && id.leading_zeros() >= COUNT_BITS)
            .then_some(Self(id << COUNT_BITS | instructions))
    }

    /// The block's [index](BlockId::index), or 0 if there is no link.
    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 >> COUNT_BITS) as usize
    }

    #[inline(always)]
    pub fn block(self) -> Option<BlockId> {
        BlockId::at(self.0 >> COUNT_BITS)
    }

    #[inline(always)]
    pub fn instructions(self) -> u32 {
        self.0 & ((1 << COUNT_BITS) - 1)
    }
}

impl Links {
    #[inline(always)]
    pub fn get(&self, taken: bool) -> Link {
        Link(self.0[usize::from(taken)].load(Acquire))
    }

    /// Makes sure that its page is written before it is read.
    pub(super) fn clear(&self) {
        self.set(false, Link(0));
    }

    pub(super) fn set(&self, taken: bool, link: Link) {
        self.0[usize::from(taken)].store(link.0, Release);
    }
}
