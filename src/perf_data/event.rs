//! The events that were recorded: what each counts, and what its records hold.

use std::ops::{BitOr, BitOrAssign};

use rustc_hash::FxHashMap;

use super::abi::{attr_flag, attr_offset, hardware_event};
use super::field_reader::{FieldReader, words};

/// The letters that say where an event counts, each with the flag that keeps it from counting there.
const LEVEL_MODIFIERS: &[(char, u64)] =
    &[('k', attr_flag::EXCLUDE_KERNEL), ('u', attr_flag::EXCLUDE_USER), ('h', attr_flag::EXCLUDE_HYPERVISOR)];
/// The letters for the host and for guests, each with the flag that keeps an event from counting there.
const MACHINE_MODIFIERS: &[(char, u64)] = &[('H', attr_flag::EXCLUDE_HOST), ('G', attr_flag::EXCLUDE_GUEST)];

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
    #[inline]
    pub fn has(self, field: Self) -> bool {
        self.0 & field.0 != 0
    }

    /// How many bytes these `fields` of one word each take, leaving out those that are absent.
    pub(super) fn size_of(self, fields: &[Self]) -> usize {
        8 * fields.iter().filter(|&&field| self.has(field)).count()
    }
}

impl BitOr for SampleType {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for SampleType {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// One event: its `perf_event_attr`, its name and its IDs.
#[derive(Clone, Debug, Default)]
pub struct PerfEvent {
    /// The attribute as it was read. It is empty for an event that is made from the fields below.
    pub attr: Vec<u8>,
    /// `perf_event_attr.type`: 0 for hardware, 1 for software, 2 for a tracepoint, or a PMU's number.
    pub pmu_type: u32,
    pub config: u64,
    /// The period, or the frequency if [`PerfEvent::is_frequency`].
    pub period: u64,
    pub sample_type: SampleType,
    pub read_format: u64,
    /// The attribute's bit fields: see [`attr_flag`].
    pub flags: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    pub interrupt_registers: u64,
    /// The name that the recorder gave it, if the file has it.
    pub name: Option<Vec<u8>>,
    pub ids: Vec<u64>,
}

impl PerfEvent {
    /// Reads a `perf_event_attr` of any version, and the words that are its IDs.
    pub(super) fn parse(attr: &[u8], ids: &[u8]) -> Self {
        let word = |offset| FieldReader::at(attr, offset).u64().unwrap_or(0);
        Self {
            attr: attr.to_vec(),
            pmu_type: word(attr_offset::TYPE) as u32,
            config: word(attr_offset::CONFIG),
            period: word(attr_offset::PERIOD),
            sample_type: SampleType(word(attr_offset::SAMPLE_TYPE)),
            read_format: word(attr_offset::READ_FORMAT),
            flags: word(attr_offset::FLAGS),
            branch_sample_type: word(attr_offset::BRANCH_SAMPLE_TYPE),
            user_registers: word(attr_offset::USER_REGISTERS),
            interrupt_registers: word(attr_offset::INTERRUPT_REGISTERS),
            name: None,
            ids: words(ids).collect(),
        }
    }

    /// Its `perf_event_attr` in `size` bytes, which must be enough for the fields of this struct. They replace
    /// those in [`Self::attr`], which gives the rest.
    pub fn encode_attr(&self, size: usize) -> Vec<u8> {
        let mut attr = self.attr.clone();
        attr.resize(size, 0);
        let mut set = |offset: usize, bytes: &[u8]| attr[offset..offset + bytes.len()].copy_from_slice(bytes);
        set(attr_offset::TYPE, &self.pmu_type.to_le_bytes());
        set(attr_offset::SIZE, &(size as u32).to_le_bytes());
        set(attr_offset::CONFIG, &self.config.to_le_bytes());
        set(attr_offset::PERIOD, &self.period.to_le_bytes());
        set(attr_offset::SAMPLE_TYPE, &self.sample_type.0.to_le_bytes());
        set(attr_offset::READ_FORMAT, &self.read_format.to_le_bytes());
        set(attr_offset::FLAGS, &self.flags.to_le_bytes());
        set(attr_offset::BRANCH_SAMPLE_TYPE, &self.branch_sample_type.to_le_bytes());
        set(attr_offset::USER_REGISTERS, &self.user_registers.to_le_bytes());
        set(attr_offset::INTERRUPT_REGISTERS, &self.interrupt_registers.to_le_bytes());
        attr
    }

