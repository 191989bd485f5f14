//! A value for each block, found without hashing.

use super::{BlockId, CodeView};

/// Holds a value for each block. Views with the same [`CodeId`](super::CodeId) share their values.
pub struct BlockMap<T>(Vec<Vec<T>>);

impl<T> Default for BlockMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> BlockMap<T> {
    #[inline(always)]
    pub fn entry(&mut self, view: &CodeView, block: BlockId) -> &mut T {
        if self.0.get(view.code_id.index()).is_none_or(|blocks| blocks.len() <= block.index()) {
            self.grow(view.code_id.index(), block.index());
        }
        &mut self.0[view.code_id.index()][block.index()]
    }

    #[cold]
    fn grow(&mut self, code: usize, block: usize) {
        self.0.resize_with(self.0.len().max(code + 1), Vec::new);
        self.0[code].resize_with(block + 1, T::default);
    }
}
