//! Finds the places after calls that branches lead to as well.
//!
//! BOLT starts a basic block there, and sees the edge from the call into that block only if the
//! profile says which ranges a return entered. After any other call there is no edge to count.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::base::Address;
use crate::code::{BlockId, CodeId, CodeView};
use crate::isa::{self, Isa, Kind, Waypoints};

/// The offsets in a function's code that follow a call and may be the target of one of its jumps, in order.
pub fn shared_continuations(function: &[u8], start: Address, isa: Isa) -> Vec<u64> {
    let (mut continuations, mut targets) = (Vec::new(), Vec::new());
    let mut has_jump_table = false;
    let mut offset = 0;
    while let Some(instruction) = function
        .get(offset as usize..)
        .and_then(|code| isa::classify(isa, code, start.plus(offset), Waypoints::default()))
    {
        offset += u64::from(instruction.size);
        match instruction.kind {
            Kind::Call | Kind::IndirectCall => continuations.push(offset),
            Kind::Jump => targets.extend(instruction.target.map(|target| target.address.offset_from(start))),
            Kind::IndirectJump => has_jump_table = true,
            _ => {}
        }
    }
    targets.sort_unstable();
    continuations.retain(|offset| has_jump_table || targets.binary_search(offset).is_ok());
    continuations
}

/// Remembers which blocks start at a shared continuation.
#[derive(Default)]
pub struct SharedContinuations {
    /// By the index of the code, and then by that of the block.
    by_block: Vec<Vec<Option<bool>>>,
    /// By the offset at which the function starts.
    by_function: FxHashMap<(CodeId, u32), Arc<[u64]>>,
}

impl SharedContinuations {
    #[inline]
    pub fn contains(&mut self, view: &CodeView, block: BlockId) -> bool {
        match self.by_block.get(view.code_id.index()).and_then(|blocks| blocks.get(block.index())) {
            Some(&Some(known)) => known,
            _ => self.learn(view, block),
        }
    }

    #[cold]
    fn learn(&mut self, view: &CodeView, block: BlockId) -> bool {
        let is_shared = self.look_in_function(view, view.table.block(block).offset()).unwrap_or(false);
        self.by_block.resize(self.by_block.len().max(view.code_id.index() + 1), Vec::new());
        let blocks = &mut self.by_block[view.code_id.index()];
        blocks.resize(blocks.len().max(block.index() + 1), None);
        blocks[block.index()] = Some(is_shared);
        is_shared
    }

    /// `None` for code without a symbol, which BOLT does not rewrite.
    fn look_in_function(&mut self, view: &CodeView, offset: u32) -> Option<bool> {
        let symbol = view.loaded_image.symbol(view.address(offset))?;
        let start = view.offset_of(symbol.start)?;
        let end = view.offset_of(symbol.end).unwrap_or(view.len);
        let function = view.table.code().get(start as usize..end as usize)?;
        let shared = self.by_function.entry((view.code_id, start));
        let shared = shared.or_insert_with(|| shared_continuations(function, symbol.start, view.isa).into());
        Some(shared.binary_search(&u64::from(offset.checked_sub(start)?)).is_ok())
    }
}
