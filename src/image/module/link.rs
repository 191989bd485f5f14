//! Gives a module's branches their targets, and writes the veneers through which the far ones go.
//!
//! A branch whose target cannot be worked out becomes a hole in the code, so that the decoder reports a loss rather
//! than following it to the wrong place.

use object::elf;
use rustc_hash::FxHashMap;

use super::BRANCH_REACH;
use super::layout::{LoadedLayout, PlacedSection, VeneerArea};
use super::loader::{PAGE_SIZE, VENEER_SIZE, is_adrp, outward_branches};
use crate::base::{Address, SharedBytes};
use crate::image::Code;
use crate::image::elf::{Elf, RawSymbols, Relocation};
use crate::image::patches::with_pages;

/// What is known of the address of a symbol that a branch leads to.
#[derive(Clone, Copy)]
pub enum SymbolPlace {
    At(Address),
    /// It is unknown, but within the reach of a branch.
    Near,
    Unknown,
}

/// The code of all the sections that were placed, and of their veneers. `target` takes the number of a symbol.
pub fn link(file: &Elf, table: &RawSymbols, layout: &LoadedLayout, target: impl Fn(usize) -> SymbolPlace) -> Vec<Code> {
    let mut veneers = layout.veneers.map(Veneers::new);
    let mut spans = Vec::new();
    for section in &layout.sections {
        let relocations = file.relocations_of(section.index);
        let mut detours = FxHashMap::default();
        if let Some(veneers) = &mut veneers {
            for branch in outward_branches(&relocations, table, section.index) {
                let veneer = veneers.for_branch(section.start.plus(branch.offset), &branch, target(branch.symbol));
                detours.extend(veneer.map(|veneer| (branch.offset, veneer)));
            }
            // Such an instruction may have been moved into a veneer.
            let is_forbidden =
                |entry: &Relocation| is_adrp(entry) && is_at_end_of_page(section.start.plus(entry.offset));
            veneers.is_lost |= veneers.area.may_avoid_erratum && relocations.iter().any(is_forbidden);
        }
        spans.extend(link_section(file, section, &relocations, |word, branch| {
            let distance_to = |address: Address| address.offset_from(section.start.plus(branch.offset)).cast_signed();
            match (detours.get(&branch.offset), target(branch.symbol)) {
                (Some(&veneer), _) => aim(word, &Relocation { addend: Some(0), ..*branch }, distance_to(veneer)),
                (None, SymbolPlace::At(address)) => aim(word, branch, distance_to(address)),
                (None, _) => None,
            }
        }));
    }
    spans.extend(veneers.and_then(Veneers::into_code));
    spans
}

fn is_at_end_of_page(address: Address) -> bool {
    address.0 % PAGE_SIZE >= PAGE_SIZE - 8
}

/// The veneers so far. Each follows the one before, so its place depends on all earlier branches.
struct Veneers {
    area: VeneerArea,
    targets: Vec<Address>,
    /// Whether it is unknown how many there are by now.
    is_lost: bool,
}

impl Veneers {
    fn new(area: VeneerArea) -> Self {
        Self { area, targets: Vec::new(), is_lost: false }
    }

    fn slot(&self, number: usize) -> Address {
        self.area.start.plus(number as u64 * VENEER_SIZE)
    }

    /// The veneer of the branch at `site`. `None` if it needs none, or if there is no telling where that is.
    fn for_branch(&mut self, site: Address, branch: &Relocation, target: SymbolPlace) -> Option<Address> {
        self.is_lost |= matches!(target, SymbolPlace::Unknown);
        let SymbolPlace::At(symbol) = target else { return None };
        let target = symbol.plus(branch.addend?.cast_unsigned());
        if target.offset_from(site).wrapping_add(BRANCH_REACH) < 2 * BRANCH_REACH || self.is_lost {
            return None;
        }
        // A branch shares the latest veneer, but no earlier one.
        if self.targets.last() != Some(&target) {
            if self.area.may_avoid_erratum && is_at_end_of_page(self.slot(self.targets.len())) {
                self.is_lost = true;
                return None;
            }
            self.targets.push(target);
        }
        Some(self.slot(self.targets.len() - 1))
    }

