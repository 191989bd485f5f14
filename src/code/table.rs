//! The blocks of one span of code in one instruction set, found as the trace reaches them.
//!
//! Blocks are known by offset, so every process that maps the span shares them, and so does
//! every thread of ours. Readers take no lock.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use super::block::BlockShape;
use super::links::{Link, Links};
use super::starts::BlockStarts;
use super::{Block, BlockId, Ending};
use crate::base::{Address, SharedBytes};
use crate::isa::{self, Isa, Kind, Waypoints};

/// The most bytes that one table covers. Longer code has several.
pub(super) const WIDEST_TABLE: u64 = 1 << 25;

/// How far an x86 instruction can reach past the end of the table in which it starts.
pub(super) const X86_OVERHANG: u64 = 14;

/// A scan through a long block also records the blocks that start at, or just after, each multiple of this offset.
/// A later scan that reaches one of them can stop there.
const SHORTCUT_SPACING: u32 = 1024;

/// Code is classified as if it lay here, where no branch wraps around in 32 bits.
const NOMINAL_START: u64 = 1 << 30;

/// What, beside the bytes, decides where blocks end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableOptions {
    pub isa: Isa,
    pub waypoints: Waypoints,
}

/// One span of code, and the blocks and links that have been found in it so far.
#[derive(Debug)]
pub struct BlockTable {
    code: SharedBytes,
    /// Its instructions start before this offset. Any more of the code only completes the last one.
    len: u32,
    options: TableOptions,
    nominal_start: Address,
    /// The binary logarithm of the size of the shortest instruction.
    slot_shift: u32,
    starts: BlockStarts,
    /// These two are reserved for the worst case. Only the pages in use are backed by memory.
    blocks: Box<[Block]>,
    links: Box<[Links]>,
    count: AtomicU32,
    /// For x86, the size of the instruction at each offset that has been scanned, and otherwise 0.
    sizes: Box<[AtomicU8]>,
}

impl BlockTable {
    /// `misalignment` is the code's address modulo 4. Fails if no address space is left.
    pub(super) fn new(code: SharedBytes, len: u32, misalignment: u64, options: TableOptions) -> Option<Self> {
        let slot_shift = options.isa.alignment_shift();
        let slots = len as usize >> slot_shift;
        Some(Self {
            starts: BlockStarts::new(slots)?,
            blocks: bytemuck::try_zeroed_slice_box(slots + 1).ok()?,
            links: bytemuck::try_zeroed_slice_box(slots + 1).ok()?,
            sizes: bytemuck::try_zeroed_slice_box(if options.isa.is_x86() { slots } else { 0 }).ok()?,
            nominal_start: Address(NOMINAL_START + misalignment),
            count: AtomicU32::new(0),
            code,
            len,
            options,
            slot_shift,
        })
    }

    pub fn options(&self) -> TableOptions {
        self.options
    }

    pub fn code(&self) -> &[u8] {
        &self.code
    }

    #[inline]
    pub fn isa(&self) -> Isa {
        self.options.isa
    }

    /// Indexed by [`BlockId::index`].
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// Indexed like the blocks.
    #[inline]
    pub fn links(&self) -> &[Links] {
        &self.links
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }

    /// The block at an offset, if a whole instruction can start there.
    #[inline]
    pub fn block_at(&self, offset: u32) -> Option<BlockId> {
        if offset & ((1 << self.slot_shift) - 1) != 0 {
            return None;
        }
        self.known_at(offset).or_else(|| self.discover(offset))
    }

    /// Readies [`Self::block_at`] for an offset, which may be outside the code.
    #[inline(always)]
    pub fn prefetch_at(&self, offset: u64) {
        self.starts.prefetch((offset >> self.slot_shift) as usize);
    }

    #[inline]
    fn known_at(&self, offset: u32) -> Option<BlockId> {
        self.starts.get((offset >> self.slot_shift) as usize)
    }

    /// Whether an N atom fits a block's waypoint. AArch32 does not always show its conditions in the
    /// instruction itself, and a jump to the next instruction may be traced either way.
    pub fn can_fall_through(&self, block: &Block) -> bool {
        let Ending { kind, is_conditional, .. } = block.ending();
        let jumps_to_next = kind == Kind::Jump && block.target_offset().cast_unsigned() == block.end_offset();
        is_conditional || jumps_to_next || kind == Kind::Marker || matches!(self.isa(), Isa::A32 | Isa::T32)
    }

    /// Makes the edge from a block a plain look-up from now on, if it can be one.
    #[cold]
    pub fn link(&self, id: BlockId, taken: bool) {
        let from = self.block(id);
        let ending = from.ending();
        let offset = match (ending.kind, taken) {
            (Kind::Marker, _) => from.end_offset(),
            (_, false) if self.can_fall_through(from) => from.end_offset(),
            (Kind::Jump | Kind::Call, true) if ending.target_isa == self.isa() => from.target_offset().cast_unsigned(),
            _ => return,
        };
        let next = self.block_at(offset).filter(|&next| self.block(next).takes_an_atom());
        if let Some(link) = next.and_then(|next| Link::to(next, self.block(next).instructions())) {
            self.links[id.index()].set(taken, link);
        }
    }

