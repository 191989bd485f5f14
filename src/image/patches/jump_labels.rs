//! The jump table: instructions that are a NOP or a jump, as their static key says.
//!
//! | Bytes | An entry's field |
//! |---|---|
//! | 4 | The distance to the instruction. |
//! | 4 | The distance to the jump's target. |
//! | 8 | The distance to the key, plus 1 if the instruction jumps while the key is off. Bit 1 marks init code. |

use super::opcodes::{self, NOP};
use super::reader::{KernelTable, Pointee, TableReader, is_understood};
use super::{PatchSite, PatchSwitch, PatchTables, TableProblem, alternatives};
use crate::base::Address;

const ENTRY_SIZE: usize = 16;
const FLAG_BITS: u64 = 3;

pub fn read(reader: &TableReader<'_>, tables: &mut PatchTables) {
    let Some(table) = reader.table("__jump_table", "__start___jump_table", "__stop___jump_table") else {
        if !reader.is_module() && reader.has_section(alternatives::SECTION) && reader.global("_etext").is_none() {
            tables.problems.push(TableProblem::NoSymbols);
        }
        return;
    };
    match parse(reader, &table) {
        Some(sites) => tables.sites.extend(sites),
        None => tables.problems.push(TableProblem::NotUnderstood("static keys")),
    }
}

/// `None` if the table is not understood.
fn parse(reader: &TableReader<'_>, table: &KernelTable) -> Option<Vec<PatchSite>> {
    let entries = table.entries(ENTRY_SIZE)?;
    let (count, mut senseless, mut sites) = (entries.len(), 0, Vec::new());
    for at in entries {
        let key = reader.relative(table, at + 8, i64::from_le_bytes(table.field(at + 8)));
        match (reader.near(table, at), reader.near(table, at + 4), key) {
            (Some(Pointee::At(address)), Some(Pointee::At(target)), Some(key)) => {
                let in_file = reader.opcode_in_file(address);
                let is_nop_or_jump = in_file.is_some_and(|opcode| opcode == NOP || opcodes::is_jump(opcode));
                senseless += usize::from(!is_nop_or_jump);
                sites.extend(site(reader, address, target, key));
            }
            // The place of a module's init code is unknown.
            (Some(_), Some(_), Some(_)) => {}
            _ => senseless += 1,
        }
    }
    is_understood(senseless, count).then_some(sites)
}

fn site(reader: &TableReader<'_>, address: Address, target: Address, key: Pointee) -> Option<PatchSite> {
    let jump = opcodes::jump(address, target)?;
    let original = reader.opcode(address).filter(|&opcode| opcode == NOP || opcode == jump)?;
    let (switch, flags) = match key {
        Pointee::At(Address(key)) => (PatchSwitch::Key(Address(key & !FLAG_BITS)), key),
        Pointee::Unplaced(key) => (PatchSwitch::ModuleKey { module: reader.start(), number: key & !FLAG_BITS }, key),
    };
    let (on, off) = if flags & 1 == 1 { (NOP, jump) } else { (jump, NOP) };
    Some(PatchSite { address, switch, original, on, off: Some(off) })
}
