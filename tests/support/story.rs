//! A made-up machine on which things happen one after another, and the recording that perf would make of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::choices::Choices;
use super::elf::CODE_OFFSET;
use super::frames::interleaved;
use super::perf_data::{AUX_RAW, Layout, Origin, PerfData, Recorder, Ring};
use super::program::Program;
use super::trace::{Protocol, Tracer, Unit};

const PAGE_SIZE: usize = 0x1000;
/// Ticks that the kernel spends on anything that makes a side-band record.
const KERNEL_TICKS: u64 = 100;

/// Where the recording says which trace ID is whose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TraceIds {
    #[default]
    InHeader,
    /// HW_ID records of version 0.0.
    Global,
    /// HW_ID records of version 0.1. Each CPU has a sink of its own, and all have the same ID.
    PerSink,
}

/// How the recording is made. The default is `perf record -e cs_etm/timestamp=0/u -C 0` on an ETMv4 core.
#[derive(Clone, Debug)]
pub struct Setup {
    pub recorder: Recorder,
    pub unit: Unit,
    pub cpus: Vec<u32>,
    /// The thread that `--per-thread` follows.
    pub per_thread: Option<i32>,
    pub trace_ids: TraceIds,
    pub traces_kernel: bool,
    pub is_snapshot: bool,
    pub sync_period: usize,
    /// Nanoseconds for each instruction.
    pub tick: u64,
    pub choices: Choices,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            recorder: Recorder::default(),
            unit: Unit::default(),
            cpus: vec![0],
            per_thread: None,
            trace_ids: TraceIds::default(),
            traces_kernel: false,
            is_snapshot: false,
            sync_period: 4096,
            tick: 1,
            choices: Choices::plain(),
        }
    }
}

pub struct Story {
    setup: Setup,
    /// For the records that have no method here.
    pub data: PerfData,
    /// The sysroot's files, by their path on the traced machine.
    pub files: BTreeMap<String, Vec<u8>>,
    tracers: BTreeMap<u32, Tracer>,
    pids: BTreeMap<i32, i32>,
    heads: BTreeMap<Ring, u64>,
    ticks: u64,
}

impl Default for Story {
    fn default() -> Self {
        Self::new(Setup::default())
    }
}

impl Story {
    /// The kernel time of the first tick.
    pub const EPOCH: u64 = 1_000_000_000_000;

