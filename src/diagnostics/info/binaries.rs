//! The binaries that the trace and the samples need, and what became of each.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::code_stats::CodeStats;
use crate::analysis::events::sampled_mapping;
use crate::base::Escaped;
use crate::code::Program;
use crate::decode::DecodeInput;
use crate::diagnostics::code_advice::advice_on_missing_code;
use crate::process::MappingId;
use crate::queue::DecodeTotals;

/// A binary that the recording needs.
#[derive(Default, Serialize)]
pub struct Binary {
    pub name: String,
    /// The one in the recording.
    pub build_id: Option<String>,
    /// The file that was used.
    pub found: Option<String>,
    /// Why none was.
    pub problem: Option<String>,
    pub instructions: u64,
    pub branches: u64,
    /// Branches in the trace that could not be followed for the lack of it, or for its not fitting.
    pub lost_branches: u64,
    /// Ordinary samples whose `ip` is in it.
    pub samples: u64,
    #[serde(skip)]
    pub advice: Option<String>,
}

/// How much depends on one mapping.
#[derive(Default)]
struct MappingUse {
    instructions: u64,
    branches: u64,
    lost_branches: u64,
    samples: u64,
}

/// Those on which most depends come first.
pub fn needed(trace: &DecodeInput, stats: &CodeStats, totals: &DecodeTotals) -> Vec<Binary> {
    let (program, mut by_mapping) = (&trace.program, BTreeMap::<MappingId, MappingUse>::new());
    for (mapping, decoded) in stats.by_mapping(program) {
        let usage = by_mapping.entry(mapping).or_default();
        usage.instructions += decoded.instructions;
        usage.branches += decoded.branches;
    }
    for (mapping, amount) in totals.losses.iter().filter_map(|(&(_, mapping), amount)| Some((mapping?, amount))) {
        by_mapping.entry(mapping).or_default().lost_branches += amount.atoms;
    }
    let samples = trace.recording.perf.iter().flat_map(|perf| perf.unsorted_samples());
    for mapping in samples.filter_map(|sample| sampled_mapping(&program.history, &sample)) {
        by_mapping.entry(mapping).or_default().samples += 1;
    }

    let mut binaries = BTreeMap::new();
    for (mapping, MappingUse { instructions, branches, lost_branches, samples }) in by_mapping {
        let new = describe(program, mapping);
        let sum = binaries.entry((new.name.clone(), new.build_id.clone(), new.found.clone())).or_insert(new);
        sum.instructions += instructions;
        sum.branches += branches;
        sum.lost_branches += lost_branches;
        sum.samples += samples;
    }
    let mut binaries: Vec<_> = binaries.into_values().collect();
    binaries.sort_by_key(|binary| std::cmp::Reverse((binary.branches + binary.lost_branches, binary.samples)));
    binaries
}

fn describe(program: &Program, mapping: MappingId) -> Binary {
    let loaded_image = program.loaded_image(mapping);
    let image = loaded_image.file();
    Binary {
        name: loaded_image.name().into(),
        build_id: loaded_image.mapping().build_id.map(|id| id.to_string()),
        found: image.ok().map(|image| Escaped::path(image.path()).to_string()),
        problem: image.err().map(ToString::to_string),
        advice: image.err().map(|missing| advice_on_missing_code(missing, loaded_image)),
        ..Binary::default()
    }
}
