//! Replays side-band records into something that can be asked about any moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::inherited::{ProcessMemory, inherited, overlap};
use super::mappings::Mappings;
use super::space::{AddressLookup, AddressSpace, MappedAt};
use super::thread::{NO_NAME, NameId};
use super::{Interval, MappingId, ProcessId, Region, Thread};
use crate::base::{Address, Cpu, Escaped, Mapping, MappingKind, Pid, RecordTime, Tid};
use crate::input::{Change, MemorySpace, Recording, SideBand};

/// How many forks back a process is searched for the JIT code that it inherited.
const MOST_JIT_ANCESTORS: usize = 16;

/// A function that a JIT compiler logged, as a mapping of the file that holds its code.
pub struct CompiledFunction {
    /// A thread of the process.
    pub thread: Thread,
    pub moment: RecordTime,
    pub mapping: Arc<Mapping>,
}

/// The time for which a thread had a CPU, from one switch to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub tid: Tid,
    pub interval: Interval,
}

/// Answers which thread ran on a CPU, what it was called and what it had mapped, at any time in a recording.
#[derive(Debug)]
pub struct History {
    threads: BTreeMap<(Tid, RecordTime), Thread>,
    processes: Vec<ProcessMemory>,
    current_process: BTreeMap<Pid, ProcessId>,
    exited: BTreeSet<Tid>,
    kernel: AddressSpace,
    /// The kernel's own mapping.
    kernel_mapping: Option<MappingId>,
    /// Where the kernel and each of its modules start.
    kernel_starts: BTreeSet<Address>,
    /// The code that JIT compilers logged. It lies over anonymous memory, however often that is mapped again.
    compiled: BTreeMap<ProcessId, AddressSpace>,
    names: Vec<Arc<[u8]>>,
    mappings: Mappings,
    scheduled: BTreeMap<(Cpu, RecordTime), Tid>,
    trace_starts: BTreeMap<Cpu, RecordTime>,
    has_switches: bool,
    has_time: bool,
    /// When an exec, a mapping or a reused ID replaced code that a process had.
    replacements: BTreeSet<(Pid, RecordTime)>,
    /// The same moments, in order, whatever the process.
    replacement_moments: Vec<RecordTime>,
    /// When threads that had a name were given another, in order.
    rename_moments: Vec<RecordTime>,
}

impl History {
    pub fn new(recording: &Recording) -> Self {
        let idle = Thread { pid: Pid(0), tid: Tid(0), process: ProcessId(1), name: NameId(0) };
        let mut history = Self {
            threads: BTreeMap::from([((idle.tid, RecordTime(0)), idle)]),
            processes: vec![ProcessMemory::default(), ProcessMemory::default()],
            current_process: BTreeMap::from([(idle.pid, idle.process)]),
            exited: BTreeSet::new(),
            kernel: AddressSpace::default(),
            kernel_mapping: None,
            kernel_starts: BTreeSet::new(),
            compiled: BTreeMap::new(),
            names: vec![Arc::from(&b"swapper"[..])],
            mappings: Mappings::default(),
            scheduled: BTreeMap::new(),
            trace_starts: BTreeMap::new(),
            has_switches: false,
            has_time: recording.has_time,
            replacements: BTreeSet::new(),
            replacement_moments: Vec::new(),
            rename_moments: Vec::new(),
        };
        recording.side_band.iter().for_each(|record| history.apply(record));
        for (pid, tid) in recording.fragments.iter().filter_map(|fragment| fragment.thread) {
            history.meet(pid, tid, RecordTime(0));
        }
        recording.dumps.iter().for_each(|dump| history.mappings.add_dump(dump));
        history
    }

    /// A history of the same kind of recording, without any of its records.
    #[must_use]
    pub fn emptied(&self) -> Self {
        Self::new(&Recording { has_time: self.has_time, ..Recording::default() })
    }

