//! Walks branch lists through a binary's code, and counts their ranges and taken branches.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::file_block::{FileBlock, marked, unmarked};
use super::model::{BranchList, ListedBinary, ListedKind};
use crate::analysis::edges::{BinaryCounts, BranchEnds, EnteredRange, Origin, OriginDetail, shared_continuations};
use crate::base::Address;
use crate::image::{Image, InstructionReader, LoadedImage, Missing};
use crate::isa::Target;

/// What came of one binary's lists.
pub struct WalkedLists<'i> {
    pub counts: BinaryCounts<'i>,
    /// How many atoms could not be followed, because the file has no code or no target for them.
    pub lost_atoms: u64,
}

/// `loaded_image` is that of [`ListedBinary::mapping`]. With `like_simpleperf`, a range ends at every waypoint.
pub fn count_lists<'i>(
    binary: &ListedBinary,
    lists: &FxHashMap<BranchList, u64>,
    loaded_image: &'i LoadedImage,
    detail: OriginDetail,
    like_simpleperf: bool,
) -> Result<WalkedLists<'i>, &'i Missing> {
    let image = loaded_image.image()?;
    let mut walker = ListWalker {
        image,
        code: InstructionReader::new(image),
        detail: if like_simpleperf { OriginDetail::Ignored } else { detail },
        like_simpleperf,
        blocks: FxHashMap::default(),
        continuations: FxHashMap::default(),
        sums: ListSums::default(),
    };
    for (list, &count) in lists {
        let start = match binary.kind {
            ListedKind::Kernel { start: Some(_) } => loaded_image.elf_address(Address(list.start)),
            _ => Some(list.start),
        };
        let followed = start.map_or(0, |start| walker.walk(unmarked(image, start), list, count));
        let lost = u64::from(list.atom_count() - followed).saturating_mul(count);
        walker.sums.lost_atoms = walker.sums.lost_atoms.saturating_add(lost);
    }
    Ok(walker.finish(loaded_image))
}

#[derive(Default)]
struct ListSums {
    ranges: FxHashMap<(u64, u64), u64>,
    branches: FxHashMap<BranchEnds, u64>,
    entered: FxHashMap<EnteredRange<u64>, u64>,
    /// How often a list starts at each address, and how often one ends with a direct branch to it.
    starts: FxHashMap<u64, u64>,
    ends: FxHashMap<u64, u64>,
    lost_atoms: u64,
}

fn add<K: Eq + Hash>(sums: &mut FxHashMap<K, u64>, key: K, count: u64) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(count);
}

impl ListSums {
    fn add_range(&mut self, first: u64, last: u64, origin: Option<Origin<u64>>, count: u64) {
        add(&mut self.ranges, (first, last), count);
        if let Some(origin) = origin {
            add(&mut self.entered, EnteredRange { first, last, origin }, count);
        }
    }
}

struct ListWalker<'i> {
    image: &'i Image,
    code: InstructionReader<'i>,
    detail: OriginDetail,
    like_simpleperf: bool,
    blocks: FxHashMap<u64, Option<FileBlock>>,
    /// By the address of the function.
    continuations: FxHashMap<u64, Vec<u64>>,
    sums: ListSums,
}

impl ListWalker<'_> {
    /// Returns how many of the list's atoms it could follow.
    fn walk(&mut self, start: Target, list: &BranchList, count: u64) -> u32 {
        let is_after_return = self.detail != OriginDetail::Ignored && self.is_shared_continuation(start);
        let mut origin = is_after_return.then_some(Origin::SharedReturn);
        // The first and the last instruction of the range that has not reached its taken branch.
        let mut open: Option<(u64, u64)> = None;
        let (mut next, mut followed) = (Some(start), 0);
        for executed in list.atoms() {
            let Some(at) = next.take() else { break };
            let Some(block) = *self.blocks.entry(marked(at)).or_insert_with(|| FileBlock::at(self.image, at)) else {
                break;
            };
            followed += 1;
            let first = open.take().map_or(at.address.0, |(first, _)| first);
            if block.is_taken(executed) {
                self.sums.add_range(first, block.last, origin, count);
                let to = block.target.map(|target| target.address.0);
                add(&mut self.sums.branches, (Some(block.last), to), count);
                let branch = Origin::Branch { from: Some(block.last), is_return: false };
                origin = (self.detail == OriginDetail::Branches).then_some(branch);
                next = block.target;
            } else {
                if self.like_simpleperf {
                    self.sums.add_range(first, block.last, None, count);
                } else {
                    open = Some((first, block.last));
                }
                next = Some(block.next);
            }
        }
        match (open, next) {
            (Some((first, last)), _) => self.sums.add_range(first, last, origin, count),
            (None, Some(target)) => add(&mut self.sums.ends, target.address.0, count),
            (None, None) => {}
        }
        if followed > 0 {
            add(&mut self.sums.starts, start.address.0, count);
        }
        followed
    }

    /// A list does not say what led to its start. After a call, that is taken to be a return.
    fn is_shared_continuation(&mut self, at: Target) -> bool {
        let Some(function) = self.code.function_at(at.address.0) else { return false };
        let start = function.addresses.start;
        let shared = self.continuations.entry(start).or_insert_with(|| {
            let code = self.image.code_from(start).unwrap_or_default();
            let len = (function.addresses.end - start).min(code.len() as u64);
            shared_continuations(&code[..len as usize], Address(start), function.isa)
        });
        shared.binary_search(&(at.address.0 - start)).is_ok()
    }

    fn finish(self, loaded_image: &LoadedImage) -> WalkedLists<'_> {
        let ListSums { ranges, branches, entered, starts, ends, lost_atoms } = self.sums;
        let mut counts = BinaryCounts::new(loaded_image);
        counts.ranges.extend(ranges);
        counts.branches.extend(branches);
        counts.entered.extend(entered);
        // A list that starts with a function follows an indirect call, unless it takes over from a direct one.
        for (start, count) in starts.into_iter().filter(|_| !self.like_simpleperf) {
            let calls = count.saturating_sub(ends.get(&start).copied().unwrap_or(0));
            if calls > 0 && self.code.function_at(start).is_some_and(|function| function.addresses.start == start) {
                counts.branches.push(((None, Some(start)), calls));
            }
        }
        counts.sort_and_sum();
        WalkedLists { counts, lost_atoms }
    }
}