    fn into_code(self) -> Option<Code> {
        const ADRP_X16: u32 = 0x9000_0010;
        const ADD_X16_X16: u32 = 0x9100_0210;
        const BR_X16: u32 = 0xd61f_0200;
        let veneer = |(number, target): (usize, &Address)| {
            let pages = (target.0 / PAGE_SIZE).wrapping_sub(self.slot(number).0 / PAGE_SIZE) as u32;
            [with_pages(ADRP_X16, pages), ADD_X16_X16 | ((target.0 % PAGE_SIZE) as u32) << 10, BR_X16]
        };
        let code: Vec<u8> = self.targets.iter().enumerate().flat_map(veneer).flat_map(u32::to_le_bytes).collect();
        (!code.is_empty()).then(|| Code { start: self.area.start, bytes: SharedBytes::new(code) })
    }
}

/// The field of an A64 branch that a relocation fills: its lowest bit and its width.
fn a64_branch_field(kind: elf::RelocationType) -> Option<(u32, u32)> {
    match kind {
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => Some((0, 26)),
        elf::R_AARCH64_CONDBR19 => Some((5, 19)),
        elf::R_AARCH64_TSTBR14 => Some((5, 14)),
        _ => None,
    }
}

fn is_branch(machine: elf::Machine, kind: elf::RelocationType) -> bool {
    /// PC24, THM_CALL, PLT32, CALL, JUMP24, THM_JUMP24, THM_JUMP19, THM_JUMP11 and THM_JUMP8.
    const ARM_BRANCHES: [u32; 9] = [1, 10, 27, 28, 29, 30, 51, 102, 103];
    if machine == elf::EM_ARM { ARM_BRANCHES.contains(&kind.0) } else { a64_branch_field(kind).is_some() }
}

/// The branch `word` with its target `distance` bytes away. `None` if that is out of its reach.
fn aim(word: u32, relocation: &Relocation, distance: i64) -> Option<u32> {
    let (shift, width, addend) = match (a64_branch_field(relocation.kind), relocation.addend) {
        (Some((shift, width)), Some(addend)) => (shift, width, addend),
        (None, None) if matches!(relocation.kind, elf::R_ARM_CALL | elf::R_ARM_JUMP24) => {
            (0, 24, i64::from((word << 8).cast_signed() >> 6))
        }
        _ => return None,
    };
    let distance = distance.checked_add(addend)?;
    let reach = 1_i64 << (width + 1);
    let mask = ((1_u32 << width) - 1) << shift;
    ((-reach..reach).contains(&distance) && distance % 4 == 0)
        .then(|| word & !mask | ((distance >> 2) as u32) << shift & mask)
}

/// The code of one section, less the branches that `aimed` cannot give their targets.
fn link_section(
    file: &Elf,
    section: &PlacedSection,
    relocations: &[Relocation],
    aimed: impl Fn(u32, &Relocation) -> Option<u32>,
) -> Vec<Code> {
    let mut code = file.data(&file.sections[section.index]).map(|data| data.to_vec()).unwrap_or_default();
    let mut holes = vec![code.len()];
    for branch in relocations.iter().filter(|entry| is_branch(file.machine, entry.kind)) {
        let Some(at) = usize::try_from(branch.offset).ok().filter(|&at| at < code.len()) else { continue };
        match code[at..].first_chunk().and_then(|&word| aimed(u32::from_le_bytes(word), branch)) {
            Some(word) => code[at..at + 4].copy_from_slice(&word.to_le_bytes()),
            None => holes.push(at),
        }
    }
    holes.sort_unstable();
    let code = SharedBytes::new(code);
    let starts = std::iter::once(0).chain(holes.iter().map(|hole| hole + 4));
    let span = |(from, &to)| Some(Code { start: section.start.plus(from as u64), bytes: code.part(from..to)? });
    starts.zip(&holes).filter(|&(from, &to)| from < to).filter_map(span).collect()
}
