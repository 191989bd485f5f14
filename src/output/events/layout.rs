//! What is the same for all lines of one event: its name, its fields and their columns.

use crate::input::Recording;
use crate::output::fields::{
    Availability, EventClass, EventTraits, Field, FieldChange, FieldChoice, Fields, LineKind, LineStyle, LineWriter,
    Machine,
};
use crate::perf_data::{PerfEvent, RecordKind, SampleType, TracepointFormats};

pub const TASK_RECORDS: [RecordKind; 3] = [RecordKind::COMM, RecordKind::FORK, RecordKind::EXIT];

/// The options of `script` that bear on the recording's own events.
#[derive(Clone, Debug, Default)]
pub struct EventOptions {
    pub fields: Vec<FieldChange>,
    /// The style of all lines. Its width of names is that of the trace's events, which share the column.
    pub style: LineStyle,
    pub hides_call_chains: bool,
    pub shows_mappings: bool,
    pub shows_tasks: bool,
    pub shows_switches: bool,
    pub shows_lost_records: bool,
}

impl EventOptions {
    /// Whether the recording may have lines to show.
    pub fn shows_anything_of(&self, recording: &Recording) -> bool {
        let shows_records = self.shows_mappings || self.shows_tasks || self.shows_switches || self.shows_lost_records;
        recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0 || shows_records)
    }

    pub(super) fn shows(&self, kind: RecordKind) -> bool {
        match kind {
            RecordKind::MMAP | RecordKind::MMAP2 => self.shows_mappings,
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => self.shows_switches,
            RecordKind::LOST => self.shows_lost_records,
            _ => self.shows_tasks && TASK_RECORDS.contains(&kind),
        }
    }
}

/// These need the instruction set, which an ordinary sample does not tell on a 32-bit Arm machine.
const OF_OPCODE: Fields = Fields::of(&[Field::Insn, Field::Insnlen, Field::Disasm]);

/// How the lines of one of the recording's own events are written.
pub struct EventLayout {
    pub traits: EventTraits,
    pub style: LineStyle,
    /// `None` if its samples are left out.
    pub samples: Option<LineWriter>,
    pub records: LineWriter,
    /// The fields that were asked for, but that the event did not record.
    pub unrecorded: Fields,
    /// Whether each thread has counters of its own under the event's IDs.
    pub is_inherited: bool,
}

fn is_recorded(field: Field, event: &PerfEvent, machine: Machine) -> bool {
    let is_available = match field.spec().availability {
        Availability::Always | Availability::OrdinaryOnly => true,
        Availability::TraceOnly => false,
        Availability::TraceOr(bits) | Availability::Recorded(bits) => event.sample_type.has(bits),
    };
    is_available && (matches!(machine, Machine::Arm64) || !OF_OPCODE.has(field))
}

impl EventLayout {
    pub fn new(event: &PerfEvent, formats: &TracepointFormats, machine: Machine, options: &EventOptions) -> Self {
        let class = match event.pmu_type {
            PerfEvent::HARDWARE => EventClass::Hardware,
            PerfEvent::SOFTWARE => EventClass::Software,
            PerfEvent::TRACEPOINT => EventClass::Tracepoint,
            PerfEvent::RAW => EventClass::Raw,
            _ => EventClass::Other,
        };
        let has_call_chain = event.sample_type.has(SampleType::CALLCHAIN) && !options.hides_call_chains;
        let choice = FieldChoice::new(&options.fields, class);
        let is_branch = event.is_every_branch();
        let shows_target = is_branch && (options.style.is_json || !choice.is_adjusted());
        let extras =
            [(Field::Pid, options.style.is_json), (Field::Addr, shows_target)].into_iter().filter(|extra| extra.1);
        let defaults = extras.fold(defaults(class, has_call_chain), |all, (field, _)| all.with(Fields::of(&[field])));
        let fields: Fields =
            choice.applied_to(defaults).iter().filter(|&field| is_recorded(field, event, machine)).collect();
        let style =
            LineStyle { fields, has_call_chain: has_call_chain && fields.has(Field::Ip), ..options.style.clone() };
        let traits = EventTraits {
            name: event.shown_name(formats),
            machine,
            format: formats.get(event.config).filter(|_| class == EventClass::Tracepoint).cloned(),
            is_branch,
            is_fault: event
                .software_name()
                .is_some_and(|name| matches!(name, "page-faults" | "minor-faults" | "major-faults")),
            is_bpf_output: event.software_name() == Some("bpf-output"),
            has_split_weight: event.sample_type.has(SampleType::WEIGHT_STRUCT),
        };
        Self {
            traits,
            samples: (!choice.hides_events()).then(|| LineWriter::new(LineKind::Ordinary, &style)),
            records: LineWriter::new(LineKind::Record, &style),
            style,
            unrecorded: choice.named().without(fields),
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