    #[cold]
    fn discover(&self, offset: u32) -> Option<BlockId> {
        let mut shortcuts = Vec::new();
        let shape = self.scan(offset, &mut shortcuts)?;
        for (offset, skipped) in shortcuts {
            self.add(&BlockShape { offset, instructions: shape.instructions - skipped, ..shape });
        }
        self.add(&shape)
    }

    /// Reads on to the next waypoint, or to the end of the code.
    fn scan(&self, offset: u32, shortcuts: &mut Vec<(u32, u32)>) -> Option<BlockShape> {
        let (code, TableOptions { isa, waypoints }) = (self.code(), self.options);
        let (mut shape, mut next, mut count, mut under_condition) = (None::<BlockShape>, offset, 0, 0u8);
        while next < self.len
            && let Some(instruction) =
                isa::classify(isa, code.get(next as usize..)?, self.nominal_start.plus(next.into()), waypoints)
        {
            if let Some(size) = self.sizes.get(next as usize) {
                size.store(instruction.size, Relaxed);
            }
            let previous_size = shape.as_ref().map_or(0, |shape| shape.ending.size);
            if next % SHORTCUT_SPACING < previous_size.into() && under_condition == 0 {
                if let Some(rest) = self.known_at(next).map(|id| self.block(id)) {
                    let (last_offset, target_offset) = (rest.last_offset(), rest.target_offset());
                    let instructions = count + rest.instructions();
                    shape =
                        Some(BlockShape { offset, last_offset, instructions, ending: rest.ending(), target_offset });
                    break;
                }
                shortcuts.push((next, count));
            }
            count += 1;
            let ending = Ending {
                kind: instruction.kind,
                is_conditional: instruction.is_conditional || under_condition > 0,
                size: instruction.size,
                target_isa: instruction.target.map_or(isa, |target| target.isa),
                bypasses_return_stack: instruction.bypasses_return_stack,
            };
            let target_offset = instruction.target.map_or(0, |to| to.address.offset_from(self.nominal_start) as i32);
            shape = Some(BlockShape { offset, last_offset: next, instructions: count, ending, target_offset });
            if instruction.kind != Kind::Plain {
                break;
            }
            under_condition = under_condition.saturating_sub(1).max(instruction.it_block_len);
            next += u32::from(instruction.size);
        }
        shape
    }

    fn add(&self, shape: &BlockShape) -> Option<BlockId> {
        self.starts.get_or_add((shape.offset >> self.slot_shift) as usize, || {
            let id = BlockId(NonZeroU32::MIN.saturating_add(self.count.fetch_add(1, Relaxed)));
            self.blocks[id.index()].describe(shape);
            self.links[id.index()].clear();
            id
        })
    }

    /// The offset of the instruction `count` after the one at `offset`.
    #[inline]
    pub fn offset_after(&self, offset: u32, count: u32) -> u32 {
        if self.isa().has_fixed_size() {
            return offset + 4 * count;
        }
        (0..count).fold(offset, |offset, _| offset + self.size_at(offset))
    }

    /// The size of an instruction, in a set where that varies.
    #[inline]
    fn size_at(&self, offset: u32) -> u32 {
        if self.isa() == Isa::T32 {
            return t32_size(self.code(), offset);
        }
        match self.sizes.get(offset as usize).map(|size| size.load(Relaxed)) {
            Some(size @ 1..) => size.into(),
            _ => self.unscanned_size_at(offset),
        }
    }

    /// A byte that starts no instruction counts as one.
    #[cold]
    fn unscanned_size_at(&self, offset: u32) -> u32 {
        let code = self.code().get(offset as usize..).unwrap_or_default();
        let instruction = isa::classify(self.isa(), code, self.nominal_start, self.options.waypoints);
        instruction.map_or(1, |instruction| instruction.size.into())
    }

    /// How many instructions of a block lie before `offset`, if it is on a boundary between them.
    pub fn count_before(&self, block: &Block, offset: u32) -> Option<u32> {
        if offset < block.offset() || offset > block.end_offset() {
            return None;
        }
        if self.isa().has_fixed_size() {
            return Some(offset - block.offset()).filter(|bytes| bytes % 4 == 0).map(|bytes| bytes / 4);
        }
        let (mut next, mut count) = (block.offset(), 0);
        while next < offset {
            next += self.size_at(next);
            count += 1;
        }
        (next == offset).then_some(count)
    }
}

fn t32_size(code: &[u8], offset: u32) -> u32 {
    if code.get(offset as usize + 1).is_some_and(|&high| high >= 0xe8) { 4 } else { 2 }
}
