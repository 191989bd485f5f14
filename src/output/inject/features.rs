//! The feature sections of the output.

use std::collections::BTreeMap;

use super::events::OutputEvents;
use crate::base::{Mapping, MappingKind};
use crate::input::{Change, PerfData, Recording};
use crate::perf_data::{BuildIdRecord, CpuMode, Feature, NewFeatures};

/// What describes the machine, the command line, the PMUs and the clock. The other sections
/// describe the trace, the file's own layout, or events by their places.
const STILL_TRUE: [Feature; 14] = [
    Feature::HOSTNAME,
    Feature::OS_RELEASE,
    Feature::VERSION,
    Feature::ARCH,
    Feature::NR_CPUS,
    Feature::CPU_DESCRIPTION,
    Feature::CPU_ID,
    Feature::TOTAL_MEMORY,
    Feature::CMDLINE,
    Feature::CPU_TOPOLOGY,
    Feature::NUMA_TOPOLOGY,
    Feature::PMU_MAPPINGS,
    Feature::CLOCK_ID,
    Feature::CLOCK_DATA,
];

pub fn of(recording: &Recording, perf: &PerfData, events: &OutputEvents) -> NewFeatures {
    let mut features = NewFeatures::default();
    // simpleperf does not count the CPUs, and perf warns without it. The recording's own count replaces this one.
    let cpus = recording.units.iter().map(|unit| unit.cpu.0.saturating_add(1)).max().unwrap_or(1);
    features.set_cpu_counts(cpus, cpus);
    for feature in STILL_TRUE.into_iter().chain(events.keeps_samples().then_some(Feature::TRACING_DATA)) {
        if let Some(section) = perf.features.get(feature).filter(|section| !section.is_empty()) {
            features.set(feature, section);
        }
    }
    add_build_ids(recording, &mut features);
    if events.options.sampling.period.is_some() && events.options.sampling.history.is_some() {
        features.set(Feature::BRANCH_STACK, &[]);
    }
    features
}

/// The mode and the name that a mapping has in the list of build IDs.
fn listed_as(mapping: &Mapping) -> (CpuMode, &[u8]) {
    let path = &*mapping.path;
    match mapping.kind {
        MappingKind::Kernel => (CpuMode::Kernel, path.split_inclusive(|&byte| byte == b']').next().unwrap_or(path)),
        MappingKind::Module => (CpuMode::Kernel, path),
        _ => (CpuMode::User, path),
    }
}

/// Lists the first build ID that each binary was mapped with.
fn add_build_ids(recording: &Recording, features: &mut NewFeatures) {
    let mut binaries = BTreeMap::new();
    for entry in &recording.side_band {
        if let Change::Map(mapping) = &entry.change
            && let Some(id) = mapping.build_id
        {
            binaries.entry(listed_as(mapping)).or_insert(id);
        }
    }
    for ((mode, path), id) in binaries {
        features.add_build_id(&BuildIdRecord { mode, id: Some(id), path });
    }
}
