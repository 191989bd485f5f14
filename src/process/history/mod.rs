//! Answers questions about any moment of a recording, from its side-band records.

mod regions;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

pub use self::replay::CompiledFunction;
use super::inherited::ProcessMemory;
use super::mappings::Mappings;
use super::space::AddressSpace;
use super::{Interval, MappingId, ProcessId, Thread};
use crate::base::{Address, Cpu, Escaped, Mapping, Pid, RecordTime, Tid};
use crate::input::{Change, SideBand};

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
