//! Exact counts of instructions, branches and calls, by the keys that the user picks.

mod counter;
mod keys;

use std::cmp::Reverse;

pub use counter::ReportCounter;
pub use keys::{KeyValue, SortKey};

use self::counter::RowKey;
use self::keys::OwnerKeys;
use crate::analysis::call_tree::{FlowCounts, Owners, PlaceCounts, RunCounts, Symbolizer};
use crate::code::Program;

/// What tells the rows of a report apart.
#[derive(Clone, Copy)]
pub struct ReportRequest<'k> {
    pub keys: &'k [SortKey],
    /// Whether inlined functions have rows of their own.
    pub shows_inlining: bool,
}

/// Which count puts the rows in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowOrder {
    /// Instructions that ran in the row's own code.
    Own,
    /// Instructions that ran in it or in what it called.
    Inclusive,
}

/// The counts of an execution, with a row for each combination of the keys' values.
pub struct Report {
    pub keys: Vec<SortKey>,
    pub rows: Vec<ReportRow>,
}

/// The counts of one combination of values, in the order of the keys.
pub struct ReportRow {
    pub values: Vec<KeyValue>,
    pub own: FlowCounts,
    /// With all that ran while it was on the stack, however many times it was there.
    pub inclusive: RunCounts,
}

impl<'p> ReportRequest<'p> {
    /// A counter that has counted nothing.
    pub fn counter(self, program: &'p Program) -> ReportCounter<'p> {
        let Self { keys, shows_inlining } = self;
        let symbolizer = Symbolizer::new(program, keys::detail(keys)).with_functions_apart();
        let owners = Owners::new(|context| OwnerKeys::new(keys, &program.history, context));
        ReportCounter::new(symbolizer.with_inlining(shows_inlining), owners, keys.contains(&SortKey::El))
    }
}

impl Report {
    pub fn new(mut counter: ReportCounter<'_>, keys: &[SortKey], order: RowOrder) -> Self {
        let sums = counter.finish();
        let mut owners: Vec<_> = counter.owners.all().collect();
        owners.sort_unstable_by_key(|&(_, id)| id);
        let row = |(RowKey { owner, code }, PlaceCounts { own, inclusive })| {
            let (&(owner, _), place) = (&owners[owner as usize], &counter.symbolizer.all()[code.place.index()]);
            ReportRow { values: keys.iter().map(|key| key.value(owner, place, code.level)).collect(), own, inclusive }
        };
        let mut rows: Vec<_> =
            sums.into_iter().filter(|(_, counts)| *counts != PlaceCounts::default()).map(row).collect();
        let weight = |row: &ReportRow| {
            let (own, inclusive) = (row.own.run.instructions, row.inclusive.instructions);
            Reverse(if order == RowOrder::Own { (own, inclusive) } else { (inclusive, own) })
        };
        rows.sort_unstable_by(|a, b| (weight(a), &a.values).cmp(&(weight(b), &b.values)));
        Self { keys: keys.to_vec(), rows }
    }
}