    fn flag(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// The address that a breakpoint watches, and the bits for reading, writing and executing it.
    pub(super) fn breakpoint(&self) -> (u64, u32) {
        let address = FieldReader::at(&self.attr, attr_offset::BREAKPOINT_ADDRESS).u64();
        let accesses = FieldReader::at(&self.attr, attr_offset::BREAKPOINT_TYPE).u32();
        (address.unwrap_or(0), accesses.unwrap_or(0))
    }

    /// Whether new threads get a copy of it.
    pub fn is_inherited(&self) -> bool {
        self.flag(attr_flag::INHERIT)
    }

    /// Whether it has a sample for each branch, with the target in `addr`, as `inject` writes them.
    pub fn is_every_branch(&self) -> bool {
        (self.pmu_type, self.config, self.period) == (Self::HARDWARE, hardware_event::BRANCH_INSTRUCTIONS, 1)
            && !self.is_frequency()
    }

    pub fn is_frequency(&self) -> bool {
        self.flag(attr_flag::FREQUENCY)
    }

    /// Whether its records other than samples end with their thread, time and CPU.
    pub fn has_sample_id(&self) -> bool {
        self.flag(attr_flag::SAMPLE_ID_ALL)
    }

    /// The letters that perf puts after the colon in a name that it makes up, such as `uH`.
    pub fn modifiers(&self) -> String {
        let included = |group: &[(char, u64)]| -> String {
            let any_excluded = group.iter().any(|&(_, flag)| self.flag(flag));
            group.iter().filter(|&&(_, flag)| any_excluded && !self.flag(flag)).map(|&(letter, _)| letter).collect()
        };
        let precision = "p".repeat((self.flags >> attr_flag::PRECISION_SHIFT & 3) as usize);
        included(LEVEL_MODIFIERS) + &precision + &included(MACHINE_MODIFIERS)
    }

    /// The `exclude_*` flags that give an event these [modifiers](Self::modifiers).
    pub fn exclusions_for(modifiers: &str) -> u64 {
        let is_named = |&(letter, _): &(char, u64)| modifiers.contains(letter);
        let chosen_from = [LEVEL_MODIFIERS, MACHINE_MODIFIERS].into_iter().filter(|group| group.iter().any(is_named));
        chosen_from.flatten().filter(|modifier| !is_named(modifier)).map(|(_, flag)| flag).sum()
    }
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
    pub(super) fn add(&mut self, event: PerfEvent) {
        self.by_id.extend(event.ids.iter().map(|&id| (id, self.list.len())));
        self.has_time |= event.has_sample_id() && event.sample_type.has(SampleType::TIME);
        self.list.push(event);
    }

    pub(super) fn add_id(&mut self, index: usize, id: u64) {
        if let Some(event) = self.list.get_mut(index)
            && self.by_id.insert(id, index).is_none()
        {
            event.ids.push(id);
        }
    }

    pub(super) fn set_name(&mut self, index: usize, name: &[u8]) {
        if let Some(event) = self.list.get_mut(index) {
            event.name = Some(name.to_vec());
        }
    }

    /// Whether side-band records carry a time.
    pub fn has_time(&self) -> bool {
        self.has_time
    }

    /// Whether there are several events, and IDs to tell their records apart by.
    pub(super) fn are_told_apart_by_id(&self) -> bool {
        self.list.len() > 1 && !self.by_id.is_empty()
    }

    /// The place in the list of the event with this ID.
    pub fn index_of_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }
}
