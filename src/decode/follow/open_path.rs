//! Builds a path a block at a time, for trace that does not state its atoms as the queue has them.

use crate::code::{Block, BlockId, CodeView};
use crate::queue::{AtomString, BlockPath};

/// A path that is being walked. Its atoms lack their stop bit.
#[derive(Clone, Copy)]
pub(super) struct OpenPath {
    pub first: BlockId,
    pub last: BlockId,
    instructions: u32,
    atoms: u32,
    pub count: u32,
}

impl OpenPath {
    #[inline(always)]
    pub fn at(first: BlockId) -> Self {
        Self { first, last: first, instructions: 0, atoms: 0, count: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, id: BlockId, block: &Block, is_taken: bool) {
        self.last = id;
        self.instructions += block.instructions();
        self.atoms |= u32::from(is_taken) << self.count;
        self.count += 1;
    }

    #[inline(always)]
    pub fn closed(self, view: &CodeView) -> BlockPath {
        let Self { first, last, instructions, atoms, count } = self;
        let atoms = AtomString(atoms | 1 << count);
        BlockPath { view: view.id, first, last, instructions, atoms, count: count as u8 }
    }
}
