//! A block table at the address where one mapping put it.

use std::sync::Arc;

use super::{Block, BlockId, BlockTable};
use crate::base::Address;
use crate::image::LoadedImage;
use crate::isa::{Isa, Target};
use crate::process::MappingId;

/// A place in a program's list of views. Like a block's ID, it depends on the order of discovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ViewId(pub(super) u32);

impl ViewId {
    pub const FIRST: Self = Self(0);

    /// The ID whose [`Self::number`] this is.
    pub fn at(number: u32) -> Self {
        Self(number)
    }

    #[inline]
    pub fn number(self) -> u32 {
        self.0
    }
}

/// Names one block table under one binary's name, wherever it is mapped. What is known of a block
/// apart from its address, such as its text or its count, can be kept under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeId(pub(super) u32);

impl CodeId {
    /// The IDs of a program count up from 0, so this can index a vector.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A block table, with the address and the binary that one mapping gives it.
#[derive(Clone)]
pub struct CodeView {
    pub id: ViewId,
    /// The address of the table's first byte.
    pub start: Address,
    pub len: u32,
    pub isa: Isa,
    pub table: Arc<BlockTable>,
    pub code_id: CodeId,
    pub mapping: MappingId,
    pub loaded_image: Arc<LoadedImage>,
}

impl CodeView {
    #[inline]
    pub fn address(&self, offset: u32) -> Address {
        self.start.plus(offset.into())
    }

    #[inline]
    pub fn offset_of(&self, address: Address) -> Option<u32> {
        let offset = address.offset_from(self.start);
        (offset < u64::from(self.len)).then_some(offset as u32)
    }

    /// The place of an offset, in the table's instruction set.
    #[inline]
    pub fn target(&self, offset: u32) -> Target {
        Target { address: self.address(offset), isa: self.isa }
    }

    /// Where the direct branch that ends a block goes.
    pub fn branch_target(&self, block: &Block) -> Target {
        let isa = block.ending().target_isa;
        let address = self.start.plus(i64::from(block.target_offset()).cast_unsigned());
        Target { address: if isa.is_64_bit() { address } else { Address(address.0 & 0xffff_ffff) }, isa }
    }
}

/// One instruction of the traced program.
#[derive(Clone, Copy)]
pub struct InstructionRef<'p> {
    pub view: &'p CodeView,
    pub block: BlockId,
    /// Its place in the block, from 0.
    pub index: u32,
    pub offset: u32,
}

impl<'p> InstructionRef<'p> {
    pub fn first_of(view: &'p CodeView, block: BlockId) -> Self {
        Self { view, block, index: 0, offset: view.table.block(block).offset() }
    }

    #[inline]
    pub fn address(&self) -> Address {
        self.view.address(self.offset)
    }

    /// The instruction's bytes, from the code that was decoded.
    pub fn bytes(&self) -> &'p [u8] {
        let table = &self.view.table;
        table.code().get(self.offset as usize..table.offset_after(self.offset, 1) as usize).unwrap_or_default()
    }
}
