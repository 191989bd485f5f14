//! Reads code one instruction after another, whether or not it ran.

use super::{CodeView, Ending, InstructionRef};
use crate::isa::Kind;

impl<'p> InstructionRef<'p> {
    /// The instructions from an offset to the end of a view, in the order of their addresses.
    pub fn onwards(view: &'p CodeView, offset: u32) -> impl Iterator<Item = Self> {
        let block_at = move |offset| {
            let block = (offset < view.len).then(|| view.table.block_at(offset))?;
            block.map(|block| Self::first_of(view, block))
        };
        std::iter::successors(block_at(offset), move |site| {
            let block = view.table.block(site.block);
            if site.offset == block.last_offset() {
                return block_at(block.end_offset());
            }
            Some(Self { index: site.index + 1, offset: view.table.offset_after(site.offset, 1), ..*site })
        })
    }

    /// What it is, if it is a branch.
    pub fn branch(&self) -> Option<Ending> {
        let block = self.view.table.block(self.block);
        let is_branch =
            self.offset == block.last_offset() && !matches!(block.ending().kind, Kind::Plain | Kind::Marker);
        is_branch.then(|| block.ending())
    }

    pub fn is_call(&self) -> bool {
        self.branch().is_some_and(|branch| matches!(branch.kind, Kind::Call | Kind::IndirectCall))
    }

    pub fn is_conditional_branch(&self) -> bool {
        self.branch().is_some_and(|branch| branch.is_conditional)
    }
}
