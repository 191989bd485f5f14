//! Builds a history from side-band records, one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::History;
use crate::base::{Cpu, Mapping, MappingKind, Pid, RecordTime, Tid};
use crate::input::{Change, Recording, SideBand};
use crate::process::inherited::ProcessMemory;
use crate::process::mappings::Mappings;
use crate::process::space::AddressSpace;
use crate::process::thread::{NO_NAME, NameId};
use crate::process::{ProcessId, Thread};

/// A function that a JIT compiler logged, as a mapping of the file that holds its code.
pub struct CompiledFunction {
    /// A thread of the process.
    pub thread: Thread,
    pub moment: RecordTime,
    pub mapping: Arc<Mapping>,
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
}
