//! Which block starts at each place in some code.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::BlockId;
use crate::platform::prefetch;

/// A slot's value while a thread describes its block.
const CLAIMED: u32 = u32::MAX;
/// About a page of memory.
const SLOTS_PER_PAGE: usize = 1024;

/// A slot for each place where an instruction can start. Only the pages in use are backed by memory.
#[derive(Debug)]
pub(super) struct BlockStarts {
    slots: Box<[AtomicU32]>,
    /// A page that is read before it is written faults twice, and the second time stops all cores.
    is_written: Box<[AtomicBool]>,
}

impl BlockStarts {
    pub fn new(slots: usize) -> Option<Self> {
        let is_written = bytemuck::try_zeroed_slice_box(slots.div_ceil(SLOTS_PER_PAGE)).ok()?;
        Some(Self { slots: bytemuck::try_zeroed_slice_box(slots).ok()?, is_written })
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<BlockId> {
        let is_written = self.is_written.get(slot / SLOTS_PER_PAGE)?.load(Relaxed);
        let id = self.slots.get(slot).filter(|_| is_written)?.load(Acquire);
        BlockId::at(id).filter(|_| id != CLAIMED)
    }

    /// Starts to fetch a slot. It keeps near the table, since a fetch from an address that is not mapped is slow.
    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        prefetch(&self.slots, slot.min(self.slots.len()));
    }

    /// Of all threads that ask for a slot, one calls `add`.
    pub fn get_or_add(&self, slot: usize, add: impl FnOnce() -> BlockId) -> Option<BlockId> {
        while let Err(id) = self.slots[slot].compare_exchange(0, CLAIMED, Acquire, Acquire) {
            if id != CLAIMED {
                return BlockId::at(id);
            }
            std::thread::yield_now();
        }
        let id = add();
        self.is_written[slot / SLOTS_PER_PAGE].store(true, Relaxed);
        self.slots[slot].store(id.0.get(), Release);
        Some(id)
    }
}