    /// Adds a record that is no older than those before it.
    pub fn apply(&mut self, record: &SideBand) {
        let &SideBand { moment, cpu, pid, tid, ref change } = record;
        match *change {
            Change::Map(ref mapping) => self.map(mapping, record),
            Change::Name { ref name, is_exec } => {
                let mut thread = self.meet(pid, tid, moment);
                if is_exec {
                    thread.process = self.start_process(pid, None, moment);
                }
                if thread.name != NO_NAME && moment != RecordTime(0) {
                    self.rename_moments.push(moment);
                }
                thread.name = NameId(self.names.len() as u32);
                self.names.push(Arc::clone(name));
                self.threads.insert((tid, moment), thread);
            }
            Change::Fork { parent_pid, parent_tid, is_synthesised } => {
                // Without times, a child's own records can come before its fork in the file.
                let has_exited = self.exited.remove(&tid);
                if self.latest(tid).is_some() && !has_exited && (is_synthesised || !self.has_time) {
                    return;
                }
                let parent = self.meet(parent_pid, parent_tid, moment);
                let process = if pid == parent_pid || pid.0 != tid.0 {
                    self.process_of(pid, moment)
                } else {
                    self.start_process(pid, (!is_synthesised).then_some(parent.process), moment)
                };
                self.threads.insert((tid, moment), Thread { pid, tid, process, name: parent.name });
            }
            Change::Exit { .. } => {
                if !self.has_time {
                    self.exited.insert(tid);
                }
            }
            Change::TraceStart => {
                if let Some(cpu) = cpu {
                    self.trace_starts.entry(cpu).or_insert(moment);
                }
                self.schedule(cpu, (pid, tid), moment);
            }
            Change::Switch { is_out, other, .. } => {
                self.has_switches = true;
                if let Some(incoming) = if is_out { other } else { Some((pid, tid)) } {
                    self.schedule(cpu, incoming, moment);
                }
            }
        }
    }

    fn map(&mut self, mapping: &Arc<Mapping>, record: &SideBand) {
        let addresses = mapping.addresses();
        if !matches!(mapping.kind, MappingKind::User) {
            self.map_in_kernel(mapping, record.moment);
        } else if mapping.executable {
            let id = self.mappings.add(mapping);
            self.meet(record.pid, record.tid, record.moment);
            let process = self.process_of(record.pid, record.moment);
            if self.processes[process.0 as usize].space.map(addresses, id, record.moment) {
                self.note_replacement(record.pid, record.moment);
            }
        }
    }

    /// Adds a mapping that belongs to every process.
    pub fn map_in_kernel(&mut self, mapping: &Arc<Mapping>, moment: RecordTime) {
        let (id, mut addresses) = (self.mappings.add(mapping), mapping.addresses());
        match mapping.kind {
            MappingKind::Kernel => {
                self.kernel_mapping.get_or_insert(id);
                self.kernel_starts.insert(mapping.start);
            }
            // Since Linux 6.4 a module's size includes data that lies elsewhere, so it can reach over other code.
            MappingKind::Module => {
                let next = self.kernel_starts.range((Excluded(mapping.start), Unbounded)).next();
                addresses.end = next.map_or(addresses.end, |&next| next.min(addresses.end));
                self.kernel_starts.insert(mapping.start);
            }
            _ => {}
        }
        self.kernel.map(addresses, id, moment);
    }

    /// Adds all the functions that JIT compilers logged, once the records have been applied.
    pub fn add_compiled(&mut self, mut functions: Vec<CompiledFunction>) {
        functions.sort_by_key(|function| function.moment);
        for CompiledFunction { thread, moment, mapping } in functions {
            let id = self.mappings.add(&mapping);
            if self.compiled.entry(thread.process).or_default().map(mapping.addresses(), id, moment) {
                self.note_replacement(thread.pid, moment);
            }
        }
        self.replacement_moments.sort_unstable();
    }

    fn schedule(&mut self, cpu: Option<Cpu>, (pid, tid): (Pid, Tid), moment: RecordTime) {
        let thread = self.meet(pid, tid, moment);
        // A thread that runs after another of its process has called exec has the new mappings too.
        if let Some(&process) = self.current_process.get(&pid).filter(|&&now| now != thread.process)
            && self.has_time
            && pid.0 > 0
        {
            self.threads.insert((tid, moment), Thread { process, ..thread });
        }
        if let Some(cpu) = cpu {
            self.scheduled.insert((cpu, moment), tid);
        }
    }

