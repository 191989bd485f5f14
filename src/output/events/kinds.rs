//! What is the same for all lines of one event: its name and its fields.

use std::sync::Arc;

use super::details::Machine;
use crate::input::Recording;
use crate::output::script::{EventClass, Field, FieldChange, FieldChoice, Fields, Sources};
use crate::perf_data::{PerfEvent, RecordKind, SampleType, TracepointFormat, TracepointFormats};

pub const TASK_RECORDS: [RecordKind; 3] = [RecordKind::COMM, RecordKind::FORK, RecordKind::EXIT];

/// The options of `script` that bear on the recording's own events.
#[derive(Clone, Debug, Default)]
pub struct EventOptions {
    pub fields: Vec<FieldChange>,
    pub sources: Arc<Sources>,
    pub nanoseconds: bool,
    pub hides_call_chains: bool,
    pub json: bool,
    pub shows_mappings: bool,
    pub shows_tasks: bool,
    pub shows_switches: bool,
    /// The length of the longest name of a synthesised event, which shares the column.
    pub name_width: usize,
}

impl EventOptions {
    /// Whether the recording may have lines to show.
    pub fn shows_anything_of(&self, recording: &Recording) -> bool {
        let shows_records = self.shows_mappings || self.shows_tasks || self.shows_switches;
        recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0 || shows_records)
    }

    pub(super) fn shows(&self, kind: RecordKind) -> bool {
        match kind {
            RecordKind::MMAP | RecordKind::MMAP2 => self.shows_mappings,
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => self.shows_switches,
            _ => self.shows_tasks && TASK_RECORDS.contains(&kind),
        }
    }
}

/// The fields that only some events record, and the bits of which they need one.
const OPTIONAL: [(Field, SampleType); 19] = [
    (Field::Pid, SampleType::TID),
    (Field::Tid, SampleType::TID),
    (Field::Cpu, SampleType::CPU),
    (Field::Time, SampleType::TIME),
    (Field::Ip, SampleType::IP),
    (Field::Srcline, SampleType::IP),
    (Field::Srccode, SampleType::IP),
    (Field::Addr, SampleType::ADDR),
    (Field::Trace, SampleType::RAW),
    (Field::DataSrc, SampleType::DATA_SRC),
    (Field::Weight, SampleType(SampleType::WEIGHT.0 | SampleType::WEIGHT_STRUCT.0)),
    (Field::InsLat, SampleType::WEIGHT_STRUCT),
    (Field::RetireLat, SampleType::WEIGHT_STRUCT),
    (Field::Cgroup, SampleType::CGROUP),
    (Field::Iregs, SampleType::REGS_INTR),
    (Field::Uregs, SampleType::REGS_USER),
    (Field::PhysAddr, SampleType::PHYS_ADDR),
    (Field::DataPageSize, SampleType::DATA_PAGE_SIZE),
    (Field::CodePageSize, SampleType::CODE_PAGE_SIZE),
];

/// These need the trace before a sample.
const OF_TRACE_ONLY: Fields = Fields::of(&[Field::Callindent, Field::Ipc]);
/// These need the instruction set, which an ordinary sample does not tell on a 32-bit Arm machine.
pub const OF_OPCODE: Fields = Fields::of(&[Field::Insn, Field::Insnlen, Field::Disasm]);

pub struct Kind {
    pub name: String,
    /// `None` if its samples are left out.
    pub fields: Option<Fields>,
    /// The fields that were asked for, but that the event did not record.
    pub unrecorded: Fields,
    pub format: Option<TracepointFormat>,
    pub shows_call_chain: bool,
    /// Whether `addr` is the target of a branch at `ip`.
    pub is_branch: bool,
    /// Whether `addr` is worth looking up among symbols.
    pub is_fault: bool,
    pub is_bpf_output: bool,
    pub has_split_weight: bool,
    /// Whether each thread has counters of its own under the event's IDs.
    pub is_inherited: bool,
}

impl Kind {
    pub fn new(event: &PerfEvent, formats: &TracepointFormats, machine: Machine, options: &EventOptions) -> Self {
        let class = match event.pmu_type {
            PerfEvent::HARDWARE => EventClass::Hardware,
            PerfEvent::SOFTWARE => EventClass::Software,
            PerfEvent::TRACEPOINT => EventClass::Tracepoint,
            PerfEvent::RAW => EventClass::Raw,
            _ => EventClass::Other,
        };
        let has_call_chain = event.sample_type.has(SampleType::CALLCHAIN) && !options.hides_call_chains;
        let absent = OPTIONAL.iter().filter(|(_, bits)| !event.sample_type.has(*bits));
        let absent = absent.fold(OF_TRACE_ONLY, |absent, &(field, _)| absent.with(Fields::of(&[field])));
        let has_opcodes = matches!(machine, Machine::Arm64) && event.sample_type.has(SampleType::IP);
        let absent = if has_opcodes { absent } else { absent.with(OF_OPCODE) };
        let choice = FieldChoice::new(&options.fields, class);
        let is_branch = event.is_every_branch();
        let shows_target = is_branch && (options.json || !choice.is_adjusted());
        let extras = [(Field::Pid, options.json), (Field::Addr, shows_target)].into_iter().filter(|extra| extra.1);
        let defaults = extras.fold(defaults(class, has_call_chain), |all, (field, _)| all.with(Fields::of(&[field])));
        let fields = choice.applied_to(defaults).without(absent);
        Self {
            name: event.shown_name(formats),
            fields: (!choice.hides_events()).then_some(fields),
            unrecorded: choice.named().without(fields),
            format: formats.get(event.config).filter(|_| class == EventClass::Tracepoint).cloned(),
            shows_call_chain: has_call_chain && fields.has(Field::Ip),
            is_branch,
            is_fault: event
                .software_name()
                .is_some_and(|name| matches!(name, "page-faults" | "minor-faults" | "major-faults")),
            is_bpf_output: event.software_name() == Some("bpf-output"),
            has_split_weight: event.sample_type.has(SampleType::WEIGHT_STRUCT),
            is_inherited: event.is_inherited(),
        }
    }
}

fn defaults(class: EventClass, has_call_chain: bool) -> Fields {
    use Field as F;
    let common = Fields::of(&[F::Comm, F::Tid, F::Cpu, F::Time, F::Event]);
    let location = Fields::of(&[F::Ip, F::Sym, F::Symoff, F::Dso]);
    let of_memory =
        [F::Addr, F::DataSrc, F::Weight, F::InsLat, F::RetireLat, F::PhysAddr, F::DataPageSize, F::CodePageSize];
    common.with(match class {
        EventClass::Tracepoint if has_call_chain => location.with(Fields::of(&[F::Trace])),
        EventClass::Tracepoint => Fields::of(&[F::Trace]),
        EventClass::Raw => location.with(Fields::of(&of_memory)).with(Fields::of(&[F::Period])),
        _ => location.with(Fields::of(&[F::Period, F::BpfOutput])),
    })
}
