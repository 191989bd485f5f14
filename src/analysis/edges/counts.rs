//! Counts by place in the code, and their sums by binary.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::origin::EnteredRange;
use crate::base::sort_and_sum;
use crate::code::{Block, BlockId, CodeView, InstructionRef};
use crate::image::LoadedImage;
use crate::isa::Kind;

/// An instruction, wherever its binary was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeOffset {
    code: u32,
    offset: u32,
}

impl CodeOffset {
    /// Another offset in the same code.
    pub fn at(self, offset: u32) -> Self {
        Self { offset, ..self }
    }
}

/// The block that a direct branch leads to in its own table.
///
/// Such a branch is taken as often as ranges end with it, so it has no counter of its own.
pub fn direct_successor(view: &CodeView, block: &Block) -> Option<BlockId> {
    let ending = block.ending();
    let is_direct = matches!(ending.kind, Kind::Jump | Kind::Call) && ending.target_isa == view.table.isa();
    is_direct.then(|| view.table.block_at(block.target_offset().cast_unsigned())).flatten()
}

/// Ranges and taken branches with their counts. Entries may repeat in the lists, and then add up.
#[derive(Default)]
pub struct EdgeCounts<'p> {
    /// Some view of each family.
    views: FxHashMap<u32, &'p CodeView>,
    /// The first instruction, the last one's offset, and the count.
    pub ranges: Vec<(CodeOffset, u32, u64)>,
    /// `None` is code that is not known.
    pub branches: Vec<(Option<CodeOffset>, Option<CodeOffset>, u64)>,
    /// Those of the ranges whose origin was asked for and is known.
    pub entered: Vec<(EnteredRange<CodeOffset>, u64)>,
}

impl<'p> EdgeCounts<'p> {
    pub fn code_offset(&mut self, view: &'p CodeView, offset: u32) -> CodeOffset {
        let code = view.code_id.index() as u32;
        self.views.entry(code).or_insert(view);
        CodeOffset { code, offset }
    }

    pub fn code_offset_of(&mut self, site: InstructionRef<'p>) -> CodeOffset {
        self.code_offset(site.view, site.offset)
    }

    /// The view that holds an instruction, and its offset there.
    pub fn locate(&self, instruction: CodeOffset) -> (&'p CodeView, u32) {
        (self.views[&instruction.code], instruction.offset)
    }

    /// Keeps the parts of ranges that `passing` gives, as their first and last offsets, and the branches with an end there.
    pub fn clip(&mut self, passing: impl Fn(&CodeView, u32, u32) -> Vec<(u32, u32)>) {
        let parts = |first: CodeOffset, last| passing(self.views[&first.code], first.offset, last);
        let clipped = self.ranges.iter().flat_map(|&(first, last, count)| {
            parts(first, last).into_iter().map(move |(start, end)| (first.at(start), end, count))
        });
        self.ranges = clipped.collect();
        self.entered.retain_mut(|(range, _)| match parts(range.first, range.last.offset).first() {
            Some(&(start, end)) if start == range.first.offset => {
                range.last.offset = end;
                true
            }
            _ => false,
        });
        let passes = |end: Option<CodeOffset>| end.is_some_and(|end| !parts(end, end.offset).is_empty());
        self.branches.retain(|&(from, to, _)| passes(from) || passes(to));
    }
}

/// How often each range and each taken branch of one binary ran, sorted by ELF address.
pub struct BinaryCounts<'p> {
    /// One of its mappings.
    pub loaded_image: &'p LoadedImage,
    /// By the addresses of the first and the last instruction.
    pub ranges: Vec<((u64, u64), u64)>,
    /// By source and target. `None` is outside the binary.
    pub branches: Vec<(BranchEnds, u64)>,
    /// Those of the ranges whose origin was asked for and is known.
    pub entered: Vec<(EnteredRange<u64>, u64)>,
}

/// The ELF addresses of a branch and of its target. `None` is outside the binary.
pub type BranchEnds = (Option<u64>, Option<u64>);

impl<'p> BinaryCounts<'p> {
    pub fn new(loaded_image: &'p LoadedImage) -> Self {
        Self { loaded_image, ranges: Vec::new(), branches: Vec::new(), entered: Vec::new() }
    }

    /// Leaves each range and each branch once, in order.
    pub fn sort_and_sum(&mut self) {
        sort_and_sum(&mut self.ranges);
        sort_and_sum(&mut self.branches);
        sort_and_sum(&mut self.entered);
    }

    /// Leaves only the branches that the binary's own code took.
    pub fn drop_branches_from_outside(&mut self) {
        self.branches.retain(|((from, _), _)| from.is_some());
    }
}

/// The sums by binary, sorted by name. Of a binary with several names, the first is kept.
pub fn by_binary(all: Vec<EdgeCounts<'_>>) -> Vec<BinaryCounts<'_>> {
    let mut views: Vec<&CodeView> = all.iter().flat_map(|counts| counts.views.values().copied()).collect();
    views.sort_by_key(|view| (view.loaded_image.name(), view.mapping));
    let (mut binaries, mut by_image) = (Vec::new(), FxHashMap::default());
    let mut by_code = vec![None; views.iter().map(|view| view.code_id.index() + 1).max().unwrap_or(0)];
    for view in views {
        let Ok(image) = view.loaded_image.image() else { continue };
        let binary = *by_image.entry(Arc::as_ptr(image)).or_insert_with(|| {
            binaries.push(BinaryCounts::new(&view.loaded_image));
            binaries.len() - 1
        });
        by_code[view.code_id.index()] = Some((binary, view));
    }
    let locate = |code_offset: CodeOffset| {
        let (binary, view) = by_code[code_offset.code as usize]?;
        Some((binary, view.loaded_image.elf_address(view.address(code_offset.offset))?))
    };

    for counts in &all {
        for &(first, last, count) in &counts.ranges {
            if let Some((binary, start)) = locate(first) {
                binaries[binary].ranges.push(((start, start.wrapping_add((last - first.offset).into())), count));
            }
        }
        for &(range, count) in &counts.entered {
            if let Some((binary, first)) = locate(range.first) {
                let last = first.wrapping_add((range.last.offset - range.first.offset).into());
                let in_same_binary = |from| locate(from).filter(|from| from.0 == binary).map(|from| from.1);
                let origin = range.origin.relocated(in_same_binary);
                binaries[binary].entered.push((EnteredRange { first, last, origin }, count));
            }
        }
        for &(from, to, count) in &counts.branches {
            match (from.and_then(locate), to.and_then(locate)) {
                (Some(from), Some(to)) if from.0 == to.0 => {
                    binaries[from.0].branches.push(((Some(from.1), Some(to.1)), count))
                }
                (from, to) => {
                    if let Some((binary, from)) = from {
                        binaries[binary].branches.push(((Some(from), None), count));
                    }
                    if let Some((binary, to)) = to {
                        binaries[binary].branches.push(((None, Some(to)), count));
                    }
                }
            }
        }
    }
    binaries.iter_mut().for_each(BinaryCounts::sort_and_sum);
    binaries
}
