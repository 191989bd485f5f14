//! Which threads and CPUs are recorded, and whose the rings are.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use super::RecordOptions;
use super::tasks::{process_of, threads_of};
use crate::base::{Cpu, Pid, Tid};
use crate::perf_data::RingOwner;

/// Where one copy of an event is opened.
#[derive(Clone, Copy)]
pub struct EventTarget {
    /// `None` for all that runs on the ring's CPU.
    pub thread: Option<Tid>,
    pub ring: RingOwner,
}

/// What a recording covers.
#[derive(Default)]
pub struct RecordScope {
    pub online: Vec<Cpu>,
    /// The CPUs that were chosen, or else all.
    pub cpus: Vec<Cpu>,
    /// The processes that were chosen. There are none in a recording of whole CPUs.
    pub pids: Vec<Pid>,
    pub threads: Vec<Tid>,
    pub is_per_thread: bool,
    /// Whether the events wait for the `exec` of a command.
    pub starts_at_exec: bool,
}

impl RecordScope {
    pub fn new(options: &RecordOptions, command: Option<Pid>) -> Result<Self> {
        let online =
            fs::read_to_string("/sys/devices/system/cpu/online").context("cannot list the CPUs; is sysfs mounted?")?;
        let online = cpu_list(&online).context("the kernel's list of CPUs is not understood")?;
        for cpu in options.cpus.iter().flat_map(|range| [*range.start(), *range.end()]) {
            ensure!(online.contains(&Cpu(cpu)), "CPU {cpu} is not online");
        }
        let is_chosen = |cpu: &Cpu| options.cpus.is_empty() || options.cpus.iter().any(|range| range.contains(&cpu.0));
        let cpus = online.iter().copied().filter(is_chosen).collect();
        let is_of_cpus = options.all_cpus || !options.cpus.is_empty();
        let command = command.filter(|_| options.pids.is_empty() && !is_of_cpus);
        // The kernel's records will name the process, even if it was chosen by one of its threads.
        let chosen = options.pids.iter().map(|&pid| process_of(Tid(pid.0)).unwrap_or(pid));
        let pids = Vec::from_iter(BTreeSet::from_iter(chosen.chain(command)));
        let mut threads = Vec::new();
        for &pid in &pids {
            let own = threads_of(pid);
            ensure!(!own.is_empty(), "there is no process {}", pid.0);
            threads.extend(own);
        }
        threads.sort_unstable();
        Ok(Self { online, cpus, pids, threads, is_per_thread: options.per_thread, starts_at_exec: command.is_some() })
    }

    pub fn is_of_cpus(&self) -> bool {
        self.pids.is_empty()
    }

    /// Where to open an event that works on these CPUs, for the recorded threads or else `for_all_tasks`.
    pub fn targets(&self, cpus: &[Cpu], for_all_tasks: bool) -> Vec<EventTarget> {
        let on_cpus = |thread| cpus.iter().map(move |&cpu| EventTarget { thread, ring: RingOwner::Cpu(cpu) });
        if for_all_tasks || self.is_of_cpus() {
            on_cpus(None).collect()
        } else if self.is_per_thread {
            self.threads.iter().map(|&tid| EventTarget { thread: Some(tid), ring: RingOwner::Thread(tid) }).collect()
        } else {
            self.threads.iter().flat_map(|&tid| on_cpus(Some(tid))).collect()
        }
    }
}

/// Reads a list such as `0-3,8`.
pub fn cpu_list(text: &str) -> Option<Vec<Cpu>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((first.parse().ok()?..=last.parse().ok()?).map(Cpu));
    }
    Some(cpus)
}
