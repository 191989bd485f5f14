//! A value for each block, found without hashing.

use super::{BlockId, CodeView};

/// Views of one family share their values.
pub struct BlockMap<T>(Vec<Vec<T>>);

impl<T> Default for BlockMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> BlockMap<T> {
    #[inline(always)]
    pub fn entry(&mut self, view: &CodeView, block: BlockId) -> &mut T {
        if self.0.get(view.family).is_none_or(|blocks| blocks.len() <= block.index()) {
            self.grow(view.family, block.index());
        }
        &mut self.0[view.family][block.index()]
    }

    #[cold]
    fn grow(&mut self, family: usize, block: usize) {
        self.0.resize_with(self.0.len().max(family + 1), Vec::new);
        self.0[family].resize_with(block + 1, T::default);
    }
}
