//! Ordinary samples and side-band records as JSON, an object a line. Keys are the names of `-F`.

use serde_json::{Map, Value as Json, json};

use super::details::{self, Machine};
use super::seen::{Origin, SeenSample};
use crate::base::Escaped;
use crate::code::Location;
use crate::input::Change;
use crate::output::OutBuf;
use crate::output::script::{Field, Fields, disassemble_a64};
use crate::perf_data::{FieldValue, Notation, Number, SampleRecord, SampledRegisters, TimedRecord};

/// The chosen fields of one line, or of one location in it.
struct Object {
    fields: Fields,
    members: Map<String, Json>,
}

/// Addresses are text, since many readers of JSON round numbers to 53 bits.
fn hex(value: u64) -> String {
    format!("{value:#x}")
}

fn string(bytes: &[u8]) -> String {
    Escaped(bytes).to_string()
}

impl Object {
    fn of(kind: &str, origin: &Origin) -> Self {
        let mut object = Self { fields: origin.fields, members: Map::new() };
        object.members.insert("type".into(), kind.into());
        object.add(Field::Comm, || origin.name.as_str());
        object.add(Field::Pid, || origin.thread.pid.0);
        object.add(Field::Tid, || origin.thread.tid.0);
        object.add(Field::Cpu, || origin.cpu.map(|cpu| cpu.0));
        object.add(Field::Time, || origin.time);
        object
    }

    /// What is unknown is left out.
    fn add<T: Into<Json>>(&mut self, field: Field, value: impl FnOnce() -> T) {
        if let Some(value) = self.fields.has(field).then(|| value().into()).filter(|value| !value.is_null()) {
            self.members.insert(field.name().into(), value);
        }
    }

    fn add_location(&mut self, Location { address, loaded_image }: Location<'_>) {
        let symbol = || loaded_image?.symbol(address);
        self.members.insert(Field::Ip.name().into(), hex(address.0).into());
        self.add(Field::Sym, || symbol().map(|symbol| symbol.name));
        self.add(Field::Symoff, || symbol().map(|symbol| address.offset_from(symbol.start)));
        self.add(Field::Dso, || loaded_image.map(|loaded_image| loaded_image.name()));
        self.add(Field::Dsoff, || loaded_image.map(|loaded_image| hex(loaded_image.dso_offset(address))));
    }

    fn write(self, text: &mut OutBuf) {
        writeln!(text, "{}", Json::Object(self.members));
    }
}

fn location(fields: Fields, location: Location<'_>) -> Json {
    let mut object = Object { fields, members: Map::new() };
    object.add_location(location);
    object.members.into()
}

/// The elements of `callchain` that one address stands for.
fn frames(seen: &SeenSample<'_>, at: Location<'_>) -> impl Iterator<Item = Json> {
    let fields = seen.origin.fields;
    seen.sources.frames(at, fields.has(Field::Srcline)).into_iter().map(move |frame| {
        let mut object = Object { fields, members: Map::new() };
        object.add_location(at);
        object.add(Field::Srcline, || frame.line.map(|line| seen.sources.name(&line)));
        if let Some(name) = frame.inlined {
            object.add(Field::Sym, || name);
            object.members.insert("inlined".into(), true.into());
        }
        object.members.into()
    })
}

pub fn value(value: &FieldValue<'_>) -> Json {
    let number = |&Number { value, notation }: &Number| match notation {
        Notation::Signed => json!(value as i64),
        Notation::Unsigned => json!(value as u64),
        Notation::Hex => json!(hex(value as u64)),
    };
    match value {
        FieldValue::Text(text) => string(text).into(),
        FieldValue::Number(single) => number(single),
        FieldValue::Array(items) => items.iter().map(number).collect(),
    }
}

