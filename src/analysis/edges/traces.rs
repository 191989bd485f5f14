//! Counts each taken branch together with the range after it, within the paths of one chunk.
//!
//! Like the counter of ranges, it counts the repeats of whole paths and takes each apart once.

use rustc_hash::FxHashMap;

use super::counts::EdgeCounts;
use super::origin::{EnteredRange, Origin};
use crate::code::{BlockId, InstructionRef, Program, ViewId};
use crate::isa::Kind;
use crate::queue::{AtomString, BlockPath, Packet};

/// How many different paths are gathered before they are taken apart.
const MOST_PATHS: usize = 1 << 15;

/// A block of some view.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ViewBlock {
    view: ViewId,
    block: BlockId,
}

impl ViewBlock {
    pub fn last_of(path: &BlockPath) -> Self {
        Self { view: path.view, block: path.last }
    }

    /// The branch that ends the block, as the origin of a range.
    pub fn as_origin(self, program: &Program) -> Origin<InstructionRef<'_>> {
        let from = self.last_instruction(program);
        Origin::Branch { from: Some(from), is_return: from.view.table.block(self.block).ending().kind == Kind::Return }
    }

    fn last_instruction(self, program: &Program) -> InstructionRef<'_> {
        let view = program.view(self.view);
        let block = view.table.block(self.block);
        InstructionRef { view, block: self.block, index: block.instructions() - 1, offset: block.last_offset() }
    }
}

/// The range that is running between two paths.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OpenTrace {
    /// The block whose branch led into it, unless it ran in from another view.
    source: Option<ViewBlock>,
    /// `None` until some of it has run.
    first: Option<BlockId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ClosedTrace {
    source: ViewBlock,
    first: BlockId,
    last: ViewBlock,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TracePathKey {
    incoming: OpenTrace,
    first: ViewBlock,
    atoms: u32,
}

struct RepeatedPath {
    path: BlockPath,
    repeats: u64,
    leaves: OpenTrace,
}

/// One worker's counter of branches with their ranges.
pub struct TraceCounter<'p> {
    program: &'p Program,
    paths: FxHashMap<TracePathKey, RepeatedPath>,
    traces: FxHashMap<ClosedTrace, u64>,
}

impl<'p> TraceCounter<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, paths: FxHashMap::default(), traces: FxHashMap::default() }
    }

    /// Counts the paths in `packets`, which follow the taken branch that ends `previous`. Returns
    /// the source of the range that they leave open.
    pub fn count(&mut self, previous: &BlockPath, packets: &[Packet]) -> Option<ViewBlock> {
        let mut open = OpenTrace { source: Some(ViewBlock::last_of(previous)), first: None };
        let mut last = ViewBlock::last_of(previous);
        for packet in packets {
            let Packet::Path(path) = packet else { continue };
            if let Some(first) = open.first.filter(|_| path.view != last.view) {
                if let Some(source) = open.source {
                    *self.traces.entry(ClosedTrace { source, first, last }).or_default() += 1;
                }
                open = OpenTrace { source: None, first: None };
            }
            let AtomString(atoms) = path.atoms;
            let key = TracePathKey { incoming: open, first: ViewBlock { view: path.view, block: path.first }, atoms };
            let repeated = self.paths.entry(key).or_insert_with(|| RepeatedPath {
                path: *path,
                repeats: 0,
                leaves: walk(self.program, open, path, |_| {}),
            });
            repeated.repeats += 1;
            open = repeated.leaves;
            last = ViewBlock::last_of(path);
        }
        if self.paths.len() > MOST_PATHS {
            self.take_paths_apart();
        }
        open.source
    }

    fn take_paths_apart(&mut self) {
        for (key, RepeatedPath { path, repeats, .. }) in self.paths.drain() {
            walk(self.program, key.incoming, &path, |trace| *self.traces.entry(trace).or_default() += repeats);
        }
    }

    pub fn add_to(mut self, counts: &mut EdgeCounts<'p>) {
        self.take_paths_apart();
        for (ClosedTrace { source, first, last }, count) in self.traces {
            let last = last.last_instruction(self.program);
            let origin = source.as_origin(self.program).relocated(|from| Some(counts.code_offset_of(from)));
            let first = counts.code_offset_of(InstructionRef::first_of(last.view, first));
            counts.entered.push((EnteredRange { first, last: first.at(last.offset), origin }, count));
        }
    }
}

/// Gives `closed` each range of a path that reaches its taken branch, and returns the one that is left open.
fn walk(program: &Program, mut open: OpenTrace, path: &BlockPath, mut closed: impl FnMut(ClosedTrace)) -> OpenTrace {
    for range in path.ranges(program) {
        let first = *open.first.get_or_insert(range.id);
        if range.ends_in_taken_branch() {
            let last = ViewBlock { view: path.view, block: range.id };
            if let Some(source) = open.source {
                closed(ClosedTrace { source, first, last });
            }
            open = OpenTrace { source: Some(last), first: None };
        }
    }
    open
}
