//! Each field's column in the layout of `perf script`.

use super::call_chain::{self, ChainEntry};
use super::view::{ColumnState, SampleView, Subject};
use super::{Field, Fields, Machine, columns, details, disasm, memory_access};
use crate::analysis::source::Sources;
use crate::base::{Escaped, ExceptionLevel};
use crate::code::Location;
use crate::frontend::Ipc;
use crate::image::SourceLine;
use crate::output::OutBuf;
use crate::output::dump::describe_record;
use crate::perf_data::{RecordKind, SampledRegisters};

/// As in perf, the name is not padded where a call chain follows.
pub fn comm(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let name = view.thread_name();
    match view.subject {
        Subject::Instruction(_) if view.style.has_call_chain => out.push(name.trim_ascii_start()),
        Subject::Ordinary(_) | Subject::Record(_) if view.style.has_call_chain => out.push(&*name),
        _ => out.push_right(&*name, columns::NAME_WIDTH, b' '),
    }
    out.push(" ");
}

pub fn ids(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    columns::ids(out, view.style.fields, &view.context.thread, view.cpu.unwrap_or_default());
}

pub fn misc(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let letters = match view.subject {
        Subject::Ordinary(sample) => details::misc_letters(RecordKind::SAMPLE, sample.record.misc),
        Subject::Record(record) => details::misc_letters(record.raw.kind, record.raw.misc),
        _ if view.context.level == ExceptionLevel::El0 => "U".into(),
        _ => "K".into(),
    };
    out.push_left(letters, 6);
}

pub fn time(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    columns::time(out, view.time.unwrap_or(0), view.style.nanoseconds);
}

pub fn period_and_event(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    columns::period_and_event(out, view.style.fields, view.period, view.event, view.style.name_width);
}

pub fn flags(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    columns::flags(out, view.flags());
}

pub fn callindent(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    let Subject::Branch(sample) = view.subject else { return };
    // The binary comes first where no address follows to show it.
    if view.has(Field::Dso) && !view.has(Field::Ip) && !view.has(Field::Addr) {
        out.push("(");
        out.push_left(sample.from.map_or("[unknown]", |from| from.view.loaded_image.name()), view.style.dso_width);
        out.push(")\t");
    }
    state.indent.write(out, sample, view.extras.depth, view.has(Field::Flags));
}

/// Whether `ip` has a column, and is not the first entry of a call chain.
fn has_own_ip(view: &SampleView<'_>) -> bool {
    view.has(Field::Ip) && (!view.style.has_call_chain || matches!(view.subject, Subject::Branch(_)))
}

fn address(out: &mut OutBuf, fields: Fields, before: &str, location: Location<'_>) {
    out.push(before);
    out.push_hex_column(location.address.0);
    columns::description(out, fields, location);
}

pub fn ip(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if has_own_ip(view) {
        address(out, view.style.fields, " ", view.location().unwrap_or(Location::NOWHERE));
    }
}

pub fn target(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    let write = |out: &mut OutBuf, target| address(out, view.style.fields, " => ", target);
    if let Subject::Branch(sample) = view.subject {
        match &sample.to {
            Some(to) => state.branch_ends.write(out, to, |text| write(text, (*to).into())),
            None => write(out, sample.unread_to.unwrap_or(Location::NOWHERE)),
        }
    } else if let Some(target) = view.ordinary().and_then(|sample| sample.target()) {
        write(out, target);
    }
}

pub fn srcline(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(location) = view.location().filter(|_| has_own_ip(view)) {
        source_line(out, &view.style.sources, location, location.source_line().as_ref());
    }
}

fn source_line(out: &mut OutBuf, sources: &Sources, location: Location<'_>, line: Option<&SourceLine>) {
    if let Some(place) = sources.line_or_address(location, line) {
        write!(out, "\n  {place}");
    }
}

pub fn srccode(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    state.source_listing.write(out, view);
}

pub fn call_chain(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    out.push("\n");
    call_chain::write(out, view, state, |_| {}, |text, entry| chain_entry(text, view, entry));
}

fn chain_entry(out: &mut OutBuf, view: &SampleView<'_>, entry: ChainEntry<'_>) {
    let sources = &view.style.sources;
    let symbol = entry.symbol();
    for frame in sources.frames(entry.within(), view.has(Field::Srcline)) {
        out.push("\t");
        out.push_hex_column(entry.location.address.0);
        if view.has(Field::Sym) {
            write!(out, " {}", frame.inlined.as_deref().or(symbol.map(|(name, _)| name)).unwrap_or("[unknown]"));
            if let Some((_, offset)) = symbol.filter(|_| view.has(Field::Symoff)) {
                write!(out, "+{offset:#x}");
            }
        }
        if frame.inlined.is_none() {
            columns::description(out, view.style.fields.without(Fields::of(&[Field::Sym])), entry.location);
        }
        if view.has(Field::Srcline) {
            source_line(out, sources, entry.location, frame.line.as_ref());
        }
        out.push(if frame.inlined.is_some() { " (inlined)\n" } else { "\n" });
    }
}