pub fn sample(text: &mut OutBuf, machine: Machine, seen: &SeenSample<'_>) {
    let (mut object, fields, sample) = (Object::of("sample", &seen.origin), seen.origin.fields, seen.sample);
    object.add(Field::Misc, || sample.misc);
    object.add(Field::Period, || sample.period);
    object.add(Field::Event, || seen.kind.name.as_str());
    if seen.kind.format.is_some() {
        object.add(Field::Trace, || Json::from_iter(seen.values().map(|(name, it)| (name, it.as_ref().map(value)))));
    }
    if fields.has(Field::Ip) {
        object.add_location(seen.location());
    }
    object.add(Field::Srcline, || seen.location().source_line().map(|line| seen.sources.name(&line)));
    object.add(Field::Srccode, || seen.source_code().map(|(_, code)| code.to_string()));
    if let Some(opcode) = seen.opcode() {
        object.add(Field::Insnlen, || opcode.len());
        object.add(Field::Insn, || format!("{:08x}", u32::from_be_bytes(opcode)));
        object.add(Field::Disasm, || disassemble_a64(&opcode, sample.ip.unwrap_or_default()).trim_end().to_owned());
    }
    if let Some(target) = seen.target().filter(|target| target.address.0 != 0) {
        object.members.insert("to".into(), location(fields, target));
    }
    if seen.kind.shows_call_chain {
        let frames = seen.call_chain().into_iter().flat_map(|at| frames(seen, at));
        object.members.insert("callchain".into(), frames.collect());
    }
    if fields.has_any(Fields::of(&[Field::Brstack, Field::Brstacksym, Field::Brstackoff])) {
        let branches = sample.branches.iter().map(|branch| {
            let [from, to] = [branch.from, branch.to].map(|address| location(fields, seen.locate(address)));
            json!({ "from": from, "to": to, "flags": details::branch_flags(branch.flags).to_string() })
        });
        object.members.insert(Field::Brstack.name().into(), branches.collect());
    }
    object.add(Field::Addr, || sample.address.filter(|_| !seen.kind.is_branch).map(|address| hex(address.0)));
    object.add(Field::DataSrc, || sample.data_source.map(hex));
    for (field, weight) in [Field::Weight, Field::InsLat, Field::RetireLat].into_iter().zip(seen.weights()) {
        object.add(field, || weight);
    }
    object.add(Field::Cgroup, || seen.cgroup);
    let named = |all: SampledRegisters<'_>| Json::from_iter(machine.named(all).map(|(name, value)| (name, hex(value))));
    object.add(Field::Iregs, || sample.interrupt_registers.map(named));
    object.add(Field::Uregs, || sample.user_registers.map(named));
    if seen.kind.is_bpf_output {
        object.add(Field::BpfOutput, || sample.raw);
    }
    object.add(Field::PhysAddr, || sample.physical_address.map(hex));
    object.add(Field::DataPageSize, || sample.data_page_size);
    object.add(Field::CodePageSize, || sample.code_page_size);
    if fields.has(Field::Event) {
        object.members.extend(unnamed_fields(sample).map(|(name, value)| (name.into(), value.into())));
    }
    object.write(text);
}

/// What a sample holds that `-F` has no name for.
fn unnamed_fields(sample: &SampleRecord<'_>) -> impl Iterator<Item = (&'static str, u64)> {
    let size = |bytes: &[u8]| (!bytes.is_empty()).then_some(bytes.len() as u64);
    let fields = [
        ("id", sample.id),
        ("stream_id", sample.stream_id),
        ("time_enabled", sample.counters.time_enabled),
        ("time_running", sample.counters.time_running),
        ("transaction", sample.transaction),
        ("user_stack_size", size(sample.user_stack)),
        ("aux_size", size(sample.aux)),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

pub fn record(text: &mut OutBuf, origin: &Origin, record: &TimedRecord<'_>) {
    let mut object = Object::of("record", origin);
    object.members.insert("record".into(), record.raw.kind.name().into());
    let details = record.change().map(|subject| {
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
        (details["pid"], details["tid"]) = (subject.pid.0.into(), subject.tid.0.into());
        details
    });
    object.members.insert("details".into(), details.into());
    object.write(text);
}