    fn latest(&self, tid: Tid) -> Option<Thread> {
        self.threads.range((tid, RecordTime(0))..=(tid, RecordTime::LAST)).next_back().map(|(_, &thread)| thread)
    }

    /// The thread as it is now, which is recorded without a name if it is new.
    fn meet(&mut self, pid: Pid, tid: Tid, moment: RecordTime) -> Thread {
        match self.latest(tid) {
            Some(thread) if thread.pid == pid || pid.0 < 0 || moment == RecordTime(0) => thread,
            _ => {
                let thread = Thread { pid, tid, process: self.process_of(pid, moment), name: NO_NAME };
                self.threads.insert((tid, moment), thread);
                thread
            }
        }
    }

    fn process_of(&mut self, pid: Pid, moment: RecordTime) -> ProcessId {
        self.current_process.get(&pid).copied().unwrap_or_else(|| self.start_process(pid, None, moment))
    }

    fn start_process(&mut self, pid: Pid, parent: Option<ProcessId>, moment: RecordTime) -> ProcessId {
        let inherits = parent.and_then(|id| {
            let parent = &self.processes[id.0 as usize];
            if parent.space.is_empty() { parent.inherits } else { Some((id, moment)) }
        });
        let id = ProcessId(self.processes.len() as u32);
        self.processes.push(ProcessMemory::forked_from(inherits));
        if let Some(old) = self.current_process.insert(pid, id) {
            let old = &self.processes[old.0 as usize];
            if !old.space.is_empty() || old.inherits.is_some() {
                self.note_replacement(pid, moment);
            }
        }
        id
    }

    fn note_replacement(&mut self, pid: Pid, moment: RecordTime) {
        self.replacements.insert((pid, moment));
        self.replacement_moments.push(moment);
    }

    pub fn thread(&self, tid: Tid, moment: RecordTime) -> (Thread, Interval) {
        as_of(&self.threads, tid, moment).unwrap_or((Thread::unrecorded(tid), Interval::ALWAYS))
    }

    /// The thread that switch and trace-start records put on a CPU.
    pub fn scheduled(&self, cpu: Cpu, moment: RecordTime) -> Option<(Tid, Interval)> {
        as_of(&self.scheduled, cpu, moment)
    }

    /// The threads that came onto a CPU after the start of a period, and up to its end.
    pub fn switched_in(&self, cpu: Cpu, interval: Interval) -> impl Iterator<Item = Tid> {
        let later = self.scheduled.range((Excluded((cpu, interval.first)), Unbounded));
        later.take_while(move |(key, _)| **key <= (cpu, interval.last)).map(|(_, &tid)| tid)
    }

    /// The turns on a CPU within `interval`, in order.
    pub fn turns(&self, cpu: Cpu, interval: Interval) -> impl Iterator<Item = Turn> {
        let mut running = self.scheduled(cpu, interval.first).map(|(tid, _)| Turn { tid, interval });
        let later = self.scheduled.range((Excluded((cpu, interval.first)), Unbounded));
        let mut later = later.take_while(move |(key, _)| **key <= (cpu, interval.last));
        std::iter::from_fn(move || {
            for (&(_, first), &tid) in later.by_ref() {
                // The trace shows no change if a thread follows itself, so only its latest start counts.
                let ended = running.replace(Turn { tid, interval: Interval { first, ..interval } });
                if let Some(mut turn) = ended.filter(|turn| turn.tid != tid) {
                    turn.interval.last = RecordTime(first.0 - 1);
                    return Some(turn);
                }
            }
            running.take()
        })
    }

    /// Whether a thread had another name or other code at the end of `interval` than at its start.
    pub fn has_changed(&self, tid: Tid, interval: Interval) -> bool {
        let (thread, _) = self.thread(tid, interval.first);
        let mut replacements = self.replacements(thread.pid, interval);
        thread != self.thread(tid, interval.last).0 || replacements.any(|moment| moment > interval.first)
    }

