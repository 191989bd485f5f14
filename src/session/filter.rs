//! Which part of the execution a consumer gets. A filter acts on finished samples, so it never shifts their period.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashSet;

use crate::analysis::events::{sampled_mapping, thread_at};
use crate::analysis::function_name::{FunctionName, NearestNames};
use crate::base::{Address, Cpu, Pid, Tid};
use crate::code::{Location, Program};
use crate::perf_data::SampleRecord;

/// An empty list lets everything through. A sample must match every other list, in any one item.
#[derive(Debug, Default)]
pub struct Criteria {
    pub pids: Vec<Pid>,
    pub tids: Vec<Tid>,
    pub comms: Vec<String>,
    pub cpus: Vec<RangeInclusive<u32>>,
    /// Paths, or file names without a folder.
    pub dsos: Vec<String>,
    pub symbols: Vec<FunctionName>,
    /// Addresses that pass as if they were in one of `symbols`.
    pub addresses: Vec<RangeInclusive<Address>>,
    /// In nanoseconds.
    pub times: Vec<RangeInclusive<u64>>,
}

/// Applies criteria, and remembers which of them anything has matched.
#[derive(Debug, Default)]
pub struct Filter {
    criteria: Criteria,
    /// A bit for each [`Test`].
    matched: AtomicU8,
    /// The symbols that were tested before any matched.
    unmatched_symbols: Mutex<FxHashSet<String>>,
}

#[derive(Clone, Copy)]
enum Test {
    Pid,
    Tid,
    Comm,
    Cpu,
    Dso,
    Symbol,
    Time,
}

impl Filter {
    pub fn new(criteria: Criteria) -> Self {
        Self { criteria, ..Self::default() }
    }

    /// Whether everything passes.
    pub fn is_open(&self) -> bool {
        self.tests().next().is_none()
    }

    /// Whether [`Self::passes_location`] can fail.
    pub fn tests_locations(&self) -> bool {
        self.tests().any(|(test, _)| matches!(test, Test::Dso | Test::Symbol))
    }

    pub fn tests_times(&self) -> bool {
        !self.criteria.times.is_empty()
    }

    // The tests below are joined by `&` so that each one is tried, and one's failure is not blamed on another.

    /// `name` is the thread's, as it is printed.
    pub fn passes_thread(&self, pid: Pid, tid: Tid, name: &str) -> bool {
        let Criteria { pids, tids, comms, .. } = &self.criteria;
        (pids.is_empty() || self.record(Test::Pid, pids.contains(&pid)))
            & (tids.is_empty() || self.record(Test::Tid, tids.contains(&tid)))
            & (comms.is_empty() || self.record(Test::Comm, comms.iter().any(|comm| comm == name)))
    }

    pub fn passes_cpu(&self, cpu: Cpu) -> bool {
        let cpus = &self.criteria.cpus;
        cpus.is_empty() || self.record(Test::Cpu, cpus.iter().any(|range| range.contains(&cpu.0)))
    }

    #[inline]
    pub fn passes_time(&self, nanoseconds: u64) -> bool {
        let times = &self.criteria.times;
        times.is_empty() || self.record(Test::Time, times.iter().any(|range| range.contains(&nanoseconds)))
    }

    pub fn passes_location(&self, Location { address, loaded_image }: Location<'_>) -> bool {
        let Criteria { dsos, symbols, addresses, .. } = &self.criteria;
        let is_in_dso = || {
            let path = loaded_image.map_or("[unknown]", |loaded_image| loaded_image.name());
            dsos.iter().any(|dso| dso == path || path.rsplit('/').next() == Some(dso))
        };
        let is_in_symbol = || {
            let symbol =
                loaded_image.filter(|_| !symbols.is_empty()).and_then(|loaded_image| loaded_image.symbol(address));
            symbol.is_some_and(|symbol| self.passes_symbol(symbol.name))
                || addresses.iter().any(|range| range.contains(&address))
        };
        (dsos.is_empty() || self.record(Test::Dso, is_in_dso()))
            & (symbols.is_empty() && addresses.is_empty() || self.record(Test::Symbol, is_in_symbol()))
    }

    fn passes_symbol(&self, symbol: &str) -> bool {
        if !self.has_matched(Test::Symbol) {
            let mut seen = self.unmatched_symbols.lock().unwrap_or_else(PoisonError::into_inner);
            if !seen.contains(symbol) {
                seen.insert(symbol.to_owned());
            }
        }
        self.criteria.symbols.iter().any(|name| name.matches(symbol))
    }

    /// If none of its symbols has matched, the nearest to the first among those that were tested.
    pub fn nearest_symbols(&self) -> NearestNames {
        let seen = self.unmatched_symbols.lock().unwrap_or_else(PoisonError::into_inner);
        let unmatched = self.criteria.symbols.first().filter(|_| !self.has_matched(Test::Symbol));
        unmatched.map(|name| name.nearest(seen.iter().map(String::as_str))).unwrap_or_default()
    }

    /// Whether an ordinary sample passes. What its event did not record cannot be held against it.
    pub fn passes_record(&self, program: &Program, sample: &SampleRecord<'_>) -> bool {
        if self.is_open() {
            return true;
        }
        let thread = thread_at(&program.history, sample.thread, sample.moment);
        let location = || {
            let loaded_image =
                sampled_mapping(&program.history, sample).map(|mapping| &**program.loaded_image(mapping));
            Location { address: sample.ip.unwrap_or_default(), loaded_image }
        };
        self.passes_thread(thread.pid, thread.tid, &program.history.name(&thread))
            & sample.cpu.is_none_or(|cpu| self.passes_cpu(cpu))
            & sample.time.is_none_or(|time| self.passes_time(time))
            & (!self.tests_locations() || self.passes_location(location()))
    }

    /// The options that nothing has matched so far.
    pub fn unmatched(&self) -> impl Iterator<Item = &'static str> {
        self.tests().filter(|&(test, _)| !self.has_matched(test)).map(|(_, option)| option)
    }

    fn tests(&self) -> impl Iterator<Item = (Test, &'static str)> {
        let Criteria { pids, tids, comms, cpus, dsos, symbols, addresses, times } = &self.criteria;
        let all = [
            (Test::Pid, "--pid", pids.len()),
            (Test::Tid, "--tid", tids.len()),
            (Test::Comm, "--comms", comms.len()),
            (Test::Cpu, "--cpu", cpus.len()),
            (Test::Dso, "--dsos", dsos.len()),
            (
                Test::Symbol,
                if symbols.is_empty() { "--addr-range" } else { "--symbols" },
                symbols.len() + addresses.len(),
            ),
            (Test::Time, "--time", times.len()),
        ];
        all.into_iter().filter(|&(.., items)| items > 0).map(|(test, option, _)| (test, option))
    }

    #[inline]
    fn has_matched(&self, test: Test) -> bool {
        self.matched.load(Relaxed) & 1 << test as u8 != 0
    }

    #[inline]
    fn record(&self, test: Test, matches: bool) -> bool {
        if matches && !self.has_matched(test) {
            self.matched.fetch_or(1 << test as u8, Relaxed);
        }
        matches
    }
}
