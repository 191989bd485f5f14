//! How often each instruction ran, worked out from the counts of ranges and taken branches.

mod search;

use std::collections::BTreeMap;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;

pub use self::search::{FunctionPresence, functions_in};
use super::edges::EdgeCounts;
use crate::code::{CodeId, CodeView, InstructionRef, Program};
use crate::image::Symbol;

/// What one instruction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstructionCounts {
    pub executed: u64,
    /// How often it branched.
    pub taken: u64,
    /// How often control entered a function at it. A loop back to the function's start is no entry.
    pub entered: u64,
}

impl AddAssign for InstructionCounts {
    fn add_assign(&mut self, other: Self) {
        self.executed += other.executed;
        self.taken += other.taken;
        self.entered += other.entered;
    }
}

/// An instruction that ran.
pub struct CountedInstruction<'p> {
    pub site: InstructionRef<'p>,
    pub counts: InstructionCounts,
}

/// Instructions that ran, in the order of their addresses, all in one view and in one function or in none.
pub struct CountedCode<'p> {
    /// It also has the code around them. Where the kernel patched itself, they ran in other views than this.
    pub view: &'p CodeView,
    pub function: Option<Symbol<'p>>,
    pub instructions: Vec<CountedInstruction<'p>>,
}

/// Every instruction that ran, with its counts. A function has several parts if several views hold its code.
pub struct Executions<'p>(pub Vec<CountedCode<'p>>);

/// The edges of one block table, by offset.
struct TableEdges<'p> {
    view: &'p CodeView,
    /// How many ranges start at each instruction.
    starts: BTreeMap<u32, u64>,
    /// How many ranges end with each instruction.
    ends: FxHashMap<u32, u64>,
    taken: FxHashMap<u32, u64>,
    /// By the start of a function, the jumps to it from its own code.
    loops: FxHashMap<u32, u64>,
}

impl<'p> Executions<'p> {
    pub fn new(program: &'p Program, all: &[EdgeCounts<'p>]) -> Self {
        let mut tables = FxHashMap::default();
        for edges in all {
            for &(first, last, count) in &edges.ranges {
                let (view, first) = edges.locate(first);
                let table = TableEdges::of(&mut tables, view);
                *table.starts.entry(first).or_default() += count;
                *table.ends.entry(last).or_default() += count;
            }
            for &(from, to, count) in &edges.branches {
                let Some((view, from)) = from.map(|from| edges.locate(from)) else { continue };
                let table = TableEdges::of(&mut tables, view);
                *table.taken.entry(from).or_default() += count;
                if let Some((to_view, to)) = to.map(|to| edges.locate(to))
                    && to_view.code_id == view.code_id
                    && jumps_to_own_start(view, from, to)
                {
                    *table.loops.entry(to).or_default() += count;
                }
            }
        }
        let mut tables: Vec<_> = tables.into_values().collect();
        tables.sort_by_key(|table| {
            (table.view.loaded_image.name(), table.view.mapping, table.view.start, table.view.isa)
        });
        let uncut = |part: CountedCode<'p>| CountedCode { view: program.uncut_view(part.view), ..part };
        Self(tables.into_iter().flat_map(TableEdges::count).map(uncut).collect())
    }

    /// The views in which anything ran.
    pub fn views(&self) -> impl Iterator<Item = &'p CodeView> {
        self.0.chunk_by(|a, b| a.view.id == b.view.id).map(|parts| parts[0].view)
    }
}

fn jumps_to_own_start(view: &CodeView, from: u32, to: u32) -> bool {
    let is_call = || InstructionRef::onwards(view, from).next().is_some_and(|site| site.is_call());
    let is_own_start = |symbol: Symbol<'_>| symbol.start == view.address(to) && view.address(from) < symbol.end;
    to <= from && view.loaded_image.symbol(view.address(to)).is_some_and(is_own_start) && !is_call()
}

impl<'p> TableEdges<'p> {
    fn of<'t>(tables: &'t mut FxHashMap<CodeId, Self>, view: &'p CodeView) -> &'t mut Self {
        tables.entry(view.code_id).or_insert_with(|| Self {
            view,
            starts: BTreeMap::new(),
            ends: FxHashMap::default(),
            taken: FxHashMap::default(),
            loops: FxHashMap::default(),
        })
    }

    /// Visits each instruction once, with the number of ranges that run through it.
    fn count(mut self) -> Vec<CountedCode<'p>> {
        let mut parts = Vec::new();
        while let Some((start, mut running)) = self.starts.pop_first() {
            for site in InstructionRef::onwards(self.view, start) {
                // An x86 range can start in the middle of another's instruction, so the nearest goes first.
                if self.starts.first_key_value().is_some_and(|(&next, _)| next <= site.offset) {
                    *self.starts.entry(site.offset).or_default() += running;
                    break;
                }
                self.add(&mut parts, site, running);
                running = running.saturating_sub(self.ends.get(&site.offset).copied().unwrap_or(0));
                if running == 0 {
                    break;
                }
            }
        }
        parts
    }

    fn add(&self, parts: &mut Vec<CountedCode<'p>>, site: InstructionRef<'p>, executed: u64) {
        let count_in = |counts: &FxHashMap<u32, u64>| counts.get(&site.offset).copied().unwrap_or(0);
        let function = self.view.loaded_image.symbol(site.address());
        let start = function.map(|function| function.start);
        // The list of branches lacks those whose target was not traced.
        let taken =
            site.branch().map_or(0, |branch| if branch.is_conditional { count_in(&self.taken) } else { executed });
        let entered = if start == Some(site.address()) { executed.saturating_sub(count_in(&self.loops)) } else { 0 };
        let instruction = CountedInstruction { site, counts: InstructionCounts { executed, taken, entered } };
        match parts.last_mut().filter(|part| part.function.map(|function| function.start) == start) {
            Some(part) => part.instructions.push(instruction),
            None => parts.push(CountedCode { view: self.view, function, instructions: vec![instruction] }),
        }
    }
}