pub fn branch_stack(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let fields = view.style.fields;
    if let Subject::Instruction(sample) = view.subject {
        columns::branch_history(out, fields, sample.history);
    } else if let Some(sample) = view.ordinary() {
        for branch in sample.record.branches.iter() {
            columns::stack_entry(out, fields, sample.locate(branch.from), sample.locate(branch.to));
            write!(out, "/{} ", details::branch_flags(branch.flags));
        }
    }
}

pub fn opcode(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    columns::opcode(out, view.style.fields, &view.opcode().unwrap_or_default());
}

pub fn disasm(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(assembly) = disasm::of(view) {
        columns::assembly(out, &assembly);
    }
}

fn ipc(out: &mut OutBuf, view: &SampleView<'_>) {
    if let Some(ipc @ Ipc { instructions, cycles }) = view.extras.ipc {
        write!(out, " \t IPC: {ipc} ({instructions}/{cycles}) ");
    }
}

/// perf puts `ipc` before a branch's source line, but at the end of an instruction's line.
pub fn branch_ipc(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if matches!(view.subject, Subject::Branch(_)) {
        ipc(out, view);
    }
}

pub fn instruction_ipc(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if matches!(view.subject, Subject::Instruction(_)) {
        ipc(out, view);
    }
}

/// The rest of a record's line. A loss has [a line of its own layout](columns::loss).
pub fn description(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Subject::Record(record) = view.subject {
        write!(out, "{}", describe_record(&record.raw));
    }
}

pub fn tracepoint(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Some(sample) = view.ordinary() else { return };
    let format = sample.event.format.as_ref().filter(|_| view.style.prints_as_kernel);
    if let Some(text) = format.and_then(|format| format.kernel_text(sample.record.raw)) {
        return write!(out, "{}", Escaped(&text));
    }
    for (index, (name, value)) in sample.tracepoint_values().enumerate() {
        write!(out, "{}{}=", if index == 0 { "" } else { " " }, Escaped(name.as_bytes()));
        match value {
            Some(value) => write!(out, "{value}"),
            None => out.push("?"),
        }
    }
}

pub fn data_address(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Some(sample) = view.ordinary() else { return };
    let Some(address) = sample.data_address() else { return };
    out.push_hex_column(address.0);
    if sample.event.is_fault {
        columns::description(out, view.style.fields, sample.locate(address));
    }
}

pub fn data_source(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    let Some(word) = view.ordinary().and_then(|sample| sample.record.data_source) else { return };
    let column = format!("{word:16x} {}", memory_access::describe(word));
    state.data_source_width = state.data_source_width.max(column.len());
    out.push_left(column, state.data_source_width);
}

/// `PART` is an index into [`weights`](super::OrdinarySample::weights).
pub fn weight<const PART: usize>(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(sample) = view.ordinary() {
        out.push_decimal(sample.weights()[PART], 16, b' ');
    }
}

pub fn cgroup(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    write!(out, " {}", view.ordinary().and_then(|sample| sample.cgroup).unwrap_or("unknown"));
}

fn registers(out: &mut OutBuf, machine: Machine, registers: Option<SampledRegisters<'_>>) {
    if let Some(registers) = registers {
        write!(out, " ABI:{} ", registers.abi);
        machine.named(registers).for_each(|(name, value)| write!(out, "{name:>5}:{value:#x} "));
    }
}

pub fn interrupt_registers(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(sample) = view.ordinary() {
        registers(out, sample.event.machine, sample.record.interrupt_registers);
    }
}

pub fn user_registers(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(sample) = view.ordinary() {
        registers(out, sample.event.machine, sample.record.user_registers);
    }
}

pub fn bpf_output(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(sample) = view.ordinary().filter(|sample| sample.event.is_bpf_output) {
        out.push(" BPF output:");
        sample.record.raw.iter().for_each(|byte| write!(out, " {byte:02x}"));
    }
}

pub fn physical_address(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    out.push_hex_column(view.ordinary().and_then(|sample| sample.record.physical_address).unwrap_or(0));
}

pub fn data_page_size(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    write!(out, " {}", details::page_size(view.ordinary().and_then(|sample| sample.record.data_page_size)));
}

pub fn code_page_size(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    write!(out, " {}", details::page_size(view.ordinary().and_then(|sample| sample.record.code_page_size)));
}
