//! The table of alternatives: instructions that are replaced at boot if the CPUs have some capability.
//!
//! | Bytes | An entry's field |
//! |---|---|
//! | 4 | The distance to the original instructions. |
//! | 4 | The distance to their replacement, or to a *callback* that writes it. |
//! | 2 | The capability. From Linux 6.1 bit 15 marks a callback; before, all callbacks share one made-up capability. |
//! | 1 | The size of the original. |
//! | 1 | The size of the replacement: the same, or 0 for a callback. |

use super::opcodes::{self, NOP};
use super::reader::{KernelTable, Pointee, TableReader, is_understood};
use super::{PatchSite, PatchSwitch, PatchTables, TableProblem};
use crate::base::Address;

pub const SECTION: &str = ".altinstructions";
const ENTRY_SIZE: usize = 12;
const CALLBACK_BIT: u16 = 1 << 15;
/// The callback that writes NOPs if the entry's capability is there.
const NOP_CALLBACK: &str = "alt_cb_patch_nops";

/// One entry of the table.
struct Alternative {
    start: Address,
    size: u64,
    capability: PatchSwitch,
    replacement: Replacement,
}

enum Replacement {
    /// The instructions at this address.
    Copy(Address),
    Nops,
    /// What the function at this address computes.
    Callback(Address),
}

/// Why an entry is not used.
enum Unusable {
    /// It is for code whose place is unknown, such as a module's init code.
    Unplaced,
    Senseless,
}

pub fn read(reader: &TableReader<'_>, tables: &mut PatchTables) {
    let Some(table) = reader.table(SECTION, "__alt_instructions", "__alt_instructions_end") else { return };
    let Some(alternatives) = parse(reader, &table) else {
        return tables.problems.push(TableProblem::NotUnderstood("alternatives"));
    };
    // Each entry of these sections is one instruction, or for a pointer four.
    let mut computed = if reader.is_from_kcore() {
        0
    } else {
        (reader.size_of_sections("runtime_shift_") / 4).saturating_add(reader.size_of_sections("runtime_ptr_")) as usize
    };
    for alternative in alternatives.iter().filter(|alternative| !reader.is_in_kcore(alternative.start)) {
        let sites = sites(reader, alternative).unwrap_or_default();
        if let Replacement::Callback(_) = alternative.replacement
            && !sites.iter().any(|site| opcodes::is_waypoint(site.original))
        {
            computed = computed.saturating_add(sites.len());
        } else {
            tables.sites.extend(sites);
        }
    }
    if computed > 0 {
        tables.problems.push(TableProblem::ComputedOperands(computed));
    }
    // Only a kernel with a dynamic shadow call stack keeps its unwind tables, to find the instructions by.
    if !reader.is_module() && reader.global("__eh_frame_start") < reader.global("__eh_frame_end") {
        let key_setter = tables.sites.iter().find(|site| opcodes::sets_authentication_key(site.on));
        tables.shadow_call_stack_unless = key_setter.map(|site| site.switch);
    }
}

/// `None` if the table is not understood.
fn parse(reader: &TableReader<'_>, table: &KernelTable) -> Option<Vec<Alternative>> {
    let nop_callback = reader.global(NOP_CALLBACK);
    let entry = |at| {
        let capability = PatchSwitch::Capability(u16::from_le_bytes(table.field(at + 8)) & !CALLBACK_BIT);
        let [size, new_size] = table.field(at + 10);
        let place = |offset| match reader.near(table, offset) {
            Some(Pointee::At(address)) if address.0.is_multiple_of(4) => Ok(address),
            Some(Pointee::Unplaced(_)) => Err(Unusable::Unplaced),
            _ => Err(Unusable::Senseless),
        };
        let start = place(at)?;
        if !size.is_multiple_of(4) || new_size != 0 && new_size != size || reader.opcode_in_file(start).is_none() {
            return Err(Unusable::Senseless);
        }
        let replacement = match new_size {
            0 if reader.points_to(table, at + 4, NOP_CALLBACK, nop_callback) => Replacement::Nops,
            0 => Replacement::Callback(place(at + 4)?),
            _ => Replacement::Copy(place(at + 4)?),
        };
        Ok(Alternative { start, size: size.into(), capability, replacement })
    };
    let entries: Vec<_> = table.entries(ENTRY_SIZE)?.map(entry).collect();
    let senseless = entries.iter().filter(|entry| matches!(entry, Err(Unusable::Senseless))).count();
    is_understood(senseless, entries.len()).then(|| entries.into_iter().flatten().collect())
}

/// A site for each instruction. `None` if one of them cannot be read.
fn sites(reader: &TableReader<'_>, alternative: &Alternative) -> Option<Vec<PatchSite>> {
    let site = |offset| {
        let address = alternative.start.plus(offset);
        let (switch, on) = match alternative.replacement {
            Replacement::Copy(source) => (alternative.capability, moved(reader, alternative, source, offset)?),
            Replacement::Nops => (alternative.capability, NOP),
            // Every callback that touches a branch or a barrier, as those against Spectre do, writes NOPs or nothing.
            Replacement::Callback(callback) => (PatchSwitch::Callback(callback), NOP),
        };
        Some(PatchSite { address, switch, original: reader.opcode(address)?, on, off: None })
    };
    (0..alternative.size).step_by(4).map(site).collect()
}

/// One instruction of a replacement, as it is in the place of the original.
fn moved(reader: &TableReader<'_>, alternative: &Alternative, source: Address, offset: u64) -> Option<u32> {
    let (old, new) = (source.plus(offset), alternative.start.plus(offset));
    let opcode = if reader.is_module() { reader.opcode(old) } else { reader.opcode_in_file(old) }?;
    match opcodes::target(opcode, old) {
        // A branch within the replacement, or to its end, moves with it.
        Some(target) if target.offset_from(source) <= alternative.size => Some(opcode),
        Some(target) => opcodes::aim(opcode, new, target),
        None => Some(opcodes::keep_page(opcode, old, new)),
    }
}
