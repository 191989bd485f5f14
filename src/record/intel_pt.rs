//! The options of Intel PT, and what a decoder must know of the processor.

use anyhow::{Result, ensure};

use super::pmu::{Pmu, PmuConfig};
use crate::perf_data::TimeConvRecord;
use crate::platform::recording::tsc_to_crystal_ratio;

/// Each term that needs a capability, with that capability.
const FEATURES: [(&str, &str); 7] = [
    ("mtc", "mtc"),
    ("cyc", "psb_cyc"),
    ("psb_period", "psb_cyc"),
    ("ptw", "ptwrite"),
    ("pwr_evt", "power_event_trace"),
    ("event", "event_trace"),
    ("notnt", "tnt_disable"),
];

/// Each term that takes only some values, with the capability that has a bit for each of them.
const CHOICES: [(&str, &str); 3] =
    [("mtc_period", "mtc_periods"), ("psb_period", "psb_periods"), ("cyc_thresh", "cycle_thresholds")];

/// It gives a sync point every 16 KiB, and a time packet every eight ticks of the crystal.
const USUAL_PERIOD: u64 = 3;

fn allowed_values(pmu: &Pmu, capability: &str) -> impl Iterator<Item = u64> {
    let mask = pmu.capability(capability);
    (0..64).filter(move |bit| mask >> bit & 1 == 1)
}

/// The configuration for the user's terms, with timestamps and branches unless they say otherwise.
pub fn configure(pmu: &Pmu, terms: &str) -> Result<PmuConfig> {
    let mut config = PmuConfig::default();
    let usual =
        |capability| allowed_values(pmu, capability).min_by_key(|&it| (it > USUAL_PERIOD, it.abs_diff(USUAL_PERIOD)));
    for term in ["tsc", "pt", "branch"] {
        pmu.set_default(&mut config, term, 1)?;
    }
    if let Some(period) = usual("mtc_periods").filter(|_| pmu.capability("mtc") != 0) {
        pmu.set_default(&mut config, "mtc", 1)?;
        pmu.set_default(&mut config, "mtc_period", period)?;
    }
    if let Some(period) = usual("psb_periods").filter(|_| pmu.capability("psb_cyc") != 0) {
        pmu.set_default(&mut config, "psb_period", period)?;
    }
    pmu.apply(&mut config, terms)?;

    for (term, capability) in FEATURES {
        let is_usable = pmu.value(&config, term) == 0 || pmu.capability(capability) != 0;
        ensure!(is_usable, "this processor's Intel PT lacks '{term}'; leave that term out");
    }
    for (term, capability) in CHOICES {
        let (value, allowed) = (pmu.value(&config, term), Vec::from_iter(allowed_values(pmu, capability)));
        ensure!(value == 0 || allowed.contains(&value), "this processor takes one of {allowed:?} for '{term}'");
    }
    Ok(config)
}

/// Which records tell of context switches.
#[derive(Clone, Copy)]
pub enum SwitchRecords {
    None = 0,
    OfThreads = 2,
    OfCpus = 3,
}

/// How the trace is collected.
pub struct PtCollection<'a> {
    pub time: Option<TimeConvRecord>,
    pub switches: SwitchRecords,
    pub is_snapshot: bool,
    pub is_per_cpu: bool,
    pub address_filter: &'a str,
}

/// The words of the AUXTRACE_INFO record.
pub fn describe(pmu: &Pmu, collection: &PtCollection<'_>) -> Vec<u64> {
    let (numerator, denominator) = tsc_to_crystal_ratio();
    let mut words = vec![pmu.kind.into()];
    words.extend(collection.time.map_or([0; 4], |time| [time.shift, time.multiplier, time.zero, 1]));
    words.extend([pmu.mask("tsc"), pmu.mask("noretcomp"), collection.switches as u64]);
    words.extend([collection.is_snapshot, collection.is_per_cpu].map(u64::from));
    words.extend([pmu.mask("mtc"), pmu.mask("mtc_period"), numerator.into(), denominator.into(), pmu.mask("cyc")]);
    words.extend([pmu.number("max_nonturbo_ratio").unwrap_or(0), collection.address_filter.len() as u64]);
    if !collection.address_filter.is_empty() {
        let mut text = collection.address_filter.as_bytes().to_vec();
        text.resize((text.len() + 1).next_multiple_of(8), 0);
        words.extend(text.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    }
    words.push(pmu.capability("event_trace"));
    words
}
