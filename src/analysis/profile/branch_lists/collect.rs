//! Makes branch lists of decoded trace.
//!
//! A list goes on only while the binary's file leads to where the trace went. So code that was
//! patched or relocated in memory never sends a reader the wrong way.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::file_block::{FileBlock, marked};
use super::model::{BranchList, BranchLists, ListedBinary, ListedKind};
use crate::base::{Address, ExceptionLevel, KERNEL_NAME, MappingKind};
use crate::code::Program;
use crate::isa::{Kind, Target};
use crate::queue::{Context, MergeSlice, Packet, QueueId, Range, ThreadKey};

/// A list ends at the first taken branch after this many atoms, so that those of a long loop repeat.
const USUAL_ATOMS: u32 = 1024;

/// What a block of the running code is in its binary's file.
#[derive(Clone, Copy)]
struct ListedBlock {
    /// An index into the collector's binaries.
    binary: usize,
    start: Target,
    in_file: FileBlock,
}

/// A list that may still grow.
struct OpenList {
    binary: usize,
    list: BranchList,
    /// Where a reader would go on, as a list's address.
    next: u64,
}

/// A list is kept for each thread and level, so that it goes on after an interrupt.
type ListOwner = (ThreadKey, ExceptionLevel);

/// Gathers the branch lists of a recording.
pub struct BranchListCollector<'p> {
    program: &'p Program,
    binaries: BTreeMap<ListedBinary, usize>,
    /// For each binary.
    counts: Vec<FxHashMap<BranchList, u64>>,
    /// By the index of the code and then of the block. The inner `None` is a block that is in no file.
    blocks: Vec<Vec<Option<Option<ListedBlock>>>>,
    contexts: FxHashMap<QueueId, Context>,
    open: FxHashMap<ListOwner, OpenList>,
}

impl<'p> BranchListCollector<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self {
            program,
            binaries: BTreeMap::new(),
            counts: Vec::new(),
            blocks: Vec::new(),
            contexts: FxHashMap::default(),
            open: FxHashMap::default(),
        }
    }

    pub fn take_slice(&mut self, slice: &mut MergeSlice<'_>) {
        let (program, queue) = (self.program, slice.chunk.queue);
        let owner = |context: Context| (context.thread_key(), context.level);
        let mut context = self.contexts.get(&queue).copied().unwrap_or(Context::UNKNOWN);
        let mut open = self.open.remove(&owner(context));
        for packet in slice {
            match *packet {
                Packet::Path(path) => path.ranges(program).for_each(|range| self.take_range(&mut open, &range)),
                Packet::Partial(partial) => self.take_range(&mut open, &partial.range(program)),
                Packet::Loss(_) => self.close(open.take()),
                Packet::Context(next) => {
                    self.open.extend(open.take().map(|open| (owner(context), open)));
                    context = next;
                    open = self.open.remove(&owner(context));
                }
                _ => {}
            }
        }
        self.open.extend(open.map(|open| (owner(context), open)));
        self.contexts.insert(queue, context);
    }

    fn take_range(&mut self, open: &mut Option<OpenList>, range: &Range<'p>) {
        let Some(ListedBlock { binary, start, in_file }) = self.listed_block(range) else {
            return self.close(open.take());
        };
        self.close(open.take_if(|open| open.binary != binary || open.next != marked(start)));
        let list = open.get_or_insert_with(|| OpenList { binary, list: BranchList::at(marked(start)), next: 0 });
        let in_elf = |offset: u32| start.address.plus((offset - range.block.offset()).into());
        let (last, kind) = (range.last(), range.ending().kind);
        let next = if in_elf(last.offset).0 == in_file.last && kind == in_file.kind {
            list.list.push(range.executed);
            if in_file.is_taken(range.executed) {
                // simpleperf's reader does not follow a change of instruction set.
                in_file.target.filter(|target| target.isa == start.isa && list.list.atom_count() < USUAL_ATOMS)
            } else {
                Some(in_file.next)
            }
        } else {
            // An interrupt came first, or the trace has a waypoint that lists have not.
            let goes_on = in_elf(last.offset).0 < in_file.last && !(range.executed && kind != Kind::Marker);
            goes_on.then(|| Target { address: in_elf(range.site_after(last, 1).offset), ..start })
        };
        match next {
            Some(next) => list.next = marked(next),
            None => self.close(open.take()),
        }
    }

    fn listed_block(&mut self, range: &Range<'p>) -> Option<ListedBlock> {
        let (code, block) = (range.view.code_id.index(), range.id.index());
        if let Some(&Some(known)) = self.blocks.get(code).and_then(|blocks| blocks.get(block)) {
            return known;
        }
        let found = self.find_in_file(range);
        self.blocks.resize(self.blocks.len().max(code + 1), Vec::new());
        let blocks = &mut self.blocks[code];
        blocks.resize(blocks.len().max(block + 1), None);
        *blocks[block].insert(found)
    }

    fn find_in_file(&mut self, range: &Range<'p>) -> Option<ListedBlock> {
        let (loaded_image, isa) = (&range.view.loaded_image, range.view.isa);
        let image = loaded_image.image().ok().filter(|_| !isa.is_x86())?;
        let start = Target { address: Address(loaded_image.elf_address(range.first().address())?), isa };
        let in_file = FileBlock::at(image, start)?;
        let (path, kind) = match loaded_image.mapping().kind {
            MappingKind::Kernel => (KERNEL_NAME.into(), ListedKind::Kernel { start: None }),
            MappingKind::Module => (loaded_image.binary_name(), ListedKind::Module),
            _ => (loaded_image.binary_name(), ListedKind::User),
        };
        let binary =
            *self.binaries.entry(ListedBinary::new(path.into(), image.build_id(), kind)).or_insert_with(|| {
                self.counts.push(FxHashMap::default());
                self.counts.len() - 1
            });
        Some(ListedBlock { binary, start, in_file })
    }

    fn close(&mut self, open: Option<OpenList>) {
        if let Some(OpenList { binary, list, .. }) = open {
            *self.counts[binary].entry(list).or_default() += 1;
        }
    }

    pub fn finish(mut self) -> BranchLists {
        std::mem::take(&mut self.open).into_values().for_each(|open| self.close(Some(open)));
        let mut lists = BranchLists::default();
        for (binary, index) in self.binaries {
            lists.add(binary, std::mem::take(&mut self.counts[index]));
        }
        lists
    }
}
