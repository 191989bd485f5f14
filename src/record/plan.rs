//! Turns the options into the events to open.

use std::path::Path;

use anyhow::{Result, ensure};

use super::address_filter::is_address_filter;
use super::event_spec::TraceSpec;
use super::scope::RecordScope;
use super::trace_plan::{TracePlan, TraceRequest, trace_spec};
use super::tracepoints::{Tracefs, Tracepoint};
use super::{EventSpec, RecordOptions};
use crate::base::Cpu;
use crate::perf_data::{PerfEvent, SampleType, attr_flag, attr_offset};

/// The size of `perf_event_attr` in Linux 6.3. Older kernels take it as long as the fields that they lack are 0.
pub const ATTR_SIZE: usize = 136;
/// The software event that counts nothing, and is opened for its records about threads and mappings.
const DUMMY: u64 = 9;
/// The bit of `read_format` that asks how many records were lost.
pub const READ_LOST: u64 = 1 << 4;

/// What an event is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventRole {
    Trace,
    Tracepoint,
    SideBand,
    /// The changes that any task makes to the kernel's code, while only some tasks are traced.
    KernelChanges,
}

/// An event, and where and how to open it.
pub struct PlannedEvent {
    pub event: PerfEvent,
    pub role: EventRole,
    pub cpus: Vec<Cpu>,
    pub filter: Option<String>,
}

/// All that is to be opened. The trace event comes first, since a ring's AUX area is its owner's.
pub struct RecordPlan {
    pub events: Vec<PlannedEvent>,
    pub trace: Option<TracePlan>,
    pub ring_size: usize,
    pub tracing_data: Option<Vec<u8>>,
}

fn set_field(event: &mut PerfEvent, offset: usize, bytes: &[u8]) {
    event.attr[offset..offset + bytes.len()].copy_from_slice(bytes);
}

impl RecordPlan {
    /// `sys` is where sysfs is mounted.
    pub fn new(options: &RecordOptions, scope: &RecordScope, sys: &Path) -> Result<Self> {
        // Without privilege, both rings of a CPU must fit in the 516 KiB that may be locked for each.
        let is_root = rustix::process::geteuid().is_root();
        let ring_size = options.buffers.records.unwrap_or(if is_root { 2 << 20 } else { 256 << 10 });
        let mut plan = Self { events: Vec::new(), trace: None, ring_size, tracing_data: None };
        let (addresses, expressions): (Vec<_>, Vec<_>) =
            options.filters.iter().map(String::as_str).partition(|filter| is_address_filter(filter));

        let devices = sys.join("bus/event_source/devices");
        if let Some(spec) = trace_spec(&options.events, &devices)? {
            let ring_size = options.buffers.trace.unwrap_or(if is_root { 4 << 20 } else { 128 << 10 });
            let request =
                TraceRequest { spec: &spec, filters: &addresses, ring_size, is_snapshot: options.snapshot.is_some() };
            plan.add_trace(&spec, TracePlan::new(&request, scope, &devices)?, scope);
        }
        if plan.trace.is_none() {
            ensure!(addresses.is_empty(), "an address filter is for trace, and only tracepoints are recorded");
            ensure!(options.snapshot.is_none(), "-S is for trace, and only tracepoints are recorded");
        }
        plan.add_tracepoints(&options.events, &expressions, scope, sys)?;
        plan.add_side_band(scope);
        // Whoever may read kcore may also watch whole CPUs. Only an x86 kernel tells of its patches.
        let is_intel_pt = plan.trace.as_ref().is_some_and(TracePlan::is_intel_pt);
        if options.kcore && is_intel_pt && plan.covers_kernel() && !scope.is_of_cpus() && !scope.is_per_thread {
            plan.add_kernel_changes(scope);
        }
        Ok(plan)
    }

    /// Whether any event records what the kernel runs.
    pub fn covers_kernel(&self) -> bool {
        self.events.iter().any(|planned| planned.event.flags & attr_flag::EXCLUDE_KERNEL == 0)
    }

    fn new_event(&self, name: &str, pmu_type: u32, config: u64, scope: &RecordScope) -> PerfEvent {
        use SampleType as S;
        let mut flags = attr_flag::DISABLED | attr_flag::SAMPLE_ID_ALL | attr_flag::WATERMARK;
        if scope.starts_at_exec {
            flags |= attr_flag::ENABLE_ON_EXEC;
        }
        if !scope.is_per_thread && !scope.is_of_cpus() {
            flags |= attr_flag::INHERIT;
        }
        let mut event = PerfEvent {
            attr: vec![0; ATTR_SIZE],
            pmu_type,
            config,
            period: 1,
            sample_type: S::IDENTIFIER | S::IP | S::TID | S::TIME | S::CPU,
            read_format: READ_LOST,
            flags,
            name: Some(name.into()),
            ..PerfEvent::default()
        };
        set_field(&mut event, attr_offset::WAKEUP_WATERMARK, &watermark(self.ring_size));
        event
    }

