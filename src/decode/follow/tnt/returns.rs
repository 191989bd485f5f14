//! Our copy of the stack that lets Intel PT give a return's target as one TNT bit.

use crate::base::Address;

/// The size of the ring. A core keeps 64 addresses, and those that it has dropped and we have not are never asked for.
const SLOTS: usize = 128;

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
        self.depth = (self.depth + usize::from(is_call)).min(SLOTS - 1);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Address> {
        self.depth = self.depth.checked_sub(1)?;
        self.top = self.top.wrapping_sub(1);
        Some(self.slots[self.top % SLOTS])
    }

    pub fn clear(&mut self) {
        self.depth = 0;
    }

    fn newest_first(&self) -> impl Iterator<Item = Address> {
        (1..=self.depth).map(|age| self.slots[self.top.wrapping_sub(age) % SLOTS])
    }
}
