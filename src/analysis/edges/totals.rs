//! What workers have counted, by block.

use rustc_hash::FxHashMap;

use super::counts::{Counts, direct_successor};
use super::family::{Exit, Family};
use crate::code::{BlockId, CodeView};
use crate::isa::Kind;

#[derive(Default)]
pub struct Totals<'p> {
    families: Vec<Option<Family<'p>>>,
    /// Ranges that ran off the end of their view: the family, and the first and last block.
    pub cut_off: FxHashMap<(usize, BlockId, BlockId), u64>,
}

impl<'p> Totals<'p> {
    #[inline(always)]
    pub fn family(&mut self, view: &'p CodeView) -> &mut Family<'p> {
        if self.families.len() <= view.code_id.index() {
            self.families.resize_with(view.code_id.index() + 1, || None);
        }
        self.families[view.code_id.index()].get_or_insert_with(|| Family::new(view))
    }

    pub fn catch_up(&mut self) {
        self.families.iter_mut().flatten().for_each(Family::catch_up);
    }

    #[must_use]
    pub fn plus(mut self, other: Self) -> Self {
        other.families.into_iter().flatten().for_each(|family| self.family(family.view).add(family));
        other.cut_off.into_iter().for_each(|(range, count)| *self.cut_off.entry(range).or_default() += count);
        self
    }

    pub fn into_counts(self) -> Counts<'p> {
        let mut counts = Counts::default();
        let view_of = |family: usize| self.families[family].as_ref().map(|family| family.view);
        for family in self.families.iter().flatten() {
            family.add_ranges(&mut counts);
            for (&Exit { from, to_family, to }, &count) in &family.exits {
                let (from, Some(to_view)) = (family.view.table.block(from), view_of(to_family as usize)) else {
                    continue;
                };
                if from.ending().kind != Kind::ExceptionReturn && direct_successor(family.view, from).is_none() {
                    let from = counts.spot(family.view, from.last_offset());
                    let to = counts.spot(to_view, to_view.table.block(to).offset());
                    counts.branches.push((Some(from), Some(to), count));
                }
            }
        }
        for (&(family, first, last), &count) in &self.cut_off {
            if let Some(view) = view_of(family) {
                let first = counts.spot(view, view.table.block(first).offset());
                counts.ranges.push((first, view.table.block(last).last_offset(), count));
            }
        }
        counts
    }
}
