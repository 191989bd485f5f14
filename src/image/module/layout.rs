//! Works out where the kernel put each of a module's sections of code.

use object::elf;
use rustc_hash::FxHashMap;

use super::loader::{LoaderRules, is_lasting_code, is_resized};
use crate::base::{Address, Mapping, until_nul};
use crate::image::RecordedHints;
use crate::image::elf::{Elf, RawSymbols};
use crate::image::kernel::Kernel;

/// A section of code at its run-time address.
pub struct PlacedSection {
    pub index: usize,
    pub start: Address,
    pub file_offset: u64,
    pub size: u64,
}

/// The place where the kernel wrote the veneers for branches that cannot reach their targets.
#[derive(Clone, Copy)]
pub struct VeneerArea {
    pub start: Address,
    /// Whether the kernel may have kept ADRP instructions away from the ends of pages.
    pub may_avoid_erratum: bool,
}

/// The run-time addresses of a module's code.
pub struct LoadedLayout {
    /// In the order of their numbers.
    pub sections: Vec<PlacedSection>,
    pub veneers: Option<VeneerArea>,
}

impl LoadedLayout {
    /// `None` if no section can be placed.
    pub fn of(
        file: &Elf,
        table: &RawSymbols,
        mapping: &Mapping,
        kernel: &Kernel,
        hints: &RecordedHints,
    ) -> Option<Self> {
        let mut known = listed_starts(file, table, mapping, kernel);
        let number_of = |name: &[u8]| file.sections.iter().position(|section| section.name() == name);
        let text_offset = hints.module_text_offsets.iter().find(|(path, _)| *path == mapping.path);
        known.extend(
            number_of(b".text").zip(text_offset).map(|(text, &(_, offset))| (text, mapping.start.plus(offset))),
        );

        // What the loader did depends on the kernel and the CPU. A place is certain if it follows from all the rules
        // that may have held and that agree with what is known.
        let mut candidates: Vec<_> = LoaderRules::possible(file, kernel, hints)
            .into_iter()
            .filter_map(|rules| Some((rules, rules.lay_out(file, table, mapping.start)?)))
            .collect();
        candidates
            .retain(|(_, starts)| known.iter().all(|(index, known)| starts.get(index).is_none_or(|at| at == known)));
        if let Some(((_, first), others)) = candidates.split_first() {
            let is_certain =
                |(index, start): &(&usize, &Address)| others.iter().all(|other| other.1.get(index) == Some(start));
            known.extend(first.iter().filter(is_certain));
        }

        let sections = fill_in(file, mapping, &known);
        let is_complete = sections.len() == file.sections.iter().filter(|section| is_lasting_code(section)).count();
        let may_avoid_erratum = candidates.iter().any(|(rules, _)| rules.avoids_erratum);
        let veneers = number_of(b".plt").and_then(|plt| known.get(&plt)).filter(|_| is_complete);
        let veneers = veneers.map(|&start| VeneerArea { start, may_avoid_erratum });
        sections.iter().any(|section| section.size > 0).then_some(Self { sections, veneers })
    }

    pub fn start_of(&self, index: usize) -> Option<Address> {
        let place = self.sections.binary_search_by_key(&index, |section| section.index).ok()?;
        Some(self.sections[place].start)
    }
}

/// Where kallsyms says that each section is, by any function whose name occurs once in the module.
fn listed_starts(file: &Elf, table: &RawSymbols, mapping: &Mapping, kernel: &Kernel) -> FxHashMap<usize, Address> {
    let mut listed = FxHashMap::default();
    for line in kernel.kallsyms.module_lines().filter(|line| mapping.contains(Address(line.address))) {
        listed.entry(line.name).and_modify(|address| *address = None).or_insert(Some(line.address));
    }
    let thumb_bit = u64::from(file.machine == elf::EM_ARM);
    let functions = table.symbols.iter().filter(|symbol| symbol.kind == elf::STT_FUNC);
    let start = |symbol| {
        let address = (*listed.get(until_nul(&table.name(symbol)?))?)?;
        Some((symbol.section?, Address((address & !thumb_bit).wrapping_sub(symbol.value & !thumb_bit))))
    };
    functions.filter_map(start).collect()
}

/// Places the sections that are `known`, and those that follow one of them, or start the module, with nothing of an
/// unknown size between.
fn fill_in(file: &Elf, mapping: &Mapping, known: &FxHashMap<usize, Address>) -> Vec<PlacedSection> {
    let mut next = Some(mapping.start);
    let mut placed = Vec::new();
    let mut room = file.bytes.len() as u64;
    for (index, section) in file.sections.iter().enumerate() {
        if is_resized(section) {
            next = None;
        } else if is_lasting_code(section) {
            let aligned = next.and_then(|next| next.0.checked_next_multiple_of(section.alignment.max(1)));
            let Some(start) = known.get(&index).copied().or(aligned.map(Address)) else { continue };
            // Sections that claim more than the file holds are damaged.
            let Some(left) = room.checked_sub(section.size) else { break };
            room = left;
            placed.push(PlacedSection { index, start, file_offset: section.offset, size: section.size });
            next = Some(start.plus(section.size));
        }
    }
    placed
}
