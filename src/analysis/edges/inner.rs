//! The hot path of a profile: counts paths that follow one another without any event between.
//!
//! The same path comes again and again in the same situation. A small table counts such repeats,
//! and a path is taken apart into ranges only when it enters or leaves the table.

use super::continuations::SharedContinuations;
use super::counters::{EdgeCounters, OpenRange, PathExit};
use super::origin::OriginDetail;
use super::totals::WorkerCounts;
use crate::base::boxed_array;
use crate::code::{BlockId, CodeView, Program, ViewId};
use crate::isa::Kind;
use crate::queue::{AtomString, BlockPath, Packet, fetch_ahead};

/// The binary logarithm of the number of paths in the table, which fits in a core's own cache.
const INDEX_BITS: u32 = 14;

/// What leads into a path: a range that is open in the path's own view, or a taken branch.
#[derive(Clone, Copy, PartialEq, Eq)]
struct IncomingEdge(u64);

impl IncomingEdge {
    const IS_OPEN: u64 = 1 << 63;
    /// Ends the stretch, since the next path may go on with a range that was interrupted. ETE has no packet to say so.
    const EXCEPTION_RETURN: Self = Self(Self::IS_OPEN);

    #[inline(always)]
    fn range(OpenRange { start, passed }: OpenRange) -> Self {
        Self(Self::IS_OPEN | u64::from(passed) << 32 | u64::from(start))
    }

    /// The branch that ends `path`.
    #[inline(always)]
    fn branch(path: &BlockPath) -> Self {
        Self(u64::from(path.view.number()) << 32 | path.last.index() as u64)
    }

    #[inline(always)]
    fn is_range(self) -> bool {
        self.0 & Self::IS_OPEN != 0
    }

    /// The range, if any of it has run.
    fn open_range(self) -> Option<OpenRange> {
        let (passed, start) = self.halves();
        (self.is_range() && start > 0 && passed > 0).then_some(OpenRange { start, passed })
    }

    #[inline(always)]
    fn halves(self) -> (u32, u32) {
        (((self.0 & !Self::IS_OPEN) >> 32) as u32, self.0 as u32)
    }
}

/// Where a path starts and what led into it. With its atoms, that decides what it adds to the counts.
#[derive(Clone, Copy, PartialEq, Eq)]
struct PathKey {
    incoming: IncomingEdge,
    view: ViewId,
    first: BlockId,
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct RecentPath {
    key: PathKey,
    atoms: AtomString,
    /// How often it came without being counted.
    repeats: u32,
    /// What leads into the next path.
    leaves: IncomingEdge,
}

/// How some paths that were counted end.
pub struct CountedPaths<'a> {
    pub last: &'a BlockPath,
    /// The range that `last` ends in, unless a taken branch has closed that.
    pub open: Option<OpenRange>,
    /// The last timestamp among them.
    pub time: Option<&'a Packet>,
    /// The packets after them.
    pub rest: &'a [Packet],
}

/// One worker's counter of the paths inside chunks.
pub struct InnerCounter<'p> {
    program: &'p Program,
    recent: Box<[RecentPath; 1 << INDEX_BITS]>,
    totals: WorkerCounts<'p>,
    /// Only with [`OriginDetail::SharedReturns`].
    continuations: Option<SharedContinuations>,
}

