//! Our copy of the stack that lets a trace unit leave out the targets of returns.

use super::calling_paths::MOST_CALLS;
use crate::base::Address;
use crate::isa::{Isa, Target};

/// No trace unit keeps more. Entries that it has dropped and we have not are never asked for.
const DEPTH: usize = 16;
/// With this much room, the entries seldom have to be moved.
const SLOTS: usize = 2 * DEPTH;

/// The return addresses of the latest calls.
#[derive(Clone, Debug)]
pub struct ReturnStack {
    addresses: [Address; SLOTS],
    isas: [Isa; SLOTS],
    /// The slot of the oldest entry.
    bottom: usize,
    /// The slot after the newest entry.
    top: usize,
    /// Entries in lower slots are from before the last sync point.
    flushed: usize,
}

impl Default for ReturnStack {
    fn default() -> Self {
        Self { addresses: [Address(0); SLOTS], isas: [Isa::A64; SLOTS], bottom: 0, top: 0, flushed: 0 }
    }
}

impl PartialEq for ReturnStack {
    fn eq(&self, other: &Self) -> bool {
        self.entries().eq(other.entries())
    }
}

impl ReturnStack {
    /// Each target, oldest first, and whether it is from before the last sync point.
    fn entries(&self) -> impl Iterator<Item = (Target, bool)> {
        (self.bottom..self.top).map(|slot| (self.target(slot), slot < self.flushed))
    }

    #[inline(always)]
    fn target(&self, slot: usize) -> Target {
        Target { address: self.addresses[slot], isa: self.isas[slot] }
    }

    pub fn push(&mut self, target: Target) {
        self.push_first(1, &[target.address], target.isa);
    }

    /// Whether the calls of any one path can be pushed without moving the entries.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.top <= SLOTS - MOST_CALLS
    }

    /// Pushes the first `count` addresses. That number is hard to predict, so all are written.
    #[inline(always)]
    pub fn push_first<const N: usize>(&mut self, count: u8, addresses: &[Address; N], isa: Isa) {
        const { assert!(N <= SLOTS - DEPTH) };
        let top = if self.top <= SLOTS - N { self.top } else { self.move_down() };
        self.addresses[top..top + N].copy_from_slice(addresses);
        self.isas[top..top + N].fill(isa);
        self.top = top + usize::from(count);
        self.bottom = self.bottom.max(self.top.saturating_sub(DEPTH));
    }

    /// Moves the entries to the first slots, and returns the new top.
    #[cold]
    fn move_down(&mut self) -> usize {
        self.addresses.copy_within(self.bottom..self.top, 0);
        self.isas.copy_within(self.bottom..self.top, 0);
        self.flushed = self.flushed.saturating_sub(self.bottom);
        self.top - std::mem::take(&mut self.bottom)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Target> {
        if self.top == self.bottom {
            return None;
        }
        self.top -= 1;
        self.flushed = self.flushed.min(self.top);
        Some(self.target(self.top))
    }

    pub fn pop_if_on_top(&mut self, target: Target) {
        if self.top > self.bottom && self.target(self.top - 1) == target {
            self.pop();
        }
    }

    /// Notes a sync point, at which the unit empties its stack. Ours lasts until the next address, because the unit may
    /// have just predicted a return, which only the atoms that follow will show.
    pub fn start_flush(&mut self) {
        self.flushed = self.top;
    }

    /// Whether it has entries from before the last sync point.
    #[inline(always)]
    pub fn is_flushing(&self) -> bool {
        self.flushed > self.bottom
    }

    /// Drops what is from before the last sync point.
    #[inline(always)]
    pub fn finish_flush(&mut self) {
        self.bottom = self.bottom.max(self.flushed);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bottom = self.top;
    }
}