    pub fn new(mut setup: Setup) -> Self {
        let is_64_bit = !setup.unit.protocol.is_32_bit_only();
        let layout = Layout {
            recorder: setup.recorder,
            is_64_bit,
            timed: setup.per_thread.is_none(),
            traces_kernel: setup.traces_kernel,
        };
        let tracers = setup.cpus.iter().map(|&cpu| (cpu, Tracer::new(setup.unit, setup.choices.split()))).collect();
        let (data, files, pids, heads) = (PerfData::new(layout), BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut story = Self { setup, data, files, tracers, pids, heads, ticks: 0 };
        story.describe_units();
        story
    }

    pub fn with(unit: Unit) -> Self {
        Self::new(Setup { unit, ..Setup::default() })
    }

    /// A process named `name` starts to run `program`, which is installed as `/bin/NAME`.
    pub fn launch(&mut self, pid: i32, name: &str, program: &Program) -> &mut Self {
        self.exec(pid, name).load(pid, &format!("/bin/{name}"), program)
    }

    pub fn exec(&mut self, pid: i32, name: &str) -> &mut Self {
        let origin = self.origin(pid, 0);
        self.data.comm(origin, name, true);
        self
    }

    pub fn rename(&mut self, tid: i32, name: &str) -> &mut Self {
        let origin = self.origin(tid, 0);
        self.data.comm(origin, name, false);
        self
    }

    /// A new process when `pid` is `tid`, else a new thread.
    pub fn fork(&mut self, parent: i32, pid: i32, tid: i32) -> &mut Self {
        let origin = self.origin(parent, 0);
        self.data.fork(origin, pid, tid);
        self.pids.insert(tid, pid);
        self
    }

    pub fn exit(&mut self, tid: i32) -> &mut Self {
        let origin = self.origin(tid, 0);
        self.data.exit(origin);
        self
    }

    pub fn switch(&mut self, cpu: u32, from: i32, to: i32) -> &mut Self {
        let (from, to) = (self.origin(from, cpu), self.origin(to, cpu));
        self.data.switch(from, to);
        self
    }

    /// Installs `program` as `path` and maps it into the process of `tid`.
    pub fn load(&mut self, tid: i32, path: &str, program: &Program) -> &mut Self {
        let origin = self.origin(tid, 0);
        self.data.mmap(origin, program.base, mapped_length(program), CODE_OFFSET, path);
        self.install(path, program.elf(), &program.build_id())
    }

    pub fn install(&mut self, path: &str, contents: Vec<u8>, build_id: &[u8]) -> &mut Self {
        if self.files.insert(path.to_owned(), contents).is_none() {
            self.data.build_id(path, build_id);
        }
        self
    }

    /// `kernel` is installed as `/vmlinux`.
    pub fn boot(&mut self, kernel: &Program) -> &mut Self {
        self.data.kernel_mmap(kernel.base, mapped_length(kernel));
        self.data.build_id("[kernel.kallsyms]", &kernel.build_id());
        self.files.insert("/vmlinux".to_owned(), kernel.elf());
        self
    }

    /// The CPU's trace unit, with its clock brought up to the present.
    pub fn cpu(&mut self, cpu: u32) -> &mut Tracer {
        let now = self.wait(0);
        let tracer = self.tracers.get_mut(&cpu).expect("the CPU is in the setup");
        tracer.now = now;
        tracer.sync_period = self.setup.sync_period;
        tracer
    }

    /// Lets time pass, and returns the tick that it then is.
    pub fn wait(&mut self, ticks: u64) -> u64 {
        self.ticks = self.tracers.values().map(|tracer| tracer.now).fold(self.ticks, u64::max) + ticks;
        self.ticks
    }

    /// The kernel time in nanoseconds.
    pub fn now(&mut self) -> u64 {
        Self::EPOCH + self.wait(0) * self.setup.tick
    }

    /// Stamps a side-band record.
    pub fn origin(&mut self, tid: i32, cpu: u32) -> Origin {
        self.wait(KERNEL_TICKS);
        let origin = Origin { pid: *self.pids.get(&tid).unwrap_or(&tid), tid, cpu, time: self.now() };
        self.wait(KERNEL_TICKS);
        origin
    }

    /// The CPU's trace so far becomes a fragment of its own ring.
    pub fn flush(&mut self, cpu: u32) -> &mut Self {
        self.flush_sink(cpu, &[cpu])
    }

    /// The trace of `cpus`, which share a sink, becomes one fragment of the ring of `owner`.
    pub fn flush_sink(&mut self, owner: u32, cpus: &[u32]) -> &mut Self {
        let fragment = self.drain(cpus);
        self.fragment(owner, &fragment, 0)
    }

    /// The trace of `cpus` so far as their sink holds it: raw for ETE, else in frames.
    pub fn drain(&mut self, cpus: &[u32]) -> Vec<u8> {
        let mut streams: Vec<_> = cpus.iter().map(|&cpu| (self.trace_id(cpu), self.cpu(cpu).drain())).collect();
        if self.is_raw() {
            assert_eq!(cpus.len(), 1, "a raw buffer holds one CPU's trace");
            return streams.remove(0).1;
        }
        let streams: Vec<_> = streams.iter().map(|(id, bytes)| (*id, bytes.as_slice())).collect();
        interleaved(&streams, &mut self.setup.choices)
    }

    /// Adds `bytes` to the ring that `cpu` writes, with an AUX record that has `flags`.
    pub fn fragment(&mut self, cpu: u32, bytes: &[u8], flags: u64) -> &mut Self {
        let (ring, index) = match self.setup.per_thread {
            Some(tid) => (Ring::Thread(tid), 0),
            None => (Ring::Cpu(cpu), self.index_of(cpu) as u32),
        };
        let head = self.heads.entry(ring).or_default();
        let offset = std::mem::replace(head, *head + bytes.len().next_multiple_of(16) as u64);
        let origin = self.origin(self.setup.per_thread.unwrap_or(0), cpu);
        self.data.aux(origin, offset, bytes.len() as u64, flags | if self.is_raw() { AUX_RAW } else { 0 });
        self.data.auxtrace(ring, index, offset, bytes);
        self.data.finish_round();
        self
    }

    /// Flushes what trace is left, and writes `perf.data` and `sysroot/` into `folder`.
    pub fn write(&mut self, folder: &Path) -> std::io::Result<()> {
        for cpu in self.setup.cpus.clone() {
            if self.tracers[&cpu].length() > 0 {
                self.flush(cpu);
            }
        }
        write_folder(folder, &self.files, &self.data)
    }

    pub fn trace_id(&self, cpu: u32) -> u8 {
        if self.setup.trace_ids == TraceIds::PerSink { 1 } else { 0x10 + 2 * self.index_of(cpu) as u8 }
    }

    fn index_of(&self, cpu: u32) -> usize {
        self.setup.cpus.iter().position(|&known| known == cpu).expect("the CPU is in the setup")
    }

    fn is_raw(&self) -> bool {
        self.setup.unit.protocol == Protocol::Ete
    }

    fn describe_units(&mut self) {
        let Setup { unit, trace_ids, .. } = self.setup;
        let describe = |(index, &cpu): (usize, &u32)| {
            // Beside HW_ID records the header's IDs are only a guess, which a decoder must not trust.
            let id = if trace_ids == TraceIds::InHeader { self.trace_id(cpu) } else { 0x40 + index as u8 };
            let (magic, registers) = unit.registers(id);
            (cpu, magic, registers)
        };
        let units: Vec<_> = self.setup.cpus.iter().enumerate().map(describe).collect();
        if self.setup.recorder == Recorder::Perf {
            self.data.time_conv(self.setup.tick, Self::EPOCH);
        }
        self.data.auxtrace_info(self.setup.is_snapshot, &units);
        for &cpu in self.setup.cpus.iter().filter(|_| trace_ids != TraceIds::InHeader) {
            let sink = (trace_ids == TraceIds::PerSink).then_some(cpu + 1);
            self.data.hw_id(Origin { cpu, time: Self::EPOCH, ..Origin::default() }, self.trace_id(cpu), sink);
        }
    }
}

fn mapped_length(program: &Program) -> u64 {
    program.code().len().next_multiple_of(PAGE_SIZE) as u64
}

/// Writes `perf.data` and `sysroot/` into `folder`.
pub fn write_folder(folder: &Path, files: &BTreeMap<String, Vec<u8>>, data: &PerfData) -> std::io::Result<()> {
    fs::create_dir_all(folder.join("sysroot"))?;
    for (path, contents) in files {
        let path = folder.join("sysroot").join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().expect("the path is below the sysroot"))?;
        fs::write(path, contents)?;
    }
    fs::write(folder.join("perf.data"), data.to_file())
}
