//! Each field's members in a line of JSON. What is unknown is left out.

use serde_json::{Value, json};

use super::call_chain::{self, ChainEntry};
use super::view::{ColumnState, SampleView, Subject};
use super::{Field, Fields, Machine, details, disasm, indent};
use crate::base::{Escaped, ExceptionLevel};
use crate::code::{InstructionRef, Location};
use crate::frontend::{Ipc, TraceEdge};
use crate::input::Change;
use crate::output::{OutBuf, json};
use crate::perf_data::{FieldValue, Notation, Number, SampledRegisters, TimedRecord};

pub fn comm(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::value(out, "comm", view.thread_name());
}

pub fn pid(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::number(out, "pid", view.context.thread.pid.0);
}

pub fn tid(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::number(out, "tid", view.context.thread.tid.0);
}

pub fn cpu(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "cpu", view.cpu.map(|cpu| cpu.0));
}

/// It is the word of a sample's header, which for trace holds only the mode.
pub fn misc(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    const KERNEL: u16 = 1;
    const USER: u16 = 2;
    let misc = match view.subject {
        Subject::Ordinary(sample) => sample.record.misc,
        Subject::Loss(_) | Subject::Record(_) => return,
        _ if view.context.level == ExceptionLevel::El0 => USER,
        _ => KERNEL,
    };
    json::number(out, "misc", misc);
}

pub fn time(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(time) = view.time {
        json::number(out, "time", time);
    }
}

pub fn period(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::number(out, "period", view.period);
}

/// With the event comes whatever an ordinary sample holds that `-F` has no name for.
pub fn event(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Some(sample) = view.ordinary() else { return json::word(out, "event", view.event) };
    let record = sample.record;
    let size = |bytes: &[u8]| (!bytes.is_empty()).then_some(bytes.len());
    json::value(out, "event", view.event);
    json::optional(out, "id", record.id);
    json::optional(out, "stream_id", record.stream_id);
    json::optional(out, "time_enabled", record.counters.time_enabled);
    json::optional(out, "time_running", record.counters.time_running);
    json::optional(out, "transaction", record.transaction);
    json::optional(out, "user_stack_size", size(record.user_stack));
    json::optional(out, "aux_size", size(record.aux));
}

pub fn flags(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Some(flags) = view.flags() else { return };
    json::word(out, "flags", flags.kind.name());
    match flags.edge {
        TraceEdge::None => {}
        TraceEdge::Start => json::word(out, "edge", "start"),
        TraceEdge::End => json::word(out, "edge", "end"),
    }
}

/// The members `ip`, `sym`, `symoff`, `dso` and `dsoff`.
fn place(out: &mut OutBuf, fields: Fields, entry: ChainEntry<'_>, inlined: Option<&str>) {
    let Location { address, loaded_image } = entry.location;
    let symbol = entry.symbol();
    json::hex(out, "ip", address.0);
    json::optional(out, "sym", inlined.or(symbol.map(|(name, _)| name)).filter(|_| fields.has(Field::Sym)));
    json::optional(out, "symoff", symbol.map(|(_, offset)| offset).filter(|_| fields.has(Field::Symoff)));
    if let Some(loaded_image) = loaded_image.filter(|_| fields.has(Field::Dso)) {
        json::value(out, "dso", loaded_image.name());
        if fields.has(Field::Dsoff) {
            json::hex(out, "dsoff", loaded_image.dso_offset(address));
        }
    }
}

fn place_object(out: &mut OutBuf, fields: Fields, location: Location<'_>) {
    json::object(out, |out| place(out, fields, ChainEntry::at(location), None));
}

pub fn ip(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let is_recorded = view.ordinary().is_none_or(|sample| sample.record.ip.is_some());
    if let Some(location) = view.location().filter(|_| is_recorded) {
        place(out, view.style.fields, ChainEntry::at(location), None);
    }
}

pub fn srcline(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let line = view.location().and_then(Location::source_line);
    json::optional(out, "srcline", line.map(|line| view.style.sources.name(&line)));
}

pub fn srccode(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let line = view.location().and_then(Location::source_line);
    json::optional(out, "srccode", line.and_then(|line| view.style.sources.text(&line)).as_deref());
}

