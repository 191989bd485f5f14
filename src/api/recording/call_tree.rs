//! How many instructions each function ran under each chain of callers.

use std::convert::Infallible;

use super::DecodeSummary;
use crate::analysis::call_tree::{self, Place, PlaceDetail, Symbolizer};
use crate::base::ExceptionLevel;
use crate::session::Session;

/// The calls of all threads as one tree, from [`Recording::call_tree`](crate::Recording::call_tree).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallTree<'r> {
    /// Each node comes just before those below it. Siblings are sorted by binary, then by symbol.
    pub nodes: Vec<CallTreeNode<'r>>,
    /// How much of the trace the tree covers.
    pub summary: DecodeSummary,
}

/// One function under one chain of callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallTreeNode<'r> {
    /// How many callers it has. One from before the trace started, or before a loss, counts if a return reveals it.
    pub depth: usize,
    /// The name of its binary, as `csdecode script` prints it.
    pub binary: Option<&'r str>,
    /// The function's name. All of a binary's code that has no symbol counts as one function.
    pub symbol: Option<&'r str>,
    /// The exception level that it ran at.
    pub level: ExceptionLevel,
    /// How often a call instruction led here.
    pub calls: u64,
    /// How many instructions it ran itself.
    pub own_instructions: u64,
    /// How many instructions it ran, together with all that it called.
    pub total_instructions: u64,
}

impl<'r> CallTree<'r> {
    pub(super) fn build(session: &'r Session) -> Self {
        let detail = PlaceDetail::Chosen { binary: true, symbol: true, line: false };
        let mut tree = call_tree::CallTree::new(Symbolizer::new(session.program(), detail), |_| ());
        let outcome = session.replay(&mut tree);

        let places = tree.symbolizer.all().to_vec();
        let mut names: Vec<_> = places.iter().map(name).collect();
        names.sort_unstable();
        let mut nodes = Vec::new();
        let Ok(()) = tree.walk::<Infallible>(
            |place| names.partition_point(|&other| other < name(&places[place.index()])),
            |(), visits| {
                nodes.extend(visits.iter().map(|visit| CallTreeNode {
                    depth: visit.depth,
                    binary: places[visit.place.index()].binary,
                    symbol: places[visit.place.index()].symbol,
                    level: visit.level,
                    calls: visit.own.called,
                    own_instructions: visit.own.run.instructions,
                    total_instructions: visit.total.run.instructions,
                }));
                Ok(())
            },
        );
        Self { nodes, summary: DecodeSummary::of(&outcome.totals) }
    }
}

fn name<'r>(place: &Place<'r>) -> (Option<&'r str>, Option<&'r str>) {
    (place.binary, place.symbol)
}
