//! The events that were recorded, and which of them a record belongs to.

use rustc_hash::FxHashMap;

use crate::base::{Cpu, Pid, Tid};
use crate::perf_data::{FieldReader, RawRecord, RecordKind, words};

/// The size of the first version of `perf_event_attr`.
pub const LEAST_ATTR_SIZE: usize = 64;

/// The fields that an event's samples have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleType(pub u64);

macro_rules! sample_fields {
    ($($name:ident = $bit:literal),* $(,)?) => {
        impl SampleType {
            $(pub const $name: Self = Self(1 << $bit);)*

            /// The names of the fields that are present, without `PERF_SAMPLE_`.
            pub fn names(self) -> Vec<&'static str> {
                let all = [$((Self::$name, stringify!($name))),*];
                all.into_iter().filter(|&(field, _)| self.has(field)).map(|(_, name)| name).collect()
            }
        }
    };
}

sample_fields! {
    IP = 0, TID = 1, TIME = 2, ADDR = 3, READ = 4, CALLCHAIN = 5, ID = 6, CPU = 7, PERIOD = 8, STREAM_ID = 9,
    RAW = 10, BRANCH_STACK = 11, REGS_USER = 12, STACK_USER = 13, WEIGHT = 14, DATA_SRC = 15, IDENTIFIER = 16,
    TRANSACTION = 17, REGS_INTR = 18, PHYS_ADDR = 19, AUX = 20, CGROUP = 21, DATA_PAGE_SIZE = 22, CODE_PAGE_SIZE = 23,
    WEIGHT_STRUCT = 24,
}

impl SampleType {
    pub fn has(self, field: Self) -> bool {
        self.0 & field.0 != 0
    }

    /// The bytes that those of the one-word `fields` take which are present.
    fn size_of(self, fields: &[Self]) -> usize {
        8 * fields.iter().filter(|&&field| self.has(field)).count()
    }
}

/// One event: its `perf_event_attr`, its name and its IDs.
#[derive(Clone, Debug, Default)]
pub struct PerfEvent {
    /// The attribute as recorded.
    pub attr: Vec<u8>,
    /// `perf_event_attr.type`: 0 for hardware, 1 for software, 2 for a tracepoint, or a PMU's number.
    pub pmu_type: u32,
    pub config: u64,
    /// The period, or the frequency if [`PerfEvent::is_frequency`].
    pub period: u64,
    pub sample_type: SampleType,
    pub read_format: u64,
    /// The attribute's word of bit fields.
    pub flags: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    pub interrupt_registers: u64,
    /// The name that the recorder gave it, if the file has it.
    pub name: Option<Vec<u8>>,
    pub ids: Vec<u64>,
}

impl PerfEvent {
    pub fn new(attr: &[u8], ids: &[u8]) -> Self {
        let word = |offset| FieldReader::at(attr, offset).u64().unwrap_or(0);
        Self {
            attr: attr.to_vec(),
            pmu_type: word(0) as u32,
            config: word(8),
            period: word(16),
            sample_type: SampleType(word(24)),
            read_format: word(32),
            flags: word(40),
            branch_sample_type: word(72),
            user_registers: word(80),
            interrupt_registers: word(96),
            name: None,
            ids: words(ids).collect(),
        }
    }

    fn flag(&self, bit: u32) -> bool {
        self.flags >> bit & 1 == 1
    }

    /// The address that a breakpoint watches, and the bits for reading, writing and executing it.
    pub fn breakpoint(&self) -> (u64, u32) {
        (FieldReader::at(&self.attr, 56).u64().unwrap_or(0), FieldReader::at(&self.attr, 52).u32().unwrap_or(0))
    }

    /// Whether new threads get a copy of it.
    pub fn is_inherited(&self) -> bool {
        self.flag(1)
    }

    /// Whether it has a sample for each branch, with the target in `addr`, as `inject` writes them.
    pub fn is_every_branch(&self) -> bool {
        const BRANCH_INSTRUCTIONS: u64 = 4;
        (self.pmu_type, self.config, self.period) == (Self::HARDWARE, BRANCH_INSTRUCTIONS, 1) && !self.is_frequency()
    }

    pub fn is_frequency(&self) -> bool {
        self.flag(10)
    }

    /// Whether its records other than samples end with their thread, time and CPU.
    pub fn has_sample_id(&self) -> bool {
        self.flag(18)
    }

    /// The letters that perf puts after the colon in a name that it makes up, such as `uH`.
    pub fn modifiers(&self) -> String {
        let included = |choices: &[(u32, char)]| -> String {
            let any_excluded = choices.iter().any(|&(bit, _)| self.flag(bit));
            choices.iter().filter(|&&(bit, _)| any_excluded && !self.flag(bit)).map(|&(_, letter)| letter).collect()
        };
        let precision = "p".repeat((self.flags >> 15 & 3) as usize);
        included(&[(5, 'k'), (4, 'u'), (6, 'h')]) + &precision + &included(&[(19, 'H'), (20, 'G')])
    }

