//! Remembers where recent strings of TNT bits led, so that a hot path costs one look-up.
//!
//! A path is found by its start and the next few bits. It fits if the bits begin with those that it uses.

use super::walk::{is_direct, pushes_return_address};
use crate::base::{Address, boxed_array};
use crate::code::{BlockId, CodeView};
use crate::decode::element::{AtomString, TntBits};
use crate::decode::follow::open_path::OpenPath;
use crate::decode::follow::paths::{self, CachedPath};
use crate::isa::Kind;
use crate::platform::prefetch;

/// The binary logarithm of the number of entries. They take 2 MiB, since even one that has to be fetched from a shared
/// cache costs less than walking its blocks.
const INDEX_BITS: u32 = 15;
/// How many bits choose the entry. With more, a short path takes up more entries; with fewer, more long paths share one.
const INDEX_TNT_BITS: u32 = 12;
/// A path ends before a further call.
pub(super) const MOST_CALLS: usize = 3;

/// A path, and what it takes from the trace and does to the return addresses.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct TntPath {
    /// If it has a next instruction, it ends in a conditional branch. So all of it is proven to have run.
    pub path: CachedPath,
    /// The return addresses of its calls, in order.
    pub returns: [Address; MOST_CALLS],
    /// The bits that it uses, without a stop bit.
    bits: u32,
    pub bit_count: u8,
    pub atom_count: u8,
    pub calls: u8,
    pub end: TntPathEnd,
}

/// What gives the place after a path. Bit 0 says that it pops a return address, and bit 1 that it uses the TIP packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TntPathEnd {
    Link = 0,
    CompressedReturn = 1,
    Tip = 2,
    ReturnWithTip = 3,
}

impl TntPathEnd {
    #[inline(always)]
    pub fn pops(self) -> bool {
        self as u8 & 1 != 0
    }

    #[inline(always)]
    pub fn uses_tip(self) -> bool {
        self as u8 & 2 != 0
    }
}

/// No bits fit this entry: it uses none, yet expects a 1.
const UNUSED: TntPath = TntPath {
    path: CachedPath::UNUSED,
    returns: [Address(0); MOST_CALLS],
    bits: 1,
    bit_count: 0,
    atom_count: 0,
    calls: 0,
    end: TntPathEnd::Link,
};

impl TntPath {
    /// The path that some bits and a TIP packet begin with.
    ///
    /// Before anything unusual it ends at its last conditional branch. `None` if there is none, or a link is missing.
    pub fn walk(view: &CodeView, first: BlockId, bits: TntBits, compresses_returns: bool) -> Option<Self> {
        let (blocks, links) = (view.table.blocks(), view.table.links());
        let (mut open, mut id, mut rest) = (OpenPath::at(first), first, bits);
        let (mut returns, mut calls) = ([Address(0); MOST_CALLS], 0);
        // The path as far as its last conditional branch.
        let mut proven = None;
        let (end, bits_left) = loop {
            let block = &blocks[id.index()];
            let ending = block.ending();
            if pushes_return_address(ending) {
                let Some(slot) = returns.get_mut(usize::from(calls)) else { break (TntPathEnd::Link, None) };
                *slot = view.address(block.end_offset());
                calls += 1;
            }
            if !is_direct(ending) {
                let is_near_return = ending.kind == Kind::Return && !ending.bypasses_return_stack;
                open.add(id, block, true);
                break match (is_near_return, rest.is_empty()) {
                    _ if ending.is_conditional || !ending.kind.is_indirect() => (TntPathEnd::Link, None),
                    (true, true) => (TntPathEnd::ReturnWithTip, Some(rest)),
                    (false, true) => (TntPathEnd::Tip, Some(rest)),
                    (true, false) if compresses_returns && rest.oldest() => {
                        (TntPathEnd::CompressedReturn, Some(rest.without_oldest()))
                    }
                    _ => (TntPathEnd::Link, None),
                };
            }
            if ending.is_conditional && rest.is_empty() {
                return None;
            }
            let is_taken = !ending.is_conditional | rest.oldest();
            rest.0 >>= u32::from(ending.is_conditional);
            open.add(id, block, is_taken);
            id = links[id.index()].get(is_taken).block()?;
            if ending.is_conditional {
                proven = Some((open, id, rest, calls));
            }
            if open.count + 1 >= AtomString::MOST.into() {
                break (TntPathEnd::Link, None);
            }
        };
        let address_of = |block: BlockId| view.address(blocks[block.index()].offset());
        let (open, next, rest, calls) = match bits_left {
            Some(rest) => (open, None, rest, calls),
            None => proven.map(|(open, next, rest, calls)| (open, Some(address_of(next)), rest, calls))?,
        };
        let bit_count = (bits.count() - rest.count()) as u8;
        Some(Self {
            path: CachedPath::new(address_of(first), open.closed(view), next),
            returns,
            bits: (bits.0 & ((1 << bit_count) - 1)) as u32,
            bit_count,
            atom_count: open.count as u8,
            calls,
            end,
        })
    }

    /// Whether the bits begin with its own, and have no more than those if the TIP packet is next.
    #[inline(always)]
    fn fits(&self, bits: TntBits) -> bool {
        let rest = bits.0 >> self.bit_count;
        let most = if self.end.uses_tip() { 1 } else { u64::MAX };
        bits.0 - (rest << self.bit_count) == u64::from(self.bits) && rest.wrapping_sub(1) < most
    }
}

/// A table of recent paths.
pub(in crate::decode::follow) struct TntPathCache(Box<[TntPath; 1 << INDEX_BITS]>);

impl Default for TntPathCache {
    fn default() -> Self {
        Self(boxed_array(UNUSED))
    }
}

#[inline(always)]
fn index(start: Address, bits: TntBits) -> usize {
    paths::index(start, AtomString(bits.0 as u32 % (1 << INDEX_TNT_BITS)), INDEX_BITS)
}

impl TntPathCache {
    #[inline(always)]
    pub(super) fn get(&self, start: Address, bits: TntBits) -> Option<&TntPath> {
        Some(&self.0[index(start, bits)]).filter(|known| known.path.start == start && known.fits(bits))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, start: Address, bits: TntBits) {
        prefetch(&self.0[..], index(start, bits));
    }

    /// Remembers the path that some bits begin with.
    pub(super) fn insert(&mut self, bits: TntBits, known: TntPath) {
        self.0[index(known.path.start, bits)] = known;
    }
}
