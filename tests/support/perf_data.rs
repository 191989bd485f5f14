//! Writes perf.data, in the file form and the pipe form, as `perf record` lays it out for CoreSight and Intel PT.

use std::collections::BTreeMap;

use super::events::{Event, tracing_data};

pub const AUX_TRUNCATED: u64 = 1;
pub const AUX_OVERWRITE: u64 = 2;
pub const AUX_RAW: u64 = 0x100;

const MISC_KERNEL: u16 = 1;
const MISC_USER: u16 = 2;
const MISC_EXEC: u16 = 1 << 13;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const PMU_TYPE: u32 = 9;
const TRACE_EVENT: u64 = 100;
const TRACKING_EVENT: u64 = 200;
const FIRST_OTHER_EVENT: u64 = 300;
const ATTRIBUTE_SIZE: usize = 128;
const AUXTRACE_HEADER_SIZE: u64 = 48;

/// Concatenates integers, as little-endian, and byte strings.
macro_rules! bytes {
    ($($field:expr),* $(,)?) => { [$(Field::to_field(&$field)),*].concat() };
}

trait Field {
    fn to_field(&self) -> Vec<u8>;
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {
        $(impl Field for $integer {
            fn to_field(&self) -> Vec<u8> {
                self.to_le_bytes().to_vec()
            }
        })*
    };
}
integer_fields!(u8, u16, u32, i32, u64);

impl<T: Field> Field for Vec<T> {
    fn to_field(&self) -> Vec<u8> {
        self.iter().flat_map(Field::to_field).collect()
    }
}

/// Who caused a record, where and when.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    pub time: u64,
}

