//! The table of the places where functions can call ftrace. An entry is one address, with one of three things there:
//!
//! ```text
//! nop, nop                       the compiler left room at the start of the function
//! nop, nop, [bti c,] nop, nop    the same, after room for a pointer (from Linux 6.3)
//! bl _mcount                     the compiler made a call (-pg)
//! ```
//!
//! At boot the first of the two NOPs becomes `mov x9, x30`, and a call becomes a NOP. While a function is traced, the
//! last of these instructions is a call to `ftrace_caller`.

use super::opcodes::{self, BTI_C, NOP, SAVE_LINK_REGISTER};
use super::reader::{KernelTable, Pointee, TableReader, is_understood};
use super::{PatchSite, PatchSwitch, PatchTables, TableProblem};
use crate::base::Address;

const ENTRY_SIZE: usize = 8;
/// More than the size of `ftrace_caller` and the code that it falls into.
const ENTRY_CODE_SIZE: u64 = 0x400;

/// What kernels without room for a pointer make `ftrace_caller` call.
const HANDLERS: [&str; 7] = [
    "function_trace_call",
    "function_stack_trace_call",
    "ftrace_graph_func",
    "ftrace_ops_assist_func",
    "ftrace_ops_list_func",
    "arch_ftrace_ops_list_func",
    "kprobe_ftrace_handler",
];

pub fn read(reader: &TableReader<'_>, tables: &mut PatchTables) {
    let table = |section| reader.table(section, "__start_mcount_loc", "__stop_mcount_loc");
    let Some(table) = table("__patchable_function_entries").or_else(|| table("__mcount_loc")) else { return };
    let Some(calls) = parse(reader, &table) else {
        return tables.problems.push(TableProblem::NotUnderstood("ftrace sites"));
    };
    let entry = reader.global("ftrace_caller");
    for CallPlace { address, saves_link_register } in calls {
        let Some(mut original) = reader.opcode(address) else { continue };
        if !reader.is_in_kcore(address) {
            original = NOP;
            let before = Address(address.0.wrapping_sub(4));
            tables.constants.push(if saves_link_register { (before, SAVE_LINK_REGISTER) } else { (address, NOP) });
        }
        // kcore may show a call to other code, such as a BPF trampoline.
        let on =
            if opcodes::is_call(original) { Some(original) } else { entry.and_then(|to| opcodes::call(address, to)) };
        let switch = PatchSwitch::FtraceSite(address);
        tables.sites.extend(on.map(|on| PatchSite { address, switch, original, on, off: Some(NOP) }));
    }
    if let Some(entry) = entry.filter(|_| !reader.is_module()) {
        let stub = reader.global("ftrace_stub").filter(|stub| stub.offset_from(entry) < ENTRY_CODE_SIZE);
        tables.ftrace_entry = Some(entry..stub.unwrap_or(entry.plus(ENTRY_CODE_SIZE)));
        add_handlers(reader, tables);
    }
}

/// Where a function's call to ftrace goes.
struct CallPlace {
    address: Address,
    /// Whether the instruction before it keeps the return address.
    saves_link_register: bool,
}

/// `None` if the table is not understood.
fn parse(reader: &TableReader<'_>, table: &KernelTable) -> Option<Vec<CallPlace>> {
    let entries = table.entries(ENTRY_SIZE)?;
    let starts: Vec<_> = entries.filter_map(|at| reader.absolute(table, at).and_then(Pointee::address)).collect();
    let is = |address: Address, opcode| reader.opcode_in_file(address) == Some(opcode);
    let after_two_nops = |first: Address| (is(first, NOP) && is(first.plus(4), NOP)).then_some(first.plus(8));
    let after_bti = |address: Address| if is(address, BTI_C) { address.plus(4) } else { address };
    let after_pointer = |start| after_two_nops(after_bti(after_two_nops(start)?));
    // A function may happen to start with more NOPs, so it takes the whole table to tell the first two layouts apart.
    let without_pointer = starts.iter().filter(|&&start| after_pointer(start).is_none()).count();
    let has_pointers = is_understood(without_pointer, starts.len());
    let call = |&start: &Address| {
        if reader.opcode_in_file(start).is_some_and(opcodes::is_call) {
            return Some(CallPlace { address: start, saves_link_register: false });
        }
        let end = if has_pointers { after_pointer(start) } else { after_two_nops(start) }?;
        Some(CallPlace { address: Address(end.0.wrapping_sub(4)), saves_link_register: true })
    };
    let calls: Vec<_> = starts.iter().filter_map(call).collect();
    is_understood(starts.len() - calls.len(), starts.len()).then_some(calls)
}

/// Adds the direct branches by which older kernels go from `ftrace_caller` to a tracer.
fn add_handlers(reader: &TableReader<'_>, tables: &mut PatchTables) {
    let mut add = |address, handler, on: Option<u32>| {
        let switch = PatchSwitch::FtraceHandler(handler);
        if let (Some(original), Some(on)) = (reader.opcode(address), on)
            && on != original
        {
            tables.sites.push(PatchSite { address, switch, original, on, off: None });
        }
    };
    if let Some(call) = reader.global("ftrace_call") {
        for handler in reader.symbols_named(&HANDLERS) {
            add(call, handler, opcodes::call(call, handler));
        }
    }
    if let (Some(jump), Some(handler)) = (reader.global("ftrace_graph_call"), reader.global("ftrace_graph_caller")) {
        add(jump, handler, opcodes::jump(jump, handler));
    }
}
