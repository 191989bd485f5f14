//! The fields of `-F`, and how a list of them is read.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Period,
    Event,
    Flags,
    Ip,
    Addr,
    Sym,
    Symoff,
    Dso,
    Dsoff,
    Insn,
    Insnlen,
    Brstack,
    Brstacksym,
    Brstackoff,
    Srcline,
    Srccode,
    Disasm,
    Callindent,
    Ipc,
    // From here on they are for ordinary samples.
    Trace,
    Misc,
    DataSrc,
    Weight,
    InsLat,
    RetireLat,
    Cgroup,
    Iregs,
    Uregs,
    PhysAddr,
    DataPageSize,
    CodePageSize,
    BpfOutput,
}

/// Each field's name, and what it shows.
pub const FIELDS: &[(Field, &str, &str)] = &[
    (Field::Comm, "comm", "the thread's name"),
    (Field::Pid, "pid", "the process ID"),
    (Field::Tid, "tid", "the thread ID"),
    (Field::Cpu, "cpu", "the CPU's number"),
    (Field::Time, "time", "kernel time, if the trace has timestamps"),
    (Field::Period, "period", "how many instructions or events the sample stands for"),
    (Field::Event, "event", "the event's name"),
    (Field::Flags, "flags", "the kind of branch"),
    (Field::Ip, "ip", "the instruction's address"),
    (Field::Addr, "addr", "a branch's target"),
    (Field::Sym, "sym", "the symbol at ip and addr"),
    (Field::Symoff, "symoff", "the offset in the symbol"),
    (Field::Dso, "dso", "the binary at ip and addr"),
    (Field::Dsoff, "dsoff", "the offset in the binary"),
    (Field::Insn, "insn", "the instruction's bytes"),
    (Field::Insnlen, "insnlen", "the instruction's length"),
    (Field::Brstack, "brstack", "the last taken branches, with --itrace=l"),
    (Field::Brstacksym, "brstacksym", "the same as symbols"),
    (Field::Brstackoff, "brstackoff", "the same as offsets in their binaries"),
    (Field::Srcline, "srcline", "the source file and line at ip"),
    (Field::Srccode, "srccode", "the text of that line, whenever a thread moves to another"),
    (Field::Disasm, "disasm", "the instruction, disassembled"),
    (Field::Callindent, "callindent", "the function that is called or left, indented by the depth of the stack"),
    (Field::Ipc, "ipc", "instructions per cycle, if the trace has cycle counts"),
    (Field::Trace, "trace", "a tracepoint's own fields"),
    (Field::Misc, "misc", "letters for the mode of an ordinary sample or record, such as K for the kernel"),
    (Field::DataSrc, "data_src", "how a sampled access to memory was served"),
    (Field::Weight, "weight", "a sample's cost, such as the latency of a load"),
    (Field::InsLat, "ins_lat", "the sampled instruction's latency"),
    (Field::RetireLat, "retire_lat", "the latency of its retirement"),
    (Field::Cgroup, "cgroup", "the thread's control group"),
    (Field::Iregs, "iregs", "the registers at the interrupt"),
    (Field::Uregs, "uregs", "the registers of user code"),
    (Field::PhysAddr, "phys_addr", "the physical address of addr"),
    (Field::DataPageSize, "data_page_size", "the size of the page at addr"),
    (Field::CodePageSize, "code_page_size", "the size of the page at ip"),
    (Field::BpfOutput, "bpf-output", "the bytes that a BPF program wrote"),
];

impl Field {
    pub fn name(self) -> &'static str {
        FIELDS.iter().find(|known| known.0 == self).map_or("", |known| known.1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u64);

impl Fields {
    /// Those that a sample of trace can have.
    pub const OF_TRACE: Self = Self(((1 << Field::Trace as u8) - 1) | 1 << Field::Misc as u8);
    pub const BRANCH_STACKS: Self = Self::of(&[Field::Brstack, Field::Brstacksym, Field::Brstackoff]);

    #[inline]
    pub const fn of(fields: &[Field]) -> Self {
        let (mut bits, mut index) = (0, 0);
        while index < fields.len() {
            bits |= 1 << fields[index] as u8;
            index += 1;
        }
        Self(bits)
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.has_any(Self::of(&[field]))
    }

