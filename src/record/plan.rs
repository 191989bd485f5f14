//! Turns the options into the events to open.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::address_filter::{is_address_filter, translate};
use super::event_spec::TraceSpec;
use super::intel_pt::{PtCollection, SwitchRecords};
use super::pmu::{Pmu, PmuConfig};
use super::scope::RecordScope;
use super::tracepoints::{Tracefs, Tracepoint};
use super::{EventSpec, RecordOptions, coresight, intel_pt};
use crate::base::Cpu;
use crate::perf_data::{AuxTraceKind, PerfEvent, SampleType, TimeConvRecord, attr_flag, attr_offset};

/// The size of `perf_event_attr` in Linux 6.3. Older kernels take it as long as the fields that they lack are 0.
pub const ATTR_SIZE: usize = 136;
/// The software event that counts nothing, and is opened for its records about threads and mappings.
const DUMMY: u64 = 9;
/// The bit of `read_format` that asks how many records were lost.
pub const READ_LOST: u64 = 1 << 4;

const CORESIGHT: &str = "cs_etm";
const INTEL_PT: &str = "intel_pt";

/// What an event is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventRole {
    Trace,
    Tracepoint,
    SideBand,
}

/// An event, and where and how to open it.
pub struct PlannedEvent {
    pub event: PerfEvent,
    pub role: EventRole,
    pub cpus: Vec<Cpu>,
    pub filter: Option<String>,
}

/// The trace unit's part of a plan.
pub struct TracePlan {
    pub pmu: Pmu,
    config: PmuConfig,
    cpus: Vec<Cpu>,
    address_filter: String,
    pub ring_size: usize,
    pub is_snapshot: bool,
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
        let trace_size = options.buffers.trace.unwrap_or(if is_root { 4 << 20 } else { 128 << 10 });
        let mut plan = Self { events: Vec::new(), trace: None, ring_size, tracing_data: None };
        let (addresses, expressions): (Vec<_>, Vec<_>) =
            options.filters.iter().map(String::as_str).partition(|filter| is_address_filter(filter));

        let devices = sys.join("bus/event_source/devices");
        if let Some(spec) = trace_spec(&options.events, &devices)? {
            let address_filter = if addresses.is_empty() { String::new() } else { translate(&addresses.join(","))? };
            let pmu = Pmu::find(&devices, &spec.pmu).with_context(|| no_such_pmu(&spec.pmu))?;
            let mut cpus = scope.cpus.clone();
            let config = if pmu.name == CORESIGHT {
                cpus.retain(|&cpu| coresight::has_unit(&pmu, cpu));
                ensure!(!cpus.is_empty(), "no chosen CPU has an ETMv4 or ETE unit; record ETMv3 and PTM with perf");
                coresight::configure(&pmu, &spec.terms, &cpus, scope.is_per_thread)?
            } else {
                intel_pt::configure(&pmu, &spec.terms)?
            };
            let is_snapshot = options.snapshot.is_some();
            plan.add_trace(
                &spec,
                TracePlan { pmu, config, cpus, address_filter, ring_size: trace_size, is_snapshot },
                scope,
            );
        }
        if plan.trace.is_none() {
            ensure!(addresses.is_empty(), "an address filter is for trace, and only tracepoints are recorded");
            ensure!(options.snapshot.is_none(), "-S is for trace, and only tracepoints are recorded");
        }
        plan.add_tracepoints(&options.events, &expressions, scope, sys)?;
        plan.add_side_band(scope);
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
}

impl TracePlan {
    /// Whether the head of an overwritten ring is an offset in it, and so does not count how often it has wrapped.
    pub fn head_wraps(&self) -> bool {
        self.pmu.name == INTEL_PT
    }

    /// The kind and the words of the AUXTRACE_INFO record.
    pub fn describe(&self, scope: &RecordScope, time: Option<TimeConvRecord>) -> Result<(AuxTraceKind, Vec<u64>)> {
        let Self { pmu, config, cpus, address_filter, is_snapshot, .. } = self;
        if pmu.name == CORESIGHT {
            return Ok((AuxTraceKind::CORESIGHT, coresight::describe(pmu, config, cpus, *is_snapshot)?));
        }
        let switches = match scope {
            _ if scope.is_per_thread => SwitchRecords::None,
            _ if scope.is_of_cpus() => SwitchRecords::OfCpus,
            _ => SwitchRecords::OfThreads,
        };
        let is_per_cpu = !scope.is_per_thread;
        let collection = PtCollection { time, switches, is_snapshot: *is_snapshot, is_per_cpu, address_filter };
        Ok((AuxTraceKind::INTEL_PT, intel_pt::describe(pmu, &collection)))
    }
}

/// The recorder is woken when a ring is a quarter full.
fn watermark(ring_size: usize) -> [u8; 4] {
    u32::try_from(ring_size / 4).unwrap_or(u32::MAX).to_le_bytes()
}

/// The trace event that was named, or with no events at all, user mode on the machine's own trace unit.
fn trace_spec(specs: &[EventSpec], devices: &Path) -> Result<Option<TraceSpec>> {
    if specs.is_empty() {
        let pmu = [CORESIGHT, INTEL_PT].into_iter().find(|pmu| devices.join(pmu).exists()).context(
            "this machine offers neither CoreSight nor Intel PT, as a virtual machine seldom does. \
             On Arm, load the coresight drivers; or name tracepoints with -e",
        )?;
        return Ok(Some(TraceSpec {
            text: format!("{pmu}//u"),
            pmu: pmu.into(),
            terms: String::new(),
            modifiers: "u".into(),
        }));
    }
    let mut named = specs.iter().filter_map(|spec| if let EventSpec::Trace(trace) = spec { Some(trace) } else { None });
    match (named.next(), named.next()) {
        (Some(spec), _) if ![CORESIGHT, INTEL_PT].contains(&&*spec.pmu) => {
            bail!("{} is not recorded; cs_etm, intel_pt and tracepoints are", spec.pmu)
        }
        (_, Some(_)) => bail!("only one trace event can be recorded at a time"),
        (spec, None) => Ok(spec.cloned()),
    }
}

fn no_such_pmu(name: &str) -> String {
    let remedy = if name == CORESIGHT {
        "it needs an Arm core with a trace unit, firmware that describes it, and the drivers coresight, \
         coresight-etm4x and coresight-tmc or coresight-trbe"
    } else {
        "it needs an Intel processor from Broadwell on, and a virtual machine seldom has it"
    };
    format!("this machine has no {name} PMU: {remedy}")
}
