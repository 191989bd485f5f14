//! What is particular to x86's procedure linkage table: stubs of indirect functions, and those in `.plt.got`.

use object::elf;
use rustc_hash::FxHashMap;

use super::table::{Name, SymbolEntry, alias_rank};
use crate::base::{SharedBytes, until_nul};
use crate::image::elf::{Elf, Relocation};

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const BND_PREFIX: u8 = 0xf2;
/// `jmp *DISTANCE(%rip)`, without its four bytes of distance.
const JUMP_THROUGH_SLOT: [u8; 2] = [0xff, 0x25];

/// The name of the indirect function whose resolver a relocation calls. `entries` are sorted.
pub fn indirect_function(file: &Elf, relocation: &Relocation, entries: &[SymbolEntry]) -> Option<SharedBytes> {
    let is_indirect = file.machine == elf::EM_X86_64 && relocation.kind == elf::R_X86_64_IRELATIVE;
    let address = relocation.addend.filter(|_| is_indirect)?.cast_unsigned();
    let start = file.segments.iter().find(|segment| segment.holds_address(address))?.offset_of(address);
    let aliases = entries[entries.partition_point(|entry| entry.start < start)..].iter();
    let named = aliases.take_while(|entry| entry.start == start).filter_map(|entry| match &entry.name {
        Name::Stored(name) => Some((entry, name)),
        _ => None,
    });
    let best = named.min_by_key(|(entry, name)| alias_rank(entry, &String::from_utf8_lossy(until_nul(name))));
    best.map(|(_, name)| name.clone())
}

/// The stubs of functions that are bound when the file is loaded. Only each one's jump says which function it is for.
pub fn eager_stubs(file: &Elf) -> Option<Vec<SymbolEntry>> {
    let section = file.section(".plt.got").filter(|_| file.machine == elf::EM_X86_64)?;
    let (code, table) = (file.data(section)?, file.section(".rela.dyn")?);
    let targets = file.symbols(file.sections.get(table.link)?);
    let symbols_by_slot: FxHashMap<_, _> =
        file.relocations(table).into_iter().map(|relocation| (relocation.offset, relocation.symbol)).collect();
    let size = if code.starts_with(&ENDBR64) { 16 } else { 8 };
    let stubs = code.chunks_exact(size).zip((0..).step_by(size)).map(|(stub, at): (_, u64)| {
        let start = section.offset.wrapping_add(at);
        let symbol = slot_of(stub, section.address.wrapping_add(at)).and_then(|slot| symbols_by_slot.get(&slot));
        let target = symbol.and_then(|&symbol| targets.name(targets.symbols.get(symbol)?));
        SymbolEntry::function(start, size as u64, Name::of_stub(target, start))
    });
    Some(stubs.collect())
}

/// The address of the slot in the global offset table that the stub at `address` jumps through.
fn slot_of(stub: &[u8], address: u64) -> Option<u64> {
    let jump = stub.strip_prefix(&ENDBR64).unwrap_or(stub);
    let jump = jump.strip_prefix(&[BND_PREFIX]).unwrap_or(jump);
    let (distance, rest) = jump.strip_prefix(&JUMP_THROUGH_SLOT)?.split_first_chunk()?;
    let after_jump = address.wrapping_add((stub.len() - rest.len()) as u64);
    Some(after_jump.wrapping_add_signed(i32::from_le_bytes(*distance).into()))
}
