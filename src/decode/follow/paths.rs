//! Remembers where recent strings of atoms led, so that a hot path costs one look-up.

use crate::code::{BlockId, View};
use crate::decode::element::AtomString;

/// The binary logarithm of the number of entries. They fit in a core's own cache, so only paths
/// that recur within some thousands of branches are found again.
const INDEX_BITS: u32 = 13;

/// Where a string of atoms starts, and the string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PathKey {
    place: u64,
    atoms: AtomString,
}

#[derive(Clone, Copy)]
pub struct Path {
    pub first: BlockId,
    pub last: BlockId,
    pub instructions: u32,
    next_offset: u32,
}

/// One for each thread, and for one program.
pub struct PathCache(Box<[(PathKey, Path); 1 << INDEX_BITS]>);

impl PathKey {
    #[inline(always)]
    pub fn new(view: &View, offset: u32, atoms: AtomString) -> Self {
        Self { place: (view.family as u64) << 32 | u64::from(offset), atoms }
    }

    #[inline(always)]
    fn index(self) -> usize {
        let mixed = self.place.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ self.atoms.0.wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
        (mixed >> (u64::BITS - INDEX_BITS)) as usize
    }
}

impl Path {
    /// `next_offset` is `None` if the path ends in an indirect branch.
    pub fn new(first: BlockId, last: BlockId, instructions: u32, next_offset: Option<u32>) -> Self {
        Self { first, last, instructions, next_offset: next_offset.unwrap_or(u32::MAX) }
    }

    #[inline(always)]
    pub fn next_offset(&self) -> Option<u32> {
        (self.next_offset != u32::MAX).then_some(self.next_offset)
    }
}

impl Default for PathCache {
    fn default() -> Self {
        // No string of atoms is 0, so this matches nothing.
        let unused = (PathKey { place: 0, atoms: AtomString(0) }, Path::new(BlockId::FIRST, BlockId::FIRST, 0, None));
        Self(crate::base::boxed_array(unused))
    }
}

impl PathCache {
    #[inline(always)]
    pub fn get(&self, key: PathKey) -> Option<Path> {
        let (known, path) = self.0[key.index()];
        (known == key).then_some(path)
    }

    pub fn insert(&mut self, key: PathKey, path: Path) {
        self.0[key.index()] = (key, path);
    }
}
