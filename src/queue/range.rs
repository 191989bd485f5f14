//! Ranges of instructions, and the compact forms in which they are queued.

use crate::code::{Block, BlockId, CodeView, Ending, InstructionRef, Program, ViewId};
use crate::isa::Kind;

/// A path through linked blocks: where it starts, and an atom for each block.
///
/// Where one path ends and the next starts depends on which blocks were linked at the time, so
/// no output may depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)] // The follower copies its first fields in one piece.
pub struct BlockPath {
    pub view: ViewId,
    pub first: BlockId,
    pub last: BlockId,
    pub instructions: u32,
    pub atoms: AtomString,
    /// How many atoms, and so blocks, it has: at least 1.
    pub count: u8,
}

/// Atoms as one number: the oldest in bit 0, a set bit for an E atom, and a set bit after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomString(pub u32);

impl AtomString {
    pub const EMPTY: Self = Self(1);
    pub const MOST: u8 = 31;
}

impl Default for AtomString {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// The first instructions of a block, without its waypoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartialBlock {
    pub view: ViewId,
    pub block: BlockId,
    pub instructions: u32,
}

/// Instructions that ran one after another. Only the last can be a waypoint.
#[derive(Clone, Copy)]
pub struct Range<'p> {
    pub view: &'p CodeView,
    pub id: BlockId,
    pub block: &'p Block,
    /// At least 1.
    pub instructions: u32,
    /// Whether the block's waypoint was reached and had an E atom.
    pub executed: bool,
}

impl<'p> Range<'p> {
    #[inline]
    pub fn whole(view: &'p CodeView, id: BlockId, executed: bool) -> Self {
        let block = view.table.block(id);
        Self { view, id, block, instructions: block.instructions(), executed }
    }

    #[inline]
    pub fn first(&self) -> InstructionRef<'p> {
        InstructionRef { view: self.view, block: self.id, index: 0, offset: self.block.offset() }
    }

    #[inline]
    pub fn last(&self) -> InstructionRef<'p> {
        let index = self.instructions - 1;
        if self.instructions == self.block.instructions() {
            InstructionRef { view: self.view, block: self.id, index, offset: self.block.last_offset() }
        } else {
            self.site_after(self.first(), index)
        }
    }

    /// The instruction `count` after one of this range.
    #[inline]
    pub fn site_after(&self, site: InstructionRef<'p>, count: u32) -> InstructionRef<'p> {
        InstructionRef { index: site.index + count, offset: self.view.table.offset_after(site.offset, count), ..site }
    }

    /// What its last instruction is, whether or not that was executed.
    #[inline]
    pub fn ending(&self) -> Ending {
        let ending = self.block.ending();
        if self.instructions == self.block.instructions() { ending } else { Ending { kind: Kind::Plain, ..ending } }
    }

    #[inline]
    pub fn ends_in_taken_branch(&self) -> bool {
        self.executed && self.block.ending().kind != Kind::Marker
    }
}

impl BlockPath {
    #[inline]
    pub fn of_block(view: ViewId, block: BlockId, instructions: u32, executed: bool) -> Self {
        Self { view, first: block, last: block, instructions, atoms: AtomString(2 | u32::from(executed)), count: 1 }
    }

    /// Each block in the path's view, and whether its atom is an E atom.
    #[inline(always)]
    pub fn blocks<'p>(&self, view: &'p CodeView) -> impl Iterator<Item = (&'p Block, bool)> + use<'p> {
        let (blocks, links) = (view.table.blocks(), &view.table.links()[..view.table.blocks().len()]);
        let (mut next, mut atoms) = (self.first.index(), self.atoms.0);
        (0..u32::from(self.count)).map(move |_| {
            let (block, executed) = (&blocks[next], atoms & 1 == 1);
            (next, atoms) = (links[next].get(executed).index(), atoms >> 1);
            (block, executed)
        })
    }

    #[inline]
    pub fn ranges<'p>(&self, program: &'p Program) -> impl Iterator<Item = Range<'p>> + use<'p> {
        let (view, mut next, mut atoms) = (program.view(self.view), self.first, self.atoms.0);
        (0..self.count).map(move |_| {
            let range = Range::whole(view, next, atoms & 1 == 1);
            // Only the last block can lack its link.
            next = view.table.links()[next.index()].get(range.executed).block().unwrap_or(next);
            atoms >>= 1;
            range
        })
    }

    #[inline]
    pub fn last_range<'p>(&self, program: &'p Program) -> Range<'p> {
        Range::whole(program.view(self.view), self.last, self.ends_executed())
    }

    /// Whether its last atom is an E atom.
    #[inline]
    pub fn ends_executed(&self) -> bool {
        self.atoms.0 >> (self.count - 1) & 1 == 1
    }
}

impl PartialBlock {
    pub fn range<'p>(&self, program: &'p Program) -> Range<'p> {
        Range { instructions: self.instructions, ..Range::whole(program.view(self.view), self.block, false) }
    }
}
