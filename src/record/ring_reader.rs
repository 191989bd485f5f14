//! Takes what is new out of a ring, whether the kernel waits for the recorder or overwrites the ring in a circle.

use crate::platform::recording::RingArea;

/// An overwritten ring starts as zeros, so it has wrapped once this much of its end is not all zero.
const WRAP_WITNESS: usize = 4096;

/// The memory of a ring. Its size is a power of two.
pub trait RingMemory {
    fn size(&self) -> usize;
    fn head(&self) -> u64;
    fn set_tail(&self, tail: u64);
    fn copy(&self, offset: usize, len: usize, out: &mut Vec<u8>);
}

impl RingMemory for RingArea<'_> {
    fn size(&self) -> usize {
        self.size()
    }

    fn head(&self) -> u64 {
        self.head()
    }

    fn set_tail(&self, tail: u64) {
        self.set_tail(tail);
    }

    fn copy(&self, offset: usize, len: usize, out: &mut Vec<u8>) {
        self.copy(offset, len, out);
    }
}

/// How far a ring has been read.
#[derive(Default)]
pub struct RingReader {
    /// The position after the last byte that was taken.
    taken: u64,
    has_wrapped: bool,
}

impl RingReader {
    /// Appends what came since the last call, as far as the ring still holds it, and returns the position of its start.
    pub fn take(&mut self, ring: &impl RingMemory, out: &mut Vec<u8>) -> u64 {
        let head = ring.head();
        let len = head.saturating_sub(self.taken).min(ring.size() as u64);
        self.take_up_to(head, len, ring, out)
    }

    /// Like [`Self::take`], and then gives the room back to the kernel.
    pub fn drain(&mut self, ring: &impl RingMemory, out: &mut Vec<u8>) -> u64 {
        let start = self.take(ring, out);
        ring.set_tail(self.taken);
        start
    }

    /// Like [`Self::take`], for a ring whose head is an offset in it. Once that has wrapped, nothing tells how often, so
    /// all of it is taken, and the decoder drops what two snapshots share.
    pub fn take_without_count(&mut self, ring: &impl RingMemory, out: &mut Vec<u8>) -> u64 {
        let (size, mut end) = (ring.size() as u64, Vec::new());
        let offset = ring.head() % size;
        let witness = WRAP_WITNESS.min(ring.size() - offset as usize);
        ring.copy(ring.size() - witness, witness, &mut end);
        self.has_wrapped |= end.iter().any(|&byte| byte != 0) || offset < self.taken;
        if !self.has_wrapped {
            return self.take_up_to(offset, offset - self.taken, ring, out);
        }
        // The copy is given the first position at which it overlaps no earlier one.
        let head = self.taken + size + offset.wrapping_sub(self.taken) % size;
        self.take_up_to(head, size, ring, out)
    }

    fn take_up_to(&mut self, head: u64, len: u64, ring: &impl RingMemory, out: &mut Vec<u8>) -> u64 {
        let offset = ((head - len) % ring.size() as u64) as usize;
        let before_end = (len as usize).min(ring.size() - offset);
        ring.copy(offset, before_end, out);
        ring.copy(0, len as usize - before_end, out);
        self.taken = head;
        head - len
    }
}
