//! Our copy of the stack that lets Intel PT give a return's target as one TNT bit.

use super::paths::MOST_CALLS;
use crate::base::Address;

/// The size of the ring. A core keeps 64 addresses, and those that it has dropped and we have not are never asked for.
const SLOTS: usize = 128;
/// The most addresses that are kept. The slots above the top are written without being pushed.
const DEPTH: usize = SLOTS - MOST_CALLS;

/// The return addresses of a core's latest calls, whichever threads made them.
#[derive(Clone, Debug)]
pub struct ReturnAddresses {
    slots: [Address; SLOTS],
    /// The next free slot, modulo their number.
    top: usize,
    depth: usize,
}

impl Default for ReturnAddresses {
    fn default() -> Self {
        Self { slots: [Address(0); SLOTS], top: 0, depth: 0 }
    }
}

impl PartialEq for ReturnAddresses {
    fn eq(&self, other: &Self) -> bool {
        self.newest_first().eq(other.newest_first())
    }
}

impl ReturnAddresses {
    /// Which blocks end in a call is hard to predict, so this writes to the free slot either way.
    #[inline(always)]
    pub fn push_if(&mut self, is_call: bool, address: Address) {
        self.slots[self.top % SLOTS] = address;
        self.top = self.top.wrapping_add(is_call.into());
        self.depth = (self.depth + usize::from(is_call)).min(DEPTH);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Address> {
        self.depth = self.depth.checked_sub(1)?;
        self.top = self.top.wrapping_sub(1);
        Some(self.slots[self.top % SLOTS])
    }

    #[inline(always)]
    pub fn open(&mut self) -> OpenReturnAddresses<'_> {
        OpenReturnAddresses { top: self.top, depth: self.depth, ring: self }
    }

    pub fn clear(&mut self) {
        self.depth = 0;
    }

    fn newest_first(&self) -> impl Iterator<Item = Address> {
        (1..=self.depth).map(|age| self.slots[self.top.wrapping_sub(age) % SLOTS])
    }
}

/// The ring while a loop works on it, with its counters where they can stay in registers.
pub struct OpenReturnAddresses<'r> {
    ring: &'r mut ReturnAddresses,
    top: usize,
    depth: usize,
}

impl OpenReturnAddresses<'_> {
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Pushes the first `count` addresses. That number is hard to predict, so all are written.
    #[inline(always)]
    pub fn push_first(&mut self, count: u8, addresses: &[Address; MOST_CALLS]) {
        for (index, &address) in addresses.iter().enumerate() {
            self.ring.slots[self.top.wrapping_add(index) % SLOTS] = address;
        }
        self.top = self.top.wrapping_add(count.into());
        self.depth = (self.depth + usize::from(count)).min(DEPTH);
    }

    /// Gives the newest address either way. There must be one to pop.
    #[inline(always)]
    pub fn pop_if(&mut self, condition: bool) -> Address {
        let newest = self.ring.slots[self.top.wrapping_sub(1) % SLOTS];
        self.top = self.top.wrapping_sub(condition.into());
        self.depth -= usize::from(condition);
        newest
    }

    #[inline(always)]
    pub fn close(self) {
        self.ring.top = self.top;
        self.ring.depth = self.depth;
    }
}