    #[inline]
    pub fn has_any(self, fields: Self) -> bool {
        self.0 & fields.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Field> {
        FIELDS.iter().map(|known| known.0).filter(move |&field| self.has(field))
    }

    #[must_use]
    pub fn with(self, fields: Self) -> Self {
        Self(self.0 | fields.0)
    }

    #[must_use]
    pub fn without(self, fields: Self) -> Self {
        Self(self.0 & !fields.0)
    }
}

/// The kinds of event that a list of fields can be limited to. Samples of trace are `Hardware`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventClass {
    Hardware,
    Software,
    Tracepoint,
    Raw,
    /// Any other, which only a list without a prefix reaches.
    Other,
}

/// One `-F` argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldChange {
    /// `None` for all events.
    class: Option<EventClass>,
    edit: Edit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edit {
    Set(Fields),
    Adjust { add: Fields, remove: Fields },
}

impl FromStr for FieldChange {
    type Err = String;

    fn from_str(argument: &str) -> Result<Self, String> {
        let (class, list) = match argument.split_once(':') {
            None => (None, argument),
            Some(("hw", list)) => (Some(EventClass::Hardware), list),
            Some(("sw", list)) => (Some(EventClass::Software), list),
            Some(("trace", list)) => (Some(EventClass::Tracepoint), list),
            Some(("raw", list)) => (Some(EventClass::Raw), list),
            Some((kind, _)) => return Err(format!("the event type '{kind}' is not one of hw, sw, trace and raw")),
        };
        let (mut set, mut add, mut remove) = <(Fields, Fields, Fields)>::default();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (fields, name) = match item.split_at_checked(1) {
                Some(("+", name)) => (&mut add, name),
                Some(("-", name)) => (&mut remove, name),
                _ => (&mut set, item),
            };
            let known = FIELDS.iter().find(|known| known.1 == name);
            let (field, ..) =
                known.ok_or_else(|| format!("the field '{name}' is not supported; -F ? lists those that are"))?;
            *fields = fields.with(Fields::of(&[*field]));
        }
        let edit = match (set == Fields::default(), add.with(remove) == Fields::default()) {
            (true, true) if class.is_none() => return Err("no field is named".into()),
            (true, false) => Edit::Adjust { add, remove },
            (_, true) => Edit::Set(set),
            (false, false) => return Err("a list of fields cannot be mixed with +field or -field".into()),
        };
        Ok(Self { class, edit })
    }
}

/// What all `-F` arguments come to for one class of event.
#[derive(Clone, Copy, Debug, Default)]
pub struct FieldChoice {
    /// `None` for the event's defaults.
    base: Option<Fields>,
    added: Fields,
    removed: Fields,
}

impl FieldChoice {
    pub fn new(changes: &[FieldChange], class: EventClass) -> Self {
        let changes = changes.iter().filter(|change| change.class.is_none_or(|only| only == class));
        changes.fold(Self::default(), |choice, change| match change.edit {
            Edit::Set(fields) => Self { base: Some(fields), ..Self::default() },
            Edit::Adjust { add, remove } => Self {
                added: choice.added.with(add).without(remove),
                removed: choice.removed.without(add).with(remove),
                ..choice
            },
        })
    }

    /// Whether the events are left out altogether, as by `-F sw:`.
    pub fn hides_events(&self) -> bool {
        self.base.is_some() && self.named() == Fields::default()
    }

    /// Whether any field but `flags` was added or removed.
    pub fn is_adjusted(&self) -> bool {
        self.added.with(self.removed).without(Fields::of(&[Field::Flags])) != Fields::default()
    }

    /// The fields that were asked for by name.
    pub fn named(&self) -> Fields {
        self.applied_to(Fields::default())
    }

    pub fn applied_to(&self, defaults: Fields) -> Fields {
        let fields = self.base.unwrap_or(defaults).with(self.added).without(self.removed);
        if fields.has(Field::Dsoff) { fields.with(Fields::of(&[Field::Dso])) } else { fields }
    }
}
