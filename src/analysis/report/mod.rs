//! Exact counts of instructions, branches and calls, by the keys that the user picks.

mod keys;

use std::cmp::Reverse;
use std::convert::Infallible;

use rustc_hash::FxHashMap;

pub use keys::{KeyValue, SortKey};

use self::keys::OwnerKeys;
use crate::analysis::call_tree::{CallTree, FlowCounts, Symbolizer};
use crate::code::Program;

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
    pub inclusive: FlowCounts,
}

/// A row in the making.
#[derive(Default)]
struct RowSum {
    own: FlowCounts,
    inclusive: FlowCounts,
    /// Whether the walk is below a node of this row.
    is_open: bool,
}

impl Report {
    /// An empty tree that tells apart what `keys` do.
    pub fn tree<'p>(program: &'p Program, keys: &'p [SortKey]) -> CallTree<'p, OwnerKeys> {
        CallTree::new(Symbolizer::new(program, keys::detail(keys)), |context| {
            OwnerKeys::new(keys, &program.history, context)
        })
    }

    pub fn new(mut tree: CallTree<'_, OwnerKeys>, keys: &[SortKey], order: RowOrder) -> Self {
        let by_level = keys.contains(&SortKey::El);
        let mut all_sums = Vec::new();
        let Ok(()) = tree.walk::<Infallible>(
            |place| place.index(),
            |owner, visits| {
                let (mut sums, mut open) = (FxHashMap::<_, RowSum>::default(), Vec::new());
                for visit in visits {
                    for key in open.drain(visit.depth..).flatten() {
                        sums.entry(key).or_default().is_open = false;
                    }
                    let key = (visit.place, by_level.then_some(visit.level));
                    let sum = sums.entry(key).or_default();
                    let is_outermost = !std::mem::replace(&mut sum.is_open, true);
                    sum.own += visit.own;
                    if is_outermost {
                        sum.inclusive += visit.total;
                    }
                    open.push(is_outermost.then_some(key));
                }
                all_sums.push((owner.clone(), sums));
                Ok(())
            },
        );
        let mut rows = Vec::new();
        for (owner, sums) in all_sums {
            for ((place, level), RowSum { own, inclusive, .. }) in sums {
                let values = keys.iter().map(|key| key.value(&owner, &tree.symbolizer.all()[place.index()], level));
                rows.push(ReportRow { values: values.collect(), own, inclusive });
            }
        }
        let weight = |row: &ReportRow| {
            let (own, inclusive) = (row.own.instructions, row.inclusive.instructions);
            Reverse(if order == RowOrder::Own { (own, inclusive) } else { (inclusive, own) })
        };
        rows.sort_unstable_by(|a, b| (weight(a), &a.values).cmp(&(weight(b), &b.values)));
        Self { keys: keys.to_vec(), rows }
    }
}