pub fn insnlen(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "insnlen", view.opcode().map(|opcode| opcode.len()));
}

pub fn insn(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let digits = |opcode: Vec<u8>| opcode.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    json::optional(out, "insn", view.opcode().map(digits));
}

pub fn disasm(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "disasm", disasm::of(view).as_deref().map(str::trim_end));
}

pub fn call_chain(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    json::array(out, "callchain", |out| {
        call_chain::write(out, view, state, json::element, |text, entry| chain_entry(text, view, entry));
    });
}

/// The elements of `callchain` that one address stands for.
fn chain_entry(out: &mut OutBuf, view: &SampleView<'_>, entry: ChainEntry<'_>) {
    let sources = &view.style.sources;
    let has_lines = view.has(Field::Srcline);
    for (index, frame) in sources.frames(entry.within(), has_lines).into_iter().enumerate() {
        if index > 0 {
            json::element(out);
        }
        json::object(out, |out| {
            place(out, view.style.fields, entry, frame.inlined.as_deref());
            json::optional(out, "srcline", frame.line.filter(|_| has_lines).map(|line| sources.name(&line)));
            json::optional(out, "inlined", frame.inlined.map(|_| true));
        });
    }
}

/// One end of a traced branch. `brstacksym` and `brstackoff` imply the fields that they show in text.
#[inline]
fn branch_end(out: &mut OutBuf, mut fields: Fields, state: &mut ColumnState, key: &str, site: &InstructionRef<'_>) {
    json::key(out, key);
    state.branch_ends.write(out, site, |text| {
        if fields.has(Field::Brstacksym) {
            fields = fields.with(Fields::of(&[Field::Sym, Field::Symoff]));
        }
        if fields.has(Field::Brstackoff) {
            fields = fields.with(Fields::of(&[Field::Dso, Field::Dsoff]));
        }
        place_object(text, fields, (*site).into());
    });
}

pub fn branch_stack(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    let fields = view.style.fields;
    json::array(out, "brstack", |out| {
        if let Subject::Instruction(sample) = view.subject {
            for branch in sample.history.newest_first() {
                json::element(out);
                json::object(out, |out| {
                    for (key, end) in [("from", &branch.from), ("to", &branch.to)] {
                        if let Some(end) = end {
                            branch_end(out, fields, state, key, end);
                        }
                    }
                });
            }
        } else if let Some(sample) = view.ordinary() {
            for branch in sample.record.branches.iter() {
                json::element(out);
                json::object(out, |out| {
                    for (key, address) in [("from", branch.from), ("to", branch.to)] {
                        json::key(out, key);
                        place_object(out, fields, sample.locate(address));
                    }
                    json::value(out, "flags", details::branch_flags(branch.flags).to_string());
                });
            }
        }
    });
}

pub fn addr(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    if let Subject::Branch(sample) = view.subject
        && let Some(to) = &sample.to
    {
        branch_end(out, view.style.fields, state, "to", to);
    } else if let Subject::Branch(sample) = view.subject
        && let Some(to) = sample.unread_to
    {
        json::key(out, "to");
        place_object(out, view.style.fields, to);
    } else if let Some(sample) = view.ordinary() {
        if let Some(target) = sample.target().filter(|target| target.address.0 != 0) {
            json::key(out, "to");
            place_object(out, view.style.fields, target);
        }
        json::optional(out, "addr", sample.data_address().map(|address| hex(address.0)));
    }
}

pub fn callindent(out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    let Subject::Branch(sample) = view.subject else { return };
    if let Some(site) = indent::named(sample) {
        let fields = view.style.fields.with(Fields::of(&[Field::Sym]));
        json::key(out, "function");
        state.functions.write(out, &site, |text| place_object(text, fields, site.into()));
    }
    json::number(out, "depth", indent::depth(sample, view.extras.depth));
}

pub fn ipc(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(ipc @ Ipc { instructions, cycles }) = view.extras.ipc {
        json::key(out, "ipc");
        write!(out, "{ipc}");
        json::number(out, "instructions", instructions);
        json::number(out, "cycles", cycles);
    }
}

