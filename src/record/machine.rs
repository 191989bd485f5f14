//! What a recording says of the machine and of the recorder.

use std::fs;

use super::plan::RecordPlan;
use super::scope::{RecordScope, cpu_list};
use crate::perf_data::{Feature, NewFeatures};

pub fn describe_machine(plan: &RecordPlan, scope: &RecordScope) -> NewFeatures {
    let (mut features, system) = (NewFeatures::default(), rustix::system::uname());
    features.set_text(Feature::HOSTNAME, system.nodename().to_bytes());
    features.set_text(Feature::OS_RELEASE, system.release().to_bytes());
    features.set_text(Feature::ARCH, system.machine().to_bytes());
    features.set_text(Feature::VERSION, concat!("csdecode ", env!("CARGO_PKG_VERSION")).as_bytes());
    features.set_command_line(&Vec::from_iter(std::env::args_os().map(|argument| argument.into_encoded_bytes())));
    let present = fs::read_to_string("/sys/devices/system/cpu/present").ok().and_then(|text| cpu_list(&text));
    let available = present.iter().flatten().chain(&scope.online).map(|cpu| cpu.0 + 1).max().unwrap_or(1);
    features.set_cpu_counts(available, scope.online.len() as u32);
    if let Some(trace) = &plan.trace {
        features.set_pmu_name(trace.pmu.kind, trace.pmu.name.as_bytes());
    }
    if let Some(formats) = &plan.tracing_data {
        features.set(Feature::TRACING_DATA, formats);
    }
    features
}