    /// When a CPU was first traced, if a record says.
    pub fn trace_start(&self, cpu: Cpu) -> Option<RecordTime> {
        self.trace_starts.get(&cpu).copied()
    }

    pub fn has_switches(&self) -> bool {
        self.has_switches
    }

    /// The moments within `interval` at which a process had code replaced, latest first.
    pub fn replacements(&self, pid: Pid, interval: Interval) -> impl Iterator<Item = RecordTime> {
        let last = interval.last.max(interval.first);
        self.replacements.range((pid, interval.first)..=(pid, last)).rev().map(|&(_, moment)| moment)
    }

    /// Whether code was replaced within `interval`, or a thread was renamed and there are switch records to date that by.
    pub fn has_changes(&self, interval: Interval) -> bool {
        let has_any = |moments: &[RecordTime]| {
            let first = moments.partition_point(|&moment| moment < interval.first);
            moments.get(first).is_some_and(|&moment| moment <= interval.last)
        };
        has_any(&self.replacement_moments) || self.has_switches && has_any(&self.rename_moments)
    }

    /// The thread's name, escaped. One that has none is called `:ID`.
    pub fn name(&self, thread: &Thread) -> String {
        match self.names.get(thread.name.0 as usize) {
            Some(name) => Escaped(name).to_string(),
            None => format!(":{}", thread.tid.0),
        }
    }

    /// The name as recorded, if a record gives one.
    pub fn recorded_name(&self, thread: &Thread) -> Option<&[u8]> {
        self.names.get(thread.name.0 as usize).map(|name| &**name)
    }

    pub fn mapping(&self, id: MappingId) -> &Arc<Mapping> {
        self.mappings.get(id)
    }

    /// The first mapping that differs from this one only in its process.
    pub fn first_like(&self, id: MappingId) -> MappingId {
        self.mappings.first_like(id)
    }

    pub fn mapping_count(&self) -> usize {
        self.mappings.count()
    }

    /// The mapping at an address of a process. Where there was none yet, the first to come is
    /// taken, since a record can be a little later than the trace that needs it.
    pub fn user_region(&self, process: ProcessId, address: Address, moment: RecordTime) -> Option<Region> {
        let mapped = self.mapped_region(process, address, moment);
        if self.compiled.is_empty() || mapped.as_ref().is_some_and(|it| !self.mapping(it.mapping).is_anonymous()) {
            return mapped;
        }
        self.compiled_region(process, address, moment).or(mapped)
    }

    /// The function that a JIT compiler logged at an address, in a process or before it was forked.
    fn compiled_region(&self, process: ProcessId, address: Address, moment: RecordTime) -> Option<Region> {
        let parent = |&(process, _): &(ProcessId, RecordTime)| self.processes[process.0 as usize].inherits;
        let ancestry = std::iter::successors(Some((process, moment)), parent).take(MOST_JIT_ANCESTORS);
        let mut interval = None;
        for (process, moment) in ancestry {
            let Some(lookup) = self.compiled.get(&process).map(|space| space.find(address, moment)) else {
                interval.get_or_insert(Interval::ALWAYS);
                continue;
            };
            let interval = *interval.get_or_insert(lookup.interval);
            if let MappedAt::Mapped(mapping) | MappedAt::Later(mapping) = lookup.mapping {
                return Some(Region { mapping, addresses: lookup.addresses, interval });
            }
        }
        None
    }

    fn mapped_region(&self, process: ProcessId, address: Address, moment: RecordTime) -> Option<Region> {
        let process = &self.processes[process.0 as usize];
        let AddressLookup { mapping, addresses, interval } = process.space.find(address, moment);
        let later = match mapping {
            MappedAt::Mapped(mapping) => return Some(Region { mapping, addresses, interval }),
            MappedAt::Later(mapping) => Some(mapping),
            MappedAt::Never => None,
        };
        let inherited = inherited(&self.processes, process, address);
        let addresses = overlap(&addresses, &inherited.addresses);
        inherited.mapping.or(later).map(|mapping| Region { mapping, addresses, interval })
    }

