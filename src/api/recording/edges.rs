//! How often each range of instructions and each taken branch ran.

use super::DecodeSummary;
use crate::analysis::edges::BinaryCounts;
use crate::session::Session;

/// The counts that `csdecode profile` writes, from [`Recording::edges`](crate::Recording::edges).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edges<'r> {
    /// Each binary that ran, sorted by name.
    pub binaries: Vec<BinaryEdges<'r>>,
    /// How much of the trace the counts cover.
    pub summary: DecodeSummary,
}

/// The counts of one binary, over all threads.
///
/// Addresses are those in its ELF file, wherever it was loaded. In a snapshot they are offsets in
/// a memory dump. Bare trace has one binary, `[memory]`, with the traced addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BinaryEdges<'r> {
    /// Its name, as `csdecode script` prints it.
    pub binary: &'r str,
    /// Sorted by address.
    pub ranges: Vec<RangeCount>,
    /// Sorted by source, then by target.
    pub branches: Vec<BranchCount>,
}

/// How often some instructions ran with no taken branch between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RangeCount {
    /// The address of the first instruction.
    pub first: u64,
    /// The address of the last instruction.
    pub last: u64,
    /// How often they ran.
    pub count: u64,
}

/// How often a branch was taken to one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchCount {
    /// The address of the branch, or `None` if it is outside the binary.
    pub from: Option<u64>,
    /// The address of the target, or `None` if it is outside the binary.
    pub to: Option<u64>,
    /// How often it was taken.
    pub count: u64,
}

impl<'r> Edges<'r> {
    pub(super) fn count(session: &'r Session) -> Self {
        let (binaries, outcome) = session.count_edges();
        let binaries = binaries.into_iter().map(BinaryEdges::of).collect();
        Self { binaries, summary: DecodeSummary::of(&outcome.totals) }
    }
}

impl<'r> BinaryEdges<'r> {
    fn of(counts: BinaryCounts<'r>) -> Self {
        let ranges = counts.ranges.into_iter().map(|((first, last), count)| RangeCount { first, last, count });
        let branches = counts.branches.into_iter().map(|((from, to), count)| BranchCount { from, to, count });
        Self { binary: counts.loaded_image.name(), ranges: ranges.collect(), branches: branches.collect() }
    }
}
