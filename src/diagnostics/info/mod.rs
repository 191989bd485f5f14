//! What is in a recording, and why its output may be empty. The names of the fields are the keys of the JSON.

mod binaries;
mod kernel;

use serde::Serialize;

pub use self::binaries::Binary;
pub use self::kernel::PatchInfo;
use super::{Finding, findings, why_nothing_decoded};
use crate::analysis::code_stats::CodeStats;
use crate::base::{Escaped, Protocol, TraceId};
use crate::input::{Fragment, Recorder, Recording, SinkId, TraceScope, UnitId};
use crate::perf_data::Feature;
use crate::session::Outcome;

/// The description of a recording.
#[derive(Serialize)]
pub struct Info {
    pub recording: Provenance,
    pub events: Vec<EventInfo>,
    pub trace: TraceInfo,
    pub units: Vec<UnitInfo>,
    pub sources: Vec<SourceInfo>,
    pub binaries: Vec<Binary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_patches: Option<PatchInfo>,
    pub losses: Vec<Finding>,
    /// Why no instruction was decoded, if none was.
    pub why_empty: Option<String>,
    pub advice: Vec<String>,
}

/// What made the recording, where and how.
#[derive(Serialize)]
pub struct Provenance {
    pub recorder: &'static str,
    pub version: Option<String>,
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub architecture: Option<String>,
    pub command: Vec<String>,
    pub mode: Option<&'static str>,
    pub snapshot_mode: bool,
    /// What the input does not say, and was guessed or taken to be as usual.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
}

/// An event that was recorded.
#[derive(Serialize)]
pub struct EventInfo {
    pub name: String,
    pub samples: u64,
}

/// The totals of the trace.
#[derive(Serialize)]
pub struct TraceInfo {
    pub bytes: u64,
    pub fragments: usize,
    /// The bytes before each source's first sync point in each fragment.
    pub unsynced_bytes: u64,
    pub instructions: u64,
    pub branches: u64,
    pub lost_branches: u64,
    /// How often trace was off while a thread ran on, as in strobed trace.
    pub gaps: u64,
    /// What the timestamps count: `kernel`, `counter` or `none`.
    pub time: &'static str,
    /// Trace of another kind than CoreSight's.
    pub foreign: Option<String>,
}

/// One CPU's trace unit.
#[derive(Serialize)]
pub struct UnitInfo {
    pub cpu: u32,
    pub protocol: &'static str,
    pub trace_id: Option<u8>,
    pub options: Vec<&'static str>,
    pub instructions: u64,
}

/// The bytes under one trace ID in one sink.
#[derive(Serialize)]
pub struct SourceInfo {
    pub sink: u32,
    /// `None` for a trace unit that has no ID, as in Intel PT.
    pub trace_id: Option<u8>,
    pub bytes: u64,
    /// `cpu`, `other` for a known source that is not decoded, `padding` or `undeclared`.
    pub kind: &'static str,
    pub cpu: Option<u32>,
    pub name: Option<String>,
}

impl Info {
    pub fn new(stats: &CodeStats, outcome: &Outcome<'_>) -> Self {
        let Outcome { input: trace, totals, .. } = outcome;
        let losses = findings(outcome);
        let why_empty = trace.recording.why_no_trace().or_else(|| why_nothing_decoded(outcome).map(String::from));
        let recording = &trace.recording;
        let units = recording.units.iter().zip(stats.instructions_by_unit(&recording.units));
        let units = units.map(|(unit, instructions)| UnitInfo {
            cpu: unit.cpu.0,
            protocol: unit.protocol.name(),
            trace_id: unit.trace_id.map(|id| id.0),
            options: options(&unit.protocol),
            instructions,
        });
        let binaries = binaries::needed(trace, stats, totals);
        let mut advice: Vec<String> = Vec::new();
        let of_binaries = binaries.iter().filter(|binary| binary.samples > 0).map(|binary| &binary.advice);
        for step in losses.iter().map(|loss| &loss.advice).chain(of_binaries).flatten() {
            if !advice.contains(step) {
                advice.push(step.clone());
            }
        }
        Self {
            recording: provenance(recording),
            events: events(recording),
            trace: TraceInfo {
                bytes: recording.fragments.iter().map(|fragment| Fragment::len(fragment) as u64).sum(),
                fragments: recording.fragments.len(),
                unsynced_bytes: totals.unsynced_bytes,
                instructions: totals.instructions,
                branches: totals.atoms,
                lost_branches: totals.lost_atoms(),
                gaps: stats.gaps(&trace.program),
                time: match (trace.has_timestamps(), trace.has_kernel_time()) {
                    (false, _) => "none",
                    (true, false) => "counter",
                    (true, true) => "kernel",
                },
                foreign: recording.foreign_trace.map(|foreign| foreign.to_string()),
            },
            units: units.collect(),
            sources: totals.bytes.iter().map(|(&(sink, id), &bytes)| source(recording, sink, id, bytes)).collect(),
            binaries,
            kernel_patches: PatchInfo::new(trace, totals),
            losses,
            why_empty,
            advice,
        }
    }
}