    /// Records that make a history with only the present names and mappings of the kernel and of the threads that are `kept`.
    pub fn present_state(&self, is_kept: impl Fn(Tid) -> bool) -> Vec<SideBand> {
        let record = |pid, tid, change| SideBand { moment: RecordTime(0), cpu: None, pid, tid, change };
        let map = |pid, tid, id| record(pid, tid, Change::Map(Arc::clone(self.mapping(id))));
        let of_kernel = BTreeSet::from_iter(self.kernel.mappings_at(RecordTime::LAST));
        let mut records: Vec<_> = of_kernel.into_iter().map(|id| map(Pid::NONE, Tid(0), id)).collect();
        let latest: BTreeMap<Tid, &Thread> = self.threads.iter().map(|(&(tid, _), thread)| (tid, thread)).collect();
        let mut described = BTreeSet::new();
        for &Thread { pid, tid, name, .. } in latest.into_values().filter(|thread| is_kept(thread.tid)) {
            if let Some(name) = self.names.get(name.0 as usize) {
                records.push(record(pid, tid, Change::Name { name: Arc::clone(name), is_exec: false }));
            }
            if let Some(&process) = self.current_process.get(&pid).filter(|_| described.insert(pid)) {
                let parent = |&(id, _): &(ProcessId, RecordTime)| self.processes[id.0 as usize].inherits;
                let lineage = std::iter::successors(Some((process, RecordTime::LAST)), parent);
                // In the order of their IDs, later mappings cover earlier ones again.
                let ids = lineage.flat_map(|(id, time)| self.processes[id.0 as usize].space.mappings_at(time));
                records.extend(BTreeSet::from_iter(ids).into_iter().map(|id| map(pid, tid, id)));
            }
        }
        records
    }

    /// The last of a core's dumps that holds the address, among those in a space that it `sees`.
    pub fn dump_region(&self, cpu: Cpu, address: Address, sees: impl Fn(MemorySpace) -> bool) -> Option<Region> {
        self.mappings.dump_region(cpu, address, sees)
    }

    pub fn kernel_mapping(&self) -> Option<MappingId> {
        self.kernel_mapping
    }

    /// The kernel's own mapping, stretched over an address that no record gives to anything in particular.
    pub fn unmapped_kernel_region(&self, address: Address, moment: RecordTime) -> Option<Region> {
        let lookup = self.kernel.find(address, moment);
        if let MappedAt::Mapped(id) | MappedAt::Later(id) = lookup.mapping
            // simpleperf's mapping for BPF programs starts at 0, and lies under all others.
            && !matches!(**self.mapping(id), Mapping { kind: MappingKind::Generated, start: Address(0), .. })
        {
            return None;
        }
        Some(Region { mapping: self.kernel_mapping?, addresses: lookup.addresses, interval: lookup.interval })
    }

    pub fn kernel_region(&self, address: Address, moment: RecordTime) -> Option<Region> {
        let lookup = self.kernel.find(address, moment);
        let (MappedAt::Mapped(mapping) | MappedAt::Later(mapping)) = lookup.mapping else { return None };
        Some(Region { mapping, addresses: lookup.addresses, interval: lookup.interval })
    }
}

/// The value that `key` had at a moment. Its first value also stands for the time before.
fn as_of<K: Ord + Copy, V: Copy>(
    values: &BTreeMap<(K, RecordTime), V>,
    key: K,
    moment: RecordTime,
) -> Option<(V, Interval)> {
    let same_key = |entry: &(&(K, RecordTime), &V)| entry.0.0 == key;
    let before = values.range(..=(key, moment)).next_back().filter(same_key);
    let after = values.range((Excluded((key, moment)), Unbounded)).next().filter(same_key);
    let interval = Interval::between(before.map(|entry| entry.0.1), after.map(|entry| entry.0.1));
    Some((*before.or(after)?.1, interval))
}
