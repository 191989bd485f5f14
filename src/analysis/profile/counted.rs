//! The counts of one binary by ELF address, with the file that gives them meaning.

use std::sync::Arc;

use super::counts::CountList;
use super::layout::BinaryLayout;
use super::model::Profile;
use crate::analysis::edges::BranchEnds;
use crate::image::{Image, InstructionReader};
use crate::isa::Kind;

/// Counts belong to another build if more than one in this many of their branches does not fit the code.
const MISFITS_ONE_IN: usize = 10;

/// The counts of one binary by ELF address, from which a compiler's profile is made.
pub struct CountedBinary {
    /// Its recorded path, escaped.
    pub name: String,
    /// The file that has its code.
    pub code: Arc<Image>,
    /// The file that leads to its debug information. It may be the same one.
    pub described_by: Arc<Image>,
    /// By the addresses of the first and the last instruction.
    pub ranges: CountList<(u64, u64)>,
    pub branches: CountList<BranchEnds>,
}

impl CountedBinary {
    pub fn new(name: String, image: &Arc<Image>) -> Self {
        let (ranges, branches) = Default::default();
        Self { name, code: Arc::clone(image), described_by: Arc::clone(image), ranges, branches }
    }

    /// Takes a profile's addresses back to those of the ELF file.
    pub fn of_profile(name: String, image: &Arc<Image>, profile: &Profile) -> Self {
        let layout = BinaryLayout::of(image);
        let restore = |address| layout.restore(profile.format, address);
        let mut binary = Self::new(name, image);
        for &((first, last), count) in profile.all_ranges().sums().iter() {
            if let Some(range) = restore(first).zip(restore(last)) {
                binary.ranges.add(range, count);
            }
        }
        for &((from, to), count) in profile.all_branches().sums().iter() {
            let is_inside = to != 0 || !profile.format.marks_exits();
            binary.branches.add((restore(from).filter(|_| from != 0), restore(to).filter(|_| is_inside)), count);
        }
        binary
    }

    pub fn add(&mut self, other: Self) {
        self.ranges.add_all(other.ranges);
        self.branches.add_all(other.branches);
    }

    /// Whether the code has branches where the counts do. That tells a wrong binary when no build ID can.
    pub fn fits_its_code(&self) -> bool {
        let code = InstructionReader::new(&self.code);
        let fits = |from, to: Option<u64>| {
            code.instruction_at(from).is_some_and(|instruction| match (instruction.target, to) {
                (Some(target), Some(to)) => target.address.0 == to || self.code.is_relocatable(),
                _ => !matches!(instruction.kind, Kind::Plain | Kind::Marker),
            })
        };
        let branches = self.branches.sums();
        let verdicts: Vec<_> = branches.iter().filter_map(|&((from, to), _)| Some(fits(from?, to))).collect();
        !self.ranges.is_empty() && verdicts.iter().filter(|&&fits| !fits).count() <= verdicts.len() / MISFITS_ONE_IN
    }
}