/// The rest of the line of a loss or a record.
pub fn description(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Subject::Loss(loss) = view.subject {
        json::optional(out, "ip", loss.address.map(|address| hex(address.0)));
        json::optional(out, "dso", loss.mapping.map(|mapping| view.program.loaded_image(mapping).name()));
        json::value(out, "cause", loss.cause.name());
        json::value(out, "message", loss.cause.to_string());
    } else if let Subject::Record(record) = view.subject {
        json::value(out, "record", record.raw.kind.name());
        json::value(out, "details", record_details(record));
    }
}

fn hex(value: u64) -> String {
    format!("{value:#x}")
}

fn string(bytes: &[u8]) -> String {
    Escaped(bytes).to_string()
}

fn record_details(record: &TimedRecord<'_>) -> Option<Value> {
    let subject = record.change()?;
    let mut details = match subject.change {
        Change::Map(mapping) => json!({
            "start": hex(mapping.start.0),
            "size": mapping.len,
            "offset": mapping.file_offset,
            "path": string(&mapping.path),
            "build_id": mapping.build_id.map(|id| id.to_string()),
            "executable": mapping.executable,
        }),
        Change::Name { name, is_exec } => json!({ "comm": string(&name), "exec": is_exec }),
        Change::Fork { parent_pid, parent_tid, .. } | Change::Exit { parent_pid, parent_tid } => {
            json!({ "ppid": parent_pid.0, "ptid": parent_tid.0 })
        }
        Change::Switch { is_out, is_preempted, other } => json!({
            "out": is_out,
            "preempt": is_preempted,
            "other_pid": other.map(|(pid, _)| pid.0),
            "other_tid": other.map(|(_, tid)| tid.0),
        }),
        Change::TraceStart => json!({}),
    };
    details["pid"] = subject.pid.0.into();
    details["tid"] = subject.tid.0.into();
    Some(details)
}

fn tracepoint_value(value: FieldValue<'_>) -> Value {
    let number = |&Number { value, notation }: &Number| match notation {
        Notation::Signed => json!(value as i64),
        Notation::Unsigned => json!(value as u64),
        Notation::Hex => json!(hex(value as u64)),
    };
    match value {
        FieldValue::Text(text) => string(text).into(),
        FieldValue::Number(single) => number(&single),
        FieldValue::Array(items) => items.iter().map(number).collect(),
    }
}

pub fn tracepoint(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    if let Some(sample) = view.ordinary().filter(|sample| sample.event.format.is_some()) {
        let values =
            sample.tracepoint_values().map(|(name, value)| (string(name.as_bytes()), value.map(tracepoint_value)));
        json::value(out, "trace", Value::from_iter(values));
    }
}

pub fn data_source(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "data_src", view.ordinary().and_then(|sample| sample.record.data_source).map(hex));
}

/// `PART` is an index into [`weights`](super::OrdinarySample::weights).
pub fn weight<const PART: usize>(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let name = [Field::Weight, Field::InsLat, Field::RetireLat][PART].name();
    json::optional(out, name, view.ordinary().map(|sample| sample.weights()[PART]));
}

pub fn cgroup(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "cgroup", view.ordinary().and_then(|sample| sample.cgroup));
}

fn registers(machine: Machine, registers: Option<SampledRegisters<'_>>) -> Option<Value> {
    Some(machine.named(registers?).map(|(name, value)| (name, hex(value))).collect())
}

pub fn interrupt_registers(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Some(sample) = view.ordinary() else { return };
    json::optional(out, "iregs", registers(sample.event.machine, sample.record.interrupt_registers));
}

pub fn user_registers(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let Some(sample) = view.ordinary() else { return };
    json::optional(out, "uregs", registers(sample.event.machine, sample.record.user_registers));
}

pub fn bpf_output(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    let sample = view.ordinary().filter(|sample| sample.event.is_bpf_output);
    json::optional(out, "bpf-output", sample.map(|sample| sample.record.raw));
}

pub fn physical_address(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "phys_addr", view.ordinary().and_then(|sample| sample.record.physical_address).map(hex));
}

pub fn data_page_size(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "data_page_size", view.ordinary().and_then(|sample| sample.record.data_page_size));
}

pub fn code_page_size(out: &mut OutBuf, view: &SampleView<'_>, _: &mut ColumnState) {
    json::optional(out, "code_page_size", view.ordinary().and_then(|sample| sample.record.code_page_size));
}