/// Whose AUX buffer holds some trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ring {
    Cpu(u32),
    Thread(i32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recorder {
    #[default]
    Perf,
    /// Android's. It has one event, other record trailers, and features of its own.
    Simpleperf,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub recorder: Recorder,
    pub is_64_bit: bool,
    /// Whether side-band records have a time.
    pub timed: bool,
    pub traces_kernel: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct EventId(usize);

/// Records are written in the order of the calls.
pub struct PerfData {
    layout: Layout,
    cpus: u32,
    data: Vec<u8>,
    auxtrace_offsets: Vec<u64>,
    build_ids: Vec<u8>,
    other_events: Vec<Event>,
    /// More feature sections, by bit. They replace the usual ones.
    pub more_features: BTreeMap<u64, Vec<u8>>,
    /// The trace event's `config`, if the trace is Intel PT.
    intel_pt_config: Option<u64>,
}

impl PerfData {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            cpus: 1,
            data: Vec::new(),
            auxtrace_offsets: Vec::new(),
            build_ids: Vec::new(),
            other_events: Vec::new(),
            more_features: BTreeMap::new(),
            intel_pt_config: None,
        }
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) {
        self.data.extend(record(kind, misc, body));
    }

    /// Kernel time is `zero` plus `multiplier` nanoseconds for each tick of a trace timestamp.
    pub fn time_conv(&mut self, multiplier: u64, zero: u64) {
        const SHIFT: u64 = 21;
        self.record(79, 0, &bytes![SHIFT, multiplier << SHIFT, zero, 0_u64, 0_u64, 1_u64]);
    }

    /// `units` holds each CPU's number, magic number and registers.
    pub fn auxtrace_info(&mut self, is_snapshot: bool, units: &[(u32, u64, Vec<u64>)]) {
        let is_perf = self.layout.recorder == Recorder::Perf;
        let mut words =
            vec![3, if is_perf { 2 } else { 1 }, u64::from(PMU_TYPE) << 32 | units.len() as u64, is_snapshot.into()];
        for (cpu, magic, registers) in units {
            // Version 1 lacks the last register, the source of timestamps.
            let registers = &registers[..registers.len() - usize::from(!is_perf)];
            words.extend([*magic, u64::from(*cpu), registers.len() as u64].iter().chain(registers));
            self.cpus = self.cpus.max(cpu + 1);
        }
        self.record(70, 0, &bytes![words]);
    }

    /// Makes it a recording of Intel PT. `values` are those that follow the PMU's type.
    pub fn intel_pt_info(&mut self, config: u64, values: &[u64]) {
        self.intel_pt_config = Some(config);
        self.record(70, 0, &bytes![1_u64, u64::from(PMU_TYPE), values.to_vec()]);
    }

    pub fn comm(&mut self, origin: Origin, name: &str, is_exec: bool) {
        let misc = if is_exec { MISC_EXEC } else { 0 };
        self.side_band(3, misc, bytes![origin.pid, origin.tid, padded(name, 8)], origin, TRACKING_EVENT);
    }

    pub fn mmap(&mut self, origin: Origin, start: u64, length: u64, offset: u64, path: &str) {
        let (no_inode, read_and_execute, private) = (vec![0_u64; 3], 5_u32, 2_u32);
        let body = bytes![origin.pid, origin.tid, start, length, offset, no_inode, read_and_execute, private];
        self.side_band(10, MISC_USER, bytes![body, padded(path, 8)], origin, TRACKING_EVENT);
    }

    pub fn kernel_mmap(&mut self, start: u64, length: u64) {
        self.kernel_space_mmap(start, length, start, "[kernel.kallsyms]_text");
    }

    pub fn kernel_space_mmap(&mut self, start: u64, length: u64, offset: u64, path: &str) {
        let body = bytes![-1_i32, 0_i32, start, length, offset, padded(path, 8)];
        self.side_band(1, MISC_KERNEL, body, Origin { pid: -1, ..Origin::default() }, TRACKING_EVENT);
    }

    /// An MMAP2 record, as perf 7.3 writes it for a module.
    pub fn module_with_build_id(&mut self, start: u64, length: u64, path: &str, id: [u8; 20]) {
        const MISC_HAS_BUILD_ID: u16 = 1 << 14;
        let body = bytes![-1_i32, 0_i32, start, length, 0_u64, 20_u32, id.to_vec(), 0_u64, padded(path, 8)];
        self.side_band(
            10,
            MISC_KERNEL | MISC_HAS_BUILD_ID,
            body,
            Origin { pid: -1, ..Origin::default() },
            TRACKING_EVENT,
        );
    }

    /// Announces a function of a BPF program.
    pub fn ksymbol(&mut self, origin: Origin, start: u64, length: u32, name: &str) {
        self.side_band(17, 0, bytes![start, length, 1_u16, 0_u16, padded(name, 8)], origin, TRACKING_EVENT);
    }

    /// Says that the function of a BPF program was freed.
    pub fn freed_ksymbol(&mut self, origin: Origin, start: u64, length: u32) {
        self.side_band(17, 0, bytes![start, length, 1_u16, 1_u16, padded("", 8)], origin, TRACKING_EVENT);
    }

    /// `lengths` are those that the record states for the old and the new bytes, which `bytes` should hold.
    pub fn text_poke(&mut self, origin: Origin, address: u64, lengths: [u16; 2], bytes: &[u8]) {
        let mut body = bytes![address, lengths.to_vec(), bytes.to_vec()];
        body.resize(body.len().next_multiple_of(8), 0);
        self.side_band(20, MISC_KERNEL, body, origin, TRACKING_EVENT);
    }

    pub fn fork(&mut self, parent: Origin, pid: i32, tid: i32) {
        self.side_band(7, 0, bytes![pid, parent.pid, tid, parent.tid, parent.time], parent, TRACKING_EVENT);
    }

    pub fn exit(&mut self, origin: Origin) {
        self.side_band(4, 0, bytes![origin.pid, 1_i32, origin.tid, 1_i32, origin.time], origin, TRACKING_EVENT);
    }

    pub fn itrace_start(&mut self, origin: Origin) {
        self.side_band(12, 0, bytes![origin.pid, origin.tid], origin, TRACE_EVENT);
    }

    /// The pair of SWITCH_CPU_WIDE records for one context switch.
    pub fn switch(&mut self, from: Origin, to: Origin) {
        self.side_band(15, MISC_SWITCH_OUT, bytes![to.pid, to.tid], from, TRACKING_EVENT);
        self.side_band(15, 0, bytes![from.pid, from.tid], to, TRACKING_EVENT);
    }

    /// Version 0.1 with a sink, and 0.0 without.
    pub fn hw_id(&mut self, origin: Origin, trace_id: u8, sink: Option<u32>) {
        let value = u64::from(trace_id) | sink.map_or(0, |sink| u64::from(sink) << 8 | 1 << 56);
        self.side_band(21, 0, bytes![value], origin, TRACE_EVENT);
    }

    pub fn aux(&mut self, origin: Origin, offset: u64, size: u64, flags: u64) {
        self.side_band(11, 0, bytes![offset, size, flags], origin, TRACE_EVENT);
    }

    /// `index` is the ring's place among the recording's rings.
    pub fn auxtrace(&mut self, ring: Ring, index: u32, offset: u64, trace: &[u8]) {
        let (tid, cpu) = match ring {
            Ring::Cpu(cpu) => (-1, cpu as i32),
            Ring::Thread(tid) => (tid, -1),
        };
        let size = trace.len().next_multiple_of(8);
        self.auxtrace_offsets.push(self.data.len() as u64);
        let reference = self.auxtrace_offsets.len() as u64;
        self.record(71, 0, &bytes![size as u64, offset, reference, index, tid, cpu, 0_u32]);
        self.data.extend(trace);
        self.data.extend(vec![0; size - trace.len()]);
    }

    /// Only for timed recordings by perf.
    pub fn add_event(&mut self, event: Event) -> EventId {
        self.other_events.push(event);
        EventId(self.other_events.len() - 1)
    }

    /// A sample of user code. `call_chain` is for an event that has them.
    pub fn sample(&mut self, event: EventId, origin: Origin, ip: u64, period: u64, call_chain: &[u64]) {
        let tail =
            if call_chain.is_empty() { Vec::new() } else { bytes![call_chain.len() as u64, call_chain.to_vec()] };
        self.record(9, MISC_USER, &bytes![sample_head(event, origin, ip, period), tail]);
    }

    pub fn kernel_sample(&mut self, event: EventId, origin: Origin, ip: u64) {
        self.record(9, MISC_KERNEL, &sample_head(event, origin, ip, 1));
    }

    pub fn tracepoint(&mut self, event: EventId, origin: Origin, fields: &[u8]) {
        let raw_data = self.other_events[event.0].raw_data(origin.tid, fields);
        self.record(9, MISC_KERNEL, &bytes![sample_head(event, origin, 0, 1), raw_data]);
    }

    pub fn finish_round(&mut self) {
        self.record(68, 0, &[]);
    }

    pub fn build_id(&mut self, path: &str, id: &[u8]) {
        let mode = if path == "[kernel.kallsyms]" { MISC_KERNEL } else { MISC_USER };
        let body = bytes![-1_i32, id.to_vec(), vec![0_u8; 20 - id.len()], id.len() as u32, padded(path, 64)];
        self.build_ids.extend(record(0, mode | MISC_BUILD_ID_SIZE, &body));
    }

    pub fn to_file(&self) -> Vec<u8> {
        let mut features = self.features();
        let data_offset = self.file_header(0, &[]).len() as u64;
        let index: Vec<_> =
            self.auxtrace_offsets.iter().flat_map(|at| [data_offset + at, AUXTRACE_HEADER_SIZE]).collect();
        let count = if self.layout.recorder == Recorder::Perf { vec![index.len() as u64 / 2] } else { Vec::new() };
        features.extend(self.more_features.clone());
        features.insert(18, bytes![count, index]);
        if !self.build_ids.is_empty() {
            features.insert(2, self.build_ids.clone());
        }
        features.extend(tracing_data(&self.other_events).map(|formats| (1, formats)));
        let mut file = self.file_header(self.data.len() as u64, &features.keys().copied().collect::<Vec<_>>());
        file.extend(&self.data);
        let mut offset = (file.len() + 16 * features.len()) as u64;
        for feature in features.values() {
            file.extend(bytes![offset, feature.len() as u64]);
            offset += feature.len() as u64;
        }
        file.extend(features.into_values().flatten());
        file
    }

    /// What is left when the recorder is killed: no size for the data, and features that are only announced.
    pub fn to_unfinished_file(&self) -> Vec<u8> {
        [self.file_header(0, &self.features().into_keys().collect::<Vec<_>>()), self.data.clone()].concat()
    }

    /// What `perf record -o -` writes.
    pub fn to_pipe(&self) -> Vec<u8> {
        let mut pipe = bytes![b"PERFILE2".to_vec(), 16_u64];
        for (attribute, _, id) in self.events() {
            pipe.extend(record(64, 0, &bytes![attribute, id]));
        }
        for (bit, mut feature) in self.features() {
            feature.resize(feature.len().next_multiple_of(8), 0);
            pipe.extend(record(80, 0, &bytes![bit, feature]));
        }
        if let Some(mut formats) = tracing_data(&self.other_events) {
            formats.resize(formats.len().next_multiple_of(8), 0);
            pipe.extend(bytes![record(66, 0, &bytes![formats.len() as u64]), formats]);
        }
        pipe.extend(&self.data);
        pipe
    }

    /// Everything before the data: the header, the events' IDs and their attributes.
    fn file_header(&self, data_size: u64, features: &[u64]) -> Vec<u8> {
        const HEADER_SIZE: u64 = 104;
        const ENTRY_SIZE: u64 = ATTRIBUTE_SIZE as u64 + 16;
        let events = self.events();
        let (attributes_offset, attributes_size) =
            (HEADER_SIZE + 8 * events.len() as u64, ENTRY_SIZE * events.len() as u64);
        let sections = vec![attributes_offset, attributes_size, attributes_offset + attributes_size, data_size, 0, 0];
        let mut bitmap = vec![0_u8; 32];
        for bit in features {
            bitmap[*bit as usize / 8] |= 1 << (bit % 8);
        }
        let mut header = bytes![b"PERFILE2".to_vec(), HEADER_SIZE, ENTRY_SIZE, sections, bitmap];
        header.extend(events.iter().flat_map(|(.., id)| id.to_le_bytes()));
        for ((attribute, ..), ids_offset) in events.into_iter().zip((HEADER_SIZE..).step_by(8)) {
            header.extend(bytes![attribute, ids_offset, 8_u64]);
        }
        header
    }

    fn side_band(&mut self, kind: u32, misc: u16, body: Vec<u8>, origin: Origin, event: u64) {
        let time = if self.layout.timed { vec![origin.time] } else { Vec::new() };
        let cpu_and_event = match self.layout.recorder {
            Recorder::Perf => [origin.cpu.into(), event],
            Recorder::Simpleperf => [TRACE_EVENT, origin.cpu.into()],
        };
        self.record(kind, misc, &bytes![body, origin.pid, origin.tid, time, cpu_and_event.to_vec()]);
    }

    /// Each event's attribute, name and ID.
    fn events(&self) -> Vec<(Vec<u8>, &'static str, u64)> {
        const IP_TID_CPU_IDENTIFIER: u64 = 1 | 2 | 1 << 7 | 1 << 16;
        const IP_TID_ID_CPU_PERIOD: u64 = 1 | 2 | 1 << 6 | 1 << 7 | 1 << 8;
        const PERIOD: u64 = 1 << 8;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        const USER_ONLY: u64 = 1 << 5 | 1 << 6;
        const MMAP_COMM_TASK: u64 = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24;
        let is_perf = self.layout.recorder == Recorder::Perf;
        let sample_type =
            if is_perf { IP_TID_CPU_IDENTIFIER } else { IP_TID_ID_CPU_PERIOD } | u64::from(self.layout.timed) << 2;
        let attribute = |kind: u32, config: u64, flags: u64, more_fields: u64| {
            let mut attribute = bytes![
                kind,
                ATTRIBUTE_SIZE as u32,
                config,
                1_u64,
                sample_type | more_fields,
                4_u64,
                SAMPLE_ID_ALL | flags
            ];
            attribute.resize(ATTRIBUTE_SIZE, 0);
            attribute
        };
        let names =
            if self.intel_pt_config.is_some() { ["intel_pt//", "intel_pt//u"] } else { ["cs_etm//", "cs_etm//u"] };
        let (name, flags) = if self.layout.traces_kernel { (names[0], 0) } else { (names[1], USER_ONLY) };
        if !is_perf {
            return vec![(attribute(PMU_TYPE, 0, flags | MMAP_COMM_TASK, 0), "cs-etm", TRACE_EVENT)];
        }
        let own = [
            (attribute(PMU_TYPE, self.intel_pt_config.unwrap_or(0), flags, 0), name, TRACE_EVENT),
            (attribute(1, 9, USER_ONLY | MMAP_COMM_TASK, 0), "dummy:u", TRACKING_EVENT),
        ];
        let other =
            |(event, id): (&Event, u64)| (attribute(event.kind, event.config, 0, PERIOD | event.tail), event.name, id);
        own.into_iter().chain(self.other_events.iter().zip(FIRST_OTHER_EVENT..).map(other)).collect()
    }

    /// The features of both forms, by bit: host, release, version, machine, CPUs, events and PMUs.
    fn features(&self) -> BTreeMap<u64, Vec<u8>> {
        let (machine, pmu) = match (self.intel_pt_config, self.layout.is_64_bit) {
            (Some(_), _) => ("x86_64", "intel_pt"),
            (None, true) => ("aarch64", "cs_etm"),
            (None, false) => ("armv7l", "cs_etm"),
        };
        let machine = (6, string(machine));
        if self.layout.recorder == Recorder::Simpleperf {
            return BTreeMap::from([machine, (129, format!("event_type_info\0cs-etm,{PMU_TYPE},0\0").into_bytes())]);
        }
        let describe = |(attribute, name, id): (Vec<u8>, &str, u64)| bytes![attribute, 1_u32, string(name), id];
        let events: Vec<_> = self.events().into_iter().map(describe).collect();
        BTreeMap::from([
            (3, string("emulated")),
            (4, string("6.12.0")),
            (5, string("6.12.0")),
            machine,
            (7, bytes![self.cpus, self.cpus]),
            (12, bytes![events.len() as u32, ATTRIBUTE_SIZE as u32, events.concat()]),
            (16, bytes![1_u32, PMU_TYPE, string(pmu)]),
        ])
    }
}

fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    bytes![kind, misc, 8 + body.len() as u16, body.to_vec()]
}

fn sample_head(EventId(index): EventId, origin: Origin, ip: u64, period: u64) -> Vec<u8> {
    bytes![FIRST_OTHER_EVENT + index as u64, ip, origin.pid, origin.tid, origin.time, u64::from(origin.cpu), period]
}

fn padded(text: &str, alignment: usize) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(alignment), 0);
    bytes
}

pub fn string(text: &str) -> Vec<u8> {
    let text = padded(text, 64);
    bytes![text.len() as u32, text]
}