#[inline(always)]
fn index(incoming: IncomingEdge, path: &BlockPath) -> usize {
    // The view and the block are neighbours in a path, and take one load.
    let place = u64::from(path.view.number()) | (path.first.index() as u64) << 32;
    let mixed = (place ^ u64::from(path.atoms.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed.wrapping_add(incoming.0.wrapping_mul(0xc2b2_ae3d_27d4_eb4f)) >> (u64::BITS - INDEX_BITS)) as usize
}

/// Marks the code that calls it as rare.
#[cold]
fn cold() {}

/// What follows the first packet, if that only tells the time.
#[cold]
#[inline(never)]
fn pass_timing<'a>(packets: &'a [Packet], time: &mut Option<&'a Packet>) -> Option<&'a [Packet]> {
    let (first, later) = packets.split_first()?;
    if let Packet::Timestamp(_) = first {
        *time = Some(first);
    }
    matches!(first, Packet::Timestamp(_) | Packet::Cycles(_)).then_some(later)
}

impl<'p> InnerCounter<'p> {
    pub fn new(program: &'p Program, detail: OriginDetail) -> Self {
        // No string of atoms is 0, so this matches nothing.
        let key = PathKey { incoming: IncomingEdge(0), view: ViewId::FIRST, first: BlockId::FIRST };
        let recent = boxed_array(RecentPath { key, atoms: AtomString(0), repeats: 0, leaves: IncomingEdge(0) });
        let continuations = (detail == OriginDetail::SharedReturns).then(SharedContinuations::default);
        Self { program, recent, totals: WorkerCounts::default(), continuations }
    }

    /// Counts `first`, which follows the taken branch that ends `previous`, and the paths in `packets`
    /// up to the first event. The branch into the first path, and what the last leaves open, are left to the caller.
    #[inline(never)]
    pub fn count<'a>(&mut self, previous: &BlockPath, first: &'a BlockPath, packets: &'a [Packet]) -> CountedPaths<'a> {
        let (source, view) = (self.program.view(previous.view), self.program.view(first.view));
        let open = self.range_after(source, previous.last, view, first.first);
        let (mut path, mut incoming) = (first, IncomingEdge::range(open));
        let (mut rest, mut time) = (packets, None);
        loop {
            let (key, slot) = (PathKey { incoming, view: path.view, first: path.first }, index(incoming, path));
            fetch_ahead(rest, 0);
            let recent = &mut self.recent[slot];
            let leaves = match recent.repeats.checked_add(1) {
                Some(repeats) if recent.key == key && recent.atoms == path.atoms => {
                    recent.repeats = repeats;
                    recent.leaves
                }
                _ => self.admit(slot, incoming, path),
            };
            let next = loop {
                if let [Packet::Path(next), later @ ..] = rest {
                    rest = later;
                    break next;
                }
                let Some(later) = pass_timing(rest, &mut time) else {
                    return CountedPaths { last: path, open: leaves.open_range(), time, rest };
                };
                rest = later;
            };
            // The same as `leaves` if that is a branch, but the next look-up need not wait for this one.
            incoming = IncomingEdge::branch(path);
            if leaves.is_range() {
                cold();
                if leaves == IncomingEdge::EXCEPTION_RETURN {
                    return CountedPaths {
                        last: path,
                        open: None,
                        time,
                        rest: &packets[packets.len() - rest.len() - 1..],
                    };
                }
                incoming = if next.view == path.view { leaves } else { self.cross(path, leaves, next) };
            }
            path = next;
        }
    }

    /// Puts a path into the table, and returns what it leaves.
    #[inline(never)]
    fn admit(&mut self, slot: usize, incoming: IncomingEdge, path: &BlockPath) -> IncomingEdge {
        let (key, last) = (PathKey { incoming, view: path.view, first: path.first }, path.last_range(self.program));
        // Most paths end in a taken branch, and need to be taken apart only once, when they leave.
        let (mut leaves, mut repeats) = (IncomingEdge::branch(path), 1);
        if !last.ends_in_taken_branch() {
            let (code, open) = self.count_incoming(key, 1);
            (leaves, repeats) = (IncomingEdge::range(code.count_path(open, path.atoms, 1)), 0);
        } else if last.block.ending().kind == Kind::ExceptionReturn {
            leaves = IncomingEdge::EXCEPTION_RETURN;
        }
        let evicted = std::mem::replace(&mut self.recent[slot], RecentPath { key, atoms: path.atoms, repeats, leaves });
        self.settle(evicted);
        leaves
    }

    #[inline(always)]
    fn settle(&mut self, RecentPath { key, atoms, repeats, leaves }: RecentPath) {
        if repeats > 0 {
            let (code, open) = self.count_incoming(key, repeats);
            if leaves.is_range() {
                code.count_path(open, atoms, repeats);
            } else {
                code.count_closed_path(open, atoms, repeats);
            }
        }
    }

    /// Counts the branch into a path, and gives the path's counters and its first range.
    #[inline(always)]
    fn count_incoming(
        &mut self,
        PathKey { incoming, view, first }: PathKey,
        times: u32,
    ) -> (&mut EdgeCounters<'p>, OpenRange) {
        let (view, (high, low)) = (self.program.view(view), incoming.halves());
        let mut open = OpenRange { start: low, passed: high };
        if let Some(from) = BlockId::at(low).filter(|_| !incoming.is_range()) {
            let source = if ViewId::at(high) == view.id { view } else { self.program.view(ViewId::at(high)) };
            self.totals
                .code(source)
                .count_exit(PathExit { from, to_code: view.code_id.index() as u32, to: first }, times);
            open = self.range_after(source, from, view, first);
        }
        (self.totals.code(view), open)
    }

    /// The range that starts at `first`, to which the branch that ends `from` led.
    #[inline(always)]
    fn range_after(&mut self, source: &CodeView, from: BlockId, view: &CodeView, first: BlockId) -> OpenRange {
        let is_shared = self.continuations.as_mut().is_some_and(|shared| shared.contains(view, first));
        if is_shared && source.table.block(from).ending().kind == Kind::Return {
            OpenRange::at(first).after_return()
        } else {
            OpenRange::at(first)
        }
    }

    /// Ends a range that is open where its view ends.
    #[cold]
    fn cross(&mut self, path: &BlockPath, leaves: IncomingEdge, next: &BlockPath) -> IncomingEdge {
        if let Some(open) = leaves.open_range() {
            *self.totals.cut_off.entry((self.program.view(path.view).code_id.index(), open, path.last)).or_default() +=
                1;
        }
        IncomingEdge::range(OpenRange::at(next.first))
    }

    pub fn into_totals(mut self) -> WorkerCounts<'p> {
        (0..self.recent.len()).for_each(|slot| self.settle(self.recent[slot]));
        self.totals.catch_up();
        self.totals
    }
}
