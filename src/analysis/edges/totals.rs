//! What workers have counted, by block.

use rustc_hash::FxHashMap;

use super::counters::{EdgeCounters, OpenRange, PathExit};
use super::counts::{EdgeCounts, direct_successor};
use super::origin::{EnteredRange, Origin};
use crate::code::{BlockId, CodeView};
use crate::isa::Kind;

#[derive(Default)]
pub struct WorkerCounts<'p> {
    by_code: Vec<Option<EdgeCounters<'p>>>,
    /// Ranges that ran off the end of their view: the family, the range and its last block.
    pub cut_off: FxHashMap<(usize, OpenRange, BlockId), u64>,
}

impl<'p> WorkerCounts<'p> {
    #[inline(always)]
    pub fn code(&mut self, view: &'p CodeView) -> &mut EdgeCounters<'p> {
        if self.by_code.len() <= view.code_id.index() {
            self.by_code.resize_with(view.code_id.index() + 1, || None);
        }
        self.by_code[view.code_id.index()].get_or_insert_with(|| EdgeCounters::new(view))
    }

    pub fn catch_up(&mut self) {
        self.by_code.iter_mut().flatten().for_each(EdgeCounters::catch_up);
    }

    #[must_use]
    pub fn plus(mut self, other: Self) -> Self {
        other.by_code.into_iter().flatten().for_each(|code| self.code(code.view).add(code));
        other.cut_off.into_iter().for_each(|(range, count)| *self.cut_off.entry(range).or_default() += count);
        self
    }

    pub fn into_counts(self) -> EdgeCounts<'p> {
        let mut counts = EdgeCounts::default();
        let view_of = |code: usize| self.by_code[code].as_ref().map(|code| code.view);
        for code in self.by_code.iter().flatten() {
            code.add_ranges(&mut counts);
            for (&PathExit { from, to_code, to }, &count) in &code.exits {
                let (from, Some(to_view)) = (code.view.table.block(from), view_of(to_code as usize)) else {
                    continue;
                };
                if from.ending().kind != Kind::ExceptionReturn && direct_successor(code.view, from).is_none() {
                    let from = counts.code_offset(code.view, from.last_offset());
                    let to = counts.code_offset(to_view, to_view.table.block(to).offset());
                    counts.branches.push((Some(from), Some(to), count));
                }
            }
        }
        for (&(code, open, last), &count) in &self.cut_off {
            if let Some((view, first)) = view_of(code).zip(BlockId::at(open.start)) {
                let first = counts.code_offset(view, view.table.block(first).offset());
                let last = view.table.block(last).last_offset();
                counts.ranges.push((first, last, count));
                if open.is_after_return() {
                    let range = EnteredRange { first, last: first.at(last), origin: Origin::SharedReturn };
                    counts.entered.push((range, count));
                }
            }
        }
        counts
    }
}