fn provenance(recording: &Recording) -> Provenance {
    let (perf, string) = (recording.perf.as_ref(), |bytes: &[u8]| Escaped(bytes).to_string());
    let text = |feature| perf?.features.text(feature).map(string);
    Provenance {
        recorder: match recording.recorder {
            Recorder::Perf => "perf",
            Recorder::Simpleperf => "simpleperf",
            Recorder::Snapshot => "Arm snapshot",
            Recorder::Capture => "raw capture",
        },
        version: perf.and_then(|perf| perf.features.recorder_version()).map(string),
        host: text(Feature::HOSTNAME),
        kernel: text(Feature::OS_RELEASE),
        architecture: text(Feature::ARCH),
        command: perf.iter().flat_map(|perf| perf.features.command_line()).map(string).collect(),
        mode: perf.and_then(|perf| perf.mode).map(|mode| match mode {
            TraceScope::PerThread => "per-thread",
            TraceScope::PerCpu => "per-cpu",
            TraceScope::SystemWide => "system-wide",
        }),
        snapshot_mode: perf.is_some_and(|perf| perf.is_snapshot),
        assumptions: recording.assumptions.clone(),
    }
}

fn events(recording: &Recording) -> Vec<EventInfo> {
    let Some(perf) = &recording.perf else { return Vec::new() };
    let formats = perf.formats();
    let mut events: Vec<_> =
        perf.events.iter().map(|event| EventInfo { name: event.shown_name(&formats), samples: 0 }).collect();
    perf.unsorted_samples().for_each(|sample| events[sample.event].samples += 1);
    events
}

/// Under the names that `perf record -e cs_etm/NAME/` or `-e intel_pt/NAME/` knows them by.
fn options(protocol: &Protocol) -> Vec<&'static str> {
    if let Protocol::IntelPt(unit) = protocol {
        let all = [
            (unit.has_tsc, "tsc"),
            (unit.mtc_period.is_some(), "mtc"),
            (unit.has_cyc, "cyc"),
            (unit.has_uncompressed_returns, "noretcomp"),
        ];
        return all.into_iter().filter_map(|(is_on, name)| is_on.then_some(name)).collect();
    }
    let all = [
        (protocol.has_context_id(), "contextid1"),
        (protocol.has_thread_in_vmid(), "contextid2"),
        (protocol.has_timestamps(), "timestamp"),
        (protocol.has_cycle_counts(), "cycacc"),
        (protocol.has_return_stack(), "retstack"),
        (protocol.has_branch_broadcast(), "branch_broadcast"),
    ];
    all.into_iter().filter(|option| option.0).map(|(_, name)| name).collect()
}

fn source(recording: &Recording, sink: SinkId, id: TraceId, bytes: u64) -> SourceInfo {
    let declared = &recording.sinks[sink.0 as usize];
    let mut units = declared.units.iter().map(|&UnitId(unit)| &recording.units[unit as usize]);
    let cpu = units
        .find(|unit| unit.trace_id.unwrap_or_default() == id && (unit.trace_id.is_some() || declared.units.len() == 1));
    let other = declared.other_sources.iter().find(|source| source.0 == id);
    let kind = match (cpu, other) {
        (Some(_), _) => "cpu",
        (_, Some(_)) => "other",
        _ if id.can_be_a_source() => "undeclared",
        _ => "padding",
    };
    let name = other.map(|(_, name)| Escaped(name.as_bytes()).to_string());
    let trace_id = cpu.map_or(Some(id), |unit| unit.trace_id).map(|id| id.0);
    SourceInfo { sink: sink.0, trace_id, bytes, kind, cpu: cpu.map(|unit| unit.cpu.0), name }
}