    fn add_trace(&mut self, spec: &TraceSpec, trace: TracePlan, scope: &RecordScope) {
        let mut event = self.new_event(&spec.text, trace.pmu.kind, trace.config.words[0], scope);
        event.flags |= PerfEvent::exclusions_for(&spec.modifiers);
        for (offset, word) in attr_offset::MORE_CONFIG.into_iter().zip(&trace.config.words[1..]) {
            set_field(&mut event, offset, &word.to_le_bytes());
        }
        if !trace.is_snapshot {
            set_field(&mut event, attr_offset::AUX_WATERMARK, &watermark(trace.ring_size));
        }
        let filter = Some(trace.address_filter.clone()).filter(|filter| !filter.is_empty());
        self.events.push(PlannedEvent { event, role: EventRole::Trace, cpus: trace.cpus.clone(), filter });
        self.trace = Some(trace);
    }

    fn add_tracepoints(
        &mut self,
        specs: &[EventSpec],
        filters: &[&str],
        scope: &RecordScope,
        sys: &Path,
    ) -> Result<()> {
        let patterns =
            specs.iter().filter_map(|spec| if let EventSpec::Tracepoints(it) = spec { Some(it) } else { None });
        let patterns: Vec<_> = patterns.collect();
        if patterns.is_empty() {
            ensure!(filters.is_empty(), "a filter for trace starts with filter, start, stop or tracestop");
            return Ok(());
        }
        let tracefs = Tracefs::find(sys)?;
        let mut tracepoints: Vec<Tracepoint> = Vec::new();
        for pattern in patterns {
            let mut found = tracefs.matching(pattern)?;
            found.retain(|new| tracepoints.iter().all(|known| known.id != new.id));
            tracepoints.extend(found);
        }
        let filter = (!filters.is_empty()).then(|| format!("({})", filters.join(") && (")));
        for Tracepoint { system, name, id, .. } in &tracepoints {
            let mut event = self.new_event(&format!("{system}:{name}"), PerfEvent::TRACEPOINT, *id, scope);
            event.sample_type |= SampleType::RAW | SampleType::PERIOD;
            let (role, cpus) = (EventRole::Tracepoint, scope.cpus.clone());
            self.events.push(PlannedEvent { event, role, cpus, filter: filter.clone() });
        }
        self.tracing_data = Some(tracefs.describe(&tracepoints));
        Ok(())
    }

    /// It is opened on all CPUs, since a thread may get its name or a mapping on any of them.
    fn add_side_band(&mut self, scope: &RecordScope) {
        use attr_flag::{BPF_EVENT, BUILD_ID, COMM, COMM_EXEC, CONTEXT_SWITCH, KSYMBOL, MMAP, MMAP2, TASK, TEXT_POKE};
        let mut event = self.new_event("dummy:u", PerfEvent::SOFTWARE, DUMMY, scope);
        event.flags |= PerfEvent::exclusions_for("u") | MMAP | MMAP2 | BUILD_ID | COMM | COMM_EXEC | TASK;
        if self.trace.is_some() && !scope.is_per_thread {
            event.flags |= CONTEXT_SWITCH;
        }
        if self.covers_kernel() {
            event.flags |= KSYMBOL | BPF_EVENT;
        }
        if self.covers_kernel() && self.trace.is_some() {
            event.flags |= TEXT_POKE;
        }
        self.events.push(PlannedEvent { event, role: EventRole::SideBand, cpus: scope.online.clone(), filter: None });
    }

    /// Takes the records about the kernel's code from the side-band event, which hears only what the traced tasks do.
    fn add_kernel_changes(&mut self, scope: &RecordScope) {
        use attr_flag::{BPF_EVENT, DISABLED, ENABLE_ON_EXEC, INHERIT, KSYMBOL, TEXT_POKE};
        const CHANGES: u64 = TEXT_POKE | KSYMBOL | BPF_EVENT;
        self.events.iter_mut().for_each(|planned| planned.event.flags &= !CHANGES);
        let mut event = self.new_event("dummy:u", PerfEvent::SOFTWARE, DUMMY, scope);
        event.flags &= !(DISABLED | ENABLE_ON_EXEC | INHERIT);
        event.flags |= PerfEvent::exclusions_for("u") | CHANGES;
        self.events.push(PlannedEvent {
            event,
            role: EventRole::KernelChanges,
            cpus: scope.online.clone(),
            filter: None,
        });
    }
}

/// The recorder is woken when a ring is a quarter full.
fn watermark(ring_size: usize) -> [u8; 4] {
    u32::try_from(ring_size / 4).unwrap_or(u32::MAX).to_le_bytes()
}
