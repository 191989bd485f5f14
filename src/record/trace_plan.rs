//! Chooses the machine's trace unit, and how it is set up.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::address_filter::translate;
use super::event_spec::TraceSpec;
use super::intel_pt::{PtCollection, SwitchRecords};
use super::pmu::{Pmu, PmuConfig};
use super::scope::RecordScope;
use super::{EventSpec, coresight, intel_pt};
use crate::base::Cpu;
use crate::perf_data::{AuxTraceKind, TimeConvRecord};

const CORESIGHT: &str = "cs_etm";
const INTEL_PT: &str = "intel_pt";

/// What the options ask of the trace.
pub struct TraceRequest<'a> {
    pub spec: &'a TraceSpec,
    /// The address filters, as the user wrote them.
    pub filters: &'a [&'a str],
    pub ring_size: usize,
    pub is_snapshot: bool,
}

/// The trace unit's part of a plan.
pub struct TracePlan {
    pub pmu: Pmu,
    pub config: PmuConfig,
    /// Those of the chosen CPUs that have a trace unit.
    pub cpus: Vec<Cpu>,
    /// As the kernel takes it. It is empty if all code is traced.
    pub address_filter: String,
    pub ring_size: usize,
    pub is_snapshot: bool,
}

impl TracePlan {
    /// `devices` is the folder of PMUs in sysfs.
    pub fn new(request: &TraceRequest<'_>, scope: &RecordScope, devices: &Path) -> Result<Self> {
        let &TraceRequest { spec, filters, ring_size, is_snapshot } = request;
        let address_filter = if filters.is_empty() { String::new() } else { translate(&filters.join(","))? };
        let pmu = Pmu::find(devices, &spec.pmu).with_context(|| no_such_pmu(&spec.pmu))?;
        let mut cpus = scope.cpus.clone();
        let config = if pmu.name == CORESIGHT {
            cpus.retain(|&cpu| coresight::has_unit(&pmu, cpu));
            ensure!(!cpus.is_empty(), "no chosen CPU has an ETMv4 or ETE unit; record ETMv3 and PTM with perf");
            coresight::configure(&pmu, &spec.terms, &cpus, scope.is_per_thread)?
        } else {
            intel_pt::configure(&pmu, &spec.terms)?
        };
        Ok(Self { pmu, config, cpus, address_filter, ring_size, is_snapshot })
    }

    pub fn is_intel_pt(&self) -> bool {
        self.pmu.name == INTEL_PT
    }

    /// Whether the head of an overwritten ring is an offset in it, and so does not count how often it has wrapped.
    pub fn head_wraps(&self) -> bool {
        self.is_intel_pt()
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

/// The trace event that was named, or with no events at all, user mode on the machine's own trace unit.
pub fn trace_spec(specs: &[EventSpec], devices: &Path) -> Result<Option<TraceSpec>> {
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
