//! The one place where bounds are checked while reading little-endian fields.

use crate::base::{Pid, Tid, until_nul};

/// Reads fields off the front of some bytes. Every read gives `None` if too few are left.
#[derive(Clone, Copy, Debug)]
pub struct FieldReader<'a>(pub &'a [u8]);

impl<'a> FieldReader<'a> {
    /// Starts at `offset`, or at the end if that is past it.
    pub fn at(bytes: &'a [u8], offset: usize) -> Self {
        Self(bytes.get(offset..).unwrap_or_default())
    }

    pub fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(len).ok()?)
    }

    /// The bytes of `count` items of `size` bytes each.
    pub fn items(&mut self, count: u64, size: u64) -> Option<&'a [u8]> {
        self.take(count.checked_mul(size)?)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A process ID and then a thread ID.
    pub fn thread(&mut self) -> Option<(Pid, Tid)> {
        Some((Pid(self.i32()?), Tid(self.i32()?)))
    }

    /// Bytes after their 32-bit length.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let len = self.u32()?;
        self.take(len.into())
    }

    /// Text after its 32-bit length, without its padding.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        self.counted().map(until_nul)
    }
}

/// The whole 64-bit words in `bytes`.
pub fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