    fn sample_id_size(&self) -> usize {
        use SampleType as S;
        let fields = [S::TID, S::TIME, S::ID, S::STREAM_ID, S::CPU, S::IDENTIFIER];
        if self.has_sample_id() { self.sample_type.size_of(&fields) } else { 0 }
    }

    /// The ID in a record, which is at the same place for all events of a recording.
    fn id_in(&self, record: &RawRecord<'_>) -> Option<u64> {
        use SampleType as S;
        let fields = self.sample_type;
        let (before, after) = if fields.has(S::IDENTIFIER) {
            (0, 0)
        } else if fields.has(S::ID) {
            (fields.size_of(&[S::IP, S::TID, S::TIME, S::ADDR]), fields.size_of(&[S::STREAM_ID, S::CPU]))
        } else {
            return None;
        };
        let body = record.body().0;
        let at = if record.kind == RecordKind::SAMPLE { before } else { body.len().checked_sub(after + 8)? };
        FieldReader::at(body, at).u64()
    }
}

/// Who wrote a record, when and where, as far as the record says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    pub thread: Option<(Pid, Tid)>,
    pub time: Option<u64>,
    pub cpu: Option<Cpu>,
    /// How many bytes it takes at the end of the record.
    pub size: usize,
}

pub fn read_thread(fields: &mut FieldReader<'_>) -> Option<(Pid, Tid)> {
    Some((Pid(fields.i32()?), Tid(fields.i32()?)))
}

/// The CPU in a word of a sample or trailer, where -1 stands for none.
pub fn cpu_in(word: u64) -> Option<Cpu> {
    (word as u32 != u32::MAX).then_some(Cpu(word as u32))
}

/// A recording's events, in the order of the file.
#[derive(Clone, Debug, Default)]
pub struct PerfEvents {
    list: Vec<PerfEvent>,
    by_id: FxHashMap<u64, usize>,
    has_time: bool,
}

impl std::ops::Deref for PerfEvents {
    type Target = [PerfEvent];

    fn deref(&self) -> &[PerfEvent] {
        &self.list
    }
}

impl PerfEvents {
    pub fn add(&mut self, event: PerfEvent) {
        self.by_id.extend(event.ids.iter().map(|&id| (id, self.list.len())));
        self.has_time |= event.has_sample_id() && event.sample_type.has(SampleType::TIME);
        self.list.push(event);
    }

    pub fn add_id(&mut self, index: usize, id: u64) {
        if let Some(event) = self.list.get_mut(index)
            && self.by_id.insert(id, index).is_none()
        {
            event.ids.push(id);
        }
    }

    pub fn set_name(&mut self, index: usize, name: &[u8]) {
        if let Some(event) = self.list.get_mut(index) {
            event.name = Some(name.to_vec());
        }
    }

    /// Whether side-band records carry a time.
    pub fn has_time(&self) -> bool {
        self.has_time
    }

    /// The place in the list of the event with this ID.
    pub fn index_of_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The place in the list of a kernel record's event. Records that the recorder made up have
    /// the ID 0, and belong to the first.
    pub fn index_of(&self, record: &RawRecord<'_>) -> Option<usize> {
        match self.list.first()?.id_in(record) {
            Some(id) if id != 0 && self.list.len() > 1 && !self.by_id.is_empty() => self.index_of_id(id),
            _ => Some(0),
        }
    }

    /// The trailer of a record other than a sample. It is empty where there is none.
    pub fn sample_id(&self, record: &RawRecord<'_>) -> SampleId {
        self.read_sample_id(record).unwrap_or_default()
    }

    fn read_sample_id(&self, record: &RawRecord<'_>) -> Option<SampleId> {
        if !record.kind.is_from_kernel() || record.kind == RecordKind::SAMPLE {
            return None;
        }
        let event = self.list.get(self.index_of(record).unwrap_or(0))?;
        let (size, present) = (event.sample_id_size(), event.sample_type);
        let start = record.bytes.len().checked_sub(size).filter(|&start| start >= record.kind.least_size())?;
        let mut fields = FieldReader::at(record.bytes, start);
        let thread = if present.has(SampleType::TID) { read_thread(&mut fields) } else { None };
        let [time, _, _, cpu] = [SampleType::TIME, SampleType::ID, SampleType::STREAM_ID, SampleType::CPU]
            .map(|field| if present.has(field) { fields.u64() } else { None });
        Some(SampleId { thread, time, cpu: cpu.and_then(cpu_in), size })
    }
}
