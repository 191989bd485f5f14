//! Remembers where recent strings of atoms led, so that a hot path costs one look-up.

use super::calling_paths::CallingPathCache;
use super::tnt::TntPathCache;
use crate::base::Address;
use crate::code::{BlockId, ViewId};
use crate::queue::{AtomString, BlockPath};

/// The binary logarithm of the number of entries. They fit in a core's own cache, so only paths
/// that recur within some thousands of branches are found again.
const INDEX_BITS: u32 = 13;

/// A path's `distance` if it ends in an indirect branch.
const INDIRECT: i32 = i32::MIN;

/// Where some atoms lead from an address, in one view. Another process may have other code there.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct CachedPath {
    pub view: ViewId,
    first: BlockId,
    pub last: BlockId,
    pub instructions: u32,
    pub atoms: AtomString,
    /// From its start to the next instruction after it.
    distance: i32,
    pub start: Address,
}

impl CachedPath {
    /// No string of atoms is 0, so this entry matches nothing.
    pub const UNUSED: Self = Self {
        view: ViewId::FIRST,
        first: BlockId::FIRST,
        last: BlockId::FIRST,
        instructions: 0,
        atoms: AtomString(0),
        distance: INDIRECT,
        start: Address(0),
    };

    /// `next` is `None` if the path ends in an indirect branch, and otherwise lies in the path's view.
    #[inline]
    pub fn new(
        start: Address,
        BlockPath { view, first, last, instructions, atoms, .. }: BlockPath,
        next: Option<Address>,
    ) -> Self {
        let distance = next.map_or(INDIRECT, |next| next.offset_from(start) as i32);
        Self { view, first, last, instructions, atoms, distance, start }
    }

    /// The path as it is queued. `count` is the number of its atoms.
    #[inline(always)]
    pub fn block_path(&self, count: u8) -> BlockPath {
        let Self { view, first, last, instructions, atoms, .. } = *self;
        BlockPath { view, first, last, instructions, atoms, count }
    }

    #[inline(always)]
    pub fn next(&self) -> Option<Address> {
        (!self.is_indirect()).then(|| self.next_if_direct())
    }

    #[inline(always)]
    pub fn is_indirect(&self) -> bool {
        self.distance == INDIRECT
    }

    /// Like [`Self::next`], but it takes no branch, and means nothing after an indirect branch.
    #[inline(always)]
    pub fn next_if_direct(&self) -> Address {
        self.start.plus(i64::from(self.distance).cast_unsigned())
    }
}

/// Tables of recent paths. Each decoding thread has its own, which serve one program. Each is made when it is needed.
#[derive(Default)]
pub struct PathCache {
    pub(super) plain: Option<PlainPathCache>,
    /// Those of trace units that have a return stack.
    pub(super) calling: Option<CallingPathCache>,
    pub(super) tnt: Option<TntPathCache>,
}

impl PathCache {
    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

/// A table of recent paths, each of which has all the atoms that it is found by.
pub(super) struct PlainPathCache(Box<[CachedPath; 1 << INDEX_BITS]>);

impl Default for PlainPathCache {
    fn default() -> Self {
        Self(crate::base::boxed_array(CachedPath::UNUSED))
    }
}

/// The place of a path in a table whose indexes have so many bits.
#[inline(always)]
pub(super) fn index(start: Address, atoms: AtomString, bits: u32) -> usize {
    ((start.0 ^ u64::from(atoms.0) << 26).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - bits)) as usize
}

impl PlainPathCache {
    #[inline(always)]
    pub fn get(&self, start: Address, atoms: AtomString) -> Option<&CachedPath> {
        Some(&self.0[index(start, atoms, INDEX_BITS)]).filter(|path| path.start == start && path.atoms == atoms)
    }

    #[inline]
    pub fn insert(&mut self, path: CachedPath) {
        self.0[index(path.start, path.atoms, INDEX_BITS)] = path;
    }
}
