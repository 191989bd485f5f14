//! Exact counts of instructions, branches and calls, by the keys that the user picks.

mod keys;
mod render;

use std::cmp::Reverse;
use std::convert::Infallible;

use rustc_hash::FxHashMap;

pub use keys::SortKey;

use self::keys::{Owner, Value};
use crate::analysis::call_tree::{CallTree, Counts, Symbolizer};
use crate::code::Program;

/// Which count puts the rows in order.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum RowOrder {
    /// Instructions that ran in the row's own code
    #[value(name = "self")]
    Own,
    /// Instructions that ran in it or in what it called
    Inclusive,
}

pub struct Report {
    keys: Vec<SortKey>,
    rows: Vec<Row>,
}

struct Row {
    values: Vec<Value>,
    own: Counts,
    /// With all that ran while it was on the stack, however many times it was there.
    inclusive: Counts,
}

/// A row in the making.
#[derive(Default)]
struct Sum {
    own: Counts,
    inclusive: Counts,
    /// Whether the walk is below a node of this row.
    is_open: bool,
}

impl Report {
    /// An empty tree that tells apart what `keys` do.
    pub fn tree<'p>(program: &'p Program, keys: &'p [SortKey]) -> CallTree<'p, Owner> {
        CallTree::new(Symbolizer::new(program, keys::detail(keys)), |context| {
            Owner::new(keys, &program.history, context)
        })
    }

    pub fn new(mut tree: CallTree<'_, Owner>, keys: &[SortKey], order: RowOrder) -> Self {
        let by_level = keys.contains(&SortKey::El);
        let mut all_sums = Vec::new();
        let Ok(()) = tree.walk::<Infallible>(
            |place| place.index(),
            |owner, visits| {
                let (mut sums, mut open) = (FxHashMap::<_, Sum>::default(), Vec::new());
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
            for ((place, level), Sum { own, inclusive, .. }) in sums {
                let values = keys.iter().map(|key| key.value(&owner, &tree.places.all()[place.index()], level));
                rows.push(Row { values: values.collect(), own, inclusive });
            }
        }
        let weight = |row: &Row| {
            let (own, inclusive) = (row.own.instructions, row.inclusive.instructions);
            Reverse(if order == RowOrder::Own { (own, inclusive) } else { (inclusive, own) })
        };
        rows.sort_unstable_by(|a, b| (weight(a), &a.values).cmp(&(weight(b), &b.values)));
        Self { keys: keys.to_vec(), rows }
    }
}
