//! Remembers recent paths together with their calls, for a trace unit that has a return stack.
//!
//! Such a unit gives no address after a return that it predicts, so nothing in the trace shows where one path ends and
//! the next starts. A path is therefore found by its start and the next few atoms, and fits if the atoms begin with
//! its own.
//!
//! ```text
//! trace   address  N  E     E     N  E       N  N  E       E  E    address
//! code                call  call     return        return     jump to a register
//! paths           [  pushes 2, pops 1      ][    pops 1  ][       ]
//! ```

use super::paths::{self, CachedPath};
use crate::base::{Address, boxed_array};
use crate::code::{BlockId, CodeView};
use crate::isa::Kind;
use crate::queue::{AtomString, BlockPath};

/// The binary logarithm of the number of entries, which take 512 KiB.
const INDEX_BITS: u32 = 13;
/// How many atoms choose the entry. With more, a short path takes up more entries; with fewer, more long paths share one.
const INDEX_ATOMS: u32 = 10;
/// A path ends with its third call.
pub const MOST_CALLS: usize = 3;

/// Up to 63 atoms, in the form of an [`AtomString`].
#[derive(Clone, Copy)]
pub struct AtomWindow(u64);

impl From<AtomString> for AtomWindow {
    #[inline(always)]
    fn from(atoms: AtomString) -> Self {
        Self(atoms.0.into())
    }
}

impl AtomWindow {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == u64::from(AtomString::EMPTY.0)
    }

    #[inline(always)]
    pub fn without(self, oldest: u8) -> Self {
        Self(self.0 >> oldest)
    }

    /// `None` if it has more atoms than any path already.
    #[inline(always)]
    pub fn followed_by(self, later: AtomString) -> Option<Self> {
        let count = u32::try_from(self.0).ok()?.checked_ilog2()?;
        Some(Self(self.0 + (u64::from(later.0 - AtomString::EMPTY.0) << count)))
    }

    /// As many as a string holds.
    #[inline(always)]
    pub fn oldest(self) -> AtomString {
        AtomString(self.0 as u32 | u32::from(self.0 >> u32::BITS != 0) << AtomString::MOST)
    }
}

/// A path, and what it does to the return stack.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct CallingPath {
    pub path: CachedPath,
    /// The return addresses of its calls, in order.
    pub returns: [Address; MOST_CALLS],
    /// A set bit for each of its atoms.
    mask: u32,
    /// How many atoms it has.
    pub count: u8,
    /// How many calls it makes along links.
    pub linked_calls: u8,
    /// The same, and one more if it ends in an indirect call.
    pub calls: u8,
}

impl CallingPath {
    /// Follows the links from a block for as many of the atoms as one path can take, which is at least one.
    #[inline]
    pub fn walk(view: &CodeView, first: BlockId, AtomString(string): AtomString) -> Self {
        let (blocks, links) = (view.table.blocks(), view.table.links());
        let (mut last, mut count, mut instructions) = (first, 0, 0);
        let (mut returns, mut linked_calls) = ([Address(0); MOST_CALLS], 0);
        let (next, ends_in_indirect_call) = loop {
            let (block, executed) = (&blocks[last.index()], string >> count & 1 == 1);
            count += 1;
            instructions += block.instructions();
            returns[linked_calls] = view.address(block.end_offset());
            let Some(next) = links[last.index()].get(executed).block() else {
                break (None, executed && block.ending().kind == Kind::IndirectCall);
            };
            linked_calls += usize::from(executed & (block.ending().kind == Kind::Call));
            if string >> count == AtomString::EMPTY.0 || linked_calls == MOST_CALLS {
                break (Some(next), false);
            }
            last = next;
        };
        let address_of = |block: BlockId| view.address(blocks[block.index()].offset());
        let mask = (1 << count) - 1;
        let atoms = AtomString(string & mask | 1 << count);
        let walked = BlockPath { view: view.id, first, last, instructions, atoms, count };
        let path = CachedPath::new(address_of(first), walked, next.map(address_of));
        let linked_calls = linked_calls as u8;
        Self { path, returns, mask, count, linked_calls, calls: linked_calls + u8::from(ends_in_indirect_call) }
    }
}

/// A table of recent paths.
pub struct CallingPathCache(Box<[CallingPath; 1 << INDEX_BITS]>);

impl Default for CallingPathCache {
    fn default() -> Self {
        Self(boxed_array(UNUSED))
    }
}

/// No string of atoms is 0, so this entry matches nothing.
const UNUSED: CallingPath = CallingPath {
    path: CachedPath::UNUSED,
    returns: [Address(0); MOST_CALLS],
    mask: 0,
    count: 0,
    linked_calls: 0,
    calls: 0,
};

#[inline(always)]
fn index(start: Address, atoms: AtomWindow) -> usize {
    paths::index(start, AtomString(atoms.0 as u32 % (1 << INDEX_ATOMS)), INDEX_BITS)
}

impl CallingPathCache {
    /// A path from `start` that these atoms begin with.
    #[inline(always)]
    pub fn get(&self, start: Address, atoms: AtomWindow) -> Option<&CallingPath> {
        let known = &self.0[index(start, atoms)];
        let fits = (atoms.0 as u32 & known.mask) + known.mask + 1 == known.path.atoms.0 && atoms.0 > known.mask.into();
        (known.path.start == start && fits).then_some(known)
    }

    /// Remembers the path that some atoms begin with.
    #[inline]
    pub fn insert(&mut self, atoms: AtomWindow, known: CallingPath) {
        self.0[index(known.path.start, atoms)] = known;
    }
}
