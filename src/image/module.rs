//! Rebuilds a kernel module's code as the kernel loaded it.
//!
//! A `.ko` file is not linked: its branches to other sections and to the kernel hold no target
//! yet. Those whose target can be worked out are filled in. The rest become holes in the code, so
//! that the decoder reports a loss rather than following them to the wrong place.

use object::elf;
use rustc_hash::FxHashMap;

use super::Code;
use super::elf::{Elf, ElfSection, RawSymbols, Relocation};
use super::kernel::Kernel;
use crate::base::{Address, Mapping, SharedBytes, until_nul};

/// A section of code at its run-time address.
struct Loaded {
    index: usize,
    start: Address,
    file_offset: u64,
    size: u64,
}

/// A kernel module's code, laid out at the addresses where it ran.
pub struct Module {
    sections: Vec<Loaded>,
    /// The code between the holes, by address.
    spans: Vec<Code>,
}

/// The kernel sizes these while it loads the module, so the file does not say where they end.
fn is_resized(section: &ElfSection) -> bool {
    matches!(section.name(), b".plt" | b".text.ftrace_trampoline")
}

/// Where kallsyms says that each section is, by any function whose name occurs once in the module.
fn listed_starts(file: &Elf, table: &RawSymbols, mapping: &Mapping, kernel: &Kernel) -> FxHashMap<usize, Address> {
    let mut listed = FxHashMap::default();
    for line in kernel.lines().filter(|line| line.module.is_some() && mapping.contains(Address(line.address))) {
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

/// The kernel puts the sections of code one after another, apart from those that it frees after use.
fn lay_out(file: &Elf, mapping: &Mapping, known: &FxHashMap<usize, Address>) -> Vec<Loaded> {
    let mut next = Some(mapping.start);
    let mut loaded: Vec<Loaded> = Vec::new();
    let mut room = file.bytes.len() as u64;
    for (index, section) in file.sections.iter().enumerate() {
        if is_resized(section) {
            next = None;
        } else if section.is_code() && !section.name().starts_with(b".init") {
            let aligned = next.and_then(|next| next.0.checked_next_multiple_of(section.alignment.max(1)));
            let Some(start) = known.get(&index).copied().or(aligned.map(Address)) else { continue };
            // Sections that claim more than the file holds are damaged.
            let Some(left) = room.checked_sub(section.size) else { break };
            room = left;
            loaded.push(Loaded { index, start, file_offset: section.offset, size: section.size });
            next = Some(start.plus(section.size));
        }
    }
    loaded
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

/// The branch `word` with its target `distance` bytes away. `None` if that is out of its reach, in
/// which case the kernel made a veneer that is in no file.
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

impl Module {
    /// `None` if there is no telling where any of its code was.
    pub fn load(file: &Elf, mapping: &Mapping, text_offset: Option<u64>, kernel: &Kernel) -> Option<Self> {
        let table = file.static_symbols();
        let mut known = listed_starts(file, &table, mapping, kernel);
        let text = file.sections.iter().position(|section| section.name() == b".text");
        known.extend(text.zip(text_offset).map(|(text, offset)| (text, mapping.start.plus(offset))));
        let sections = lay_out(file, mapping, &known);
        let starts: FxHashMap<_, _> = sections.iter().map(|section| (section.index, section.start)).collect();
        let target = |relocation: &Relocation| {
            let symbol = table.symbols.get(relocation.symbol)?;
            match symbol.section {
                Some(section) => Some(starts.get(&section)?.plus(symbol.value)),
                None => kernel.export(until_nul(&table.name(symbol)?)).map(Address),
            }
        };
        let mut spans: Vec<_> = sections.iter().flat_map(|section| link(file, section, target)).collect();
        spans.sort_by_key(|span| span.start);
        (!sections.is_empty()).then_some(Self { sections, spans })
    }

    pub fn code_at(&self, address: Address) -> Option<Code> {
        let after = self.spans.partition_point(|span| span.start <= address);
        self.spans[..after].last()?.clone().holding(address)
    }

    pub fn file_offset(&self, address: Address) -> Option<u64> {
        let section = self.sections.iter().find(|section| address.offset_from(section.start) < section.size)?;
        section.file_offset.checked_add(address.offset_from(section.start))
    }
}

/// The code of one section, less the branches that cannot be given their targets.
fn link(file: &Elf, section: &Loaded, target: impl Fn(&Relocation) -> Option<Address>) -> Vec<Code> {
    let mut code = file.data(&file.sections[section.index]).map(|data| data.to_vec()).unwrap_or_default();
    let mut holes = vec![code.len()];
    for relocation in file.relocations_of(section.index).iter().filter(|entry| is_branch(file.machine, entry.kind)) {
        let Some(at) = usize::try_from(relocation.offset).ok().filter(|&at| at < code.len()) else { continue };
        let patched = code[at..].first_chunk_mut::<4>().and_then(|word| {
            let distance = target(relocation)?.offset_from(section.start.plus(relocation.offset));
            *word = aim(u32::from_le_bytes(*word), relocation, distance.cast_signed())?.to_le_bytes();
            Some(())
        });
        if patched.is_none() {
            holes.push(at);
        }
    }
    holes.sort_unstable();
    let code = SharedBytes::new(code);
    let starts = std::iter::once(0).chain(holes.iter().map(|hole| hole + 4));
    let span = |(from, &to)| Some(Code { start: section.start.plus(from as u64), bytes: code.part(from..to)? });
    starts.zip(&holes).filter(|&(from, &to)| from < to).filter_map(span).collect()
}
