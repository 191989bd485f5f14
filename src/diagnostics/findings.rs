//! What a decode lost, why, and what to do about it.

use std::collections::BTreeMap;

use super::advice::{advice_on_missing_code, advice_on_wrong_code, general_advice};
use crate::base::TraceId;
use crate::code::Program;
use crate::decode::DecodeInput;
use crate::input::{Recording, SinkId};
use crate::process::MappingId;
use crate::queue::{LossAmount, LossCause};
use crate::session::Outcome;

/// One kind of loss.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    /// A short name for scripts.
    pub cause: &'static str,
    /// The binary that is to blame, if one is.
    pub binary: Option<String>,
    /// `None` if the loss is in the input, rather than in following its trace.
    #[serde(flatten)]
    pub amount: Option<LossAmount>,
    pub what: String,
    pub advice: Option<String>,
}

fn of_input(cause: &'static str, what: String, advice: Option<&str>) -> Finding {
    Finding { cause, binary: None, amount: None, what, advice: advice.map(Into::into) }
}

/// The losses that show without decoding.
pub fn input_findings(recording: &Recording) -> Vec<Finding> {
    recording.defects.iter().map(|defect| of_input("input", defect.to_string(), None)).collect()
}

/// All losses: those of the input first, then the largest.
pub fn findings(Outcome { input: trace, totals, .. }: &Outcome<'_>) -> Vec<Finding> {
    let DecodeInput { recording, program, .. } = trace;
    let mut findings = input_findings(recording);

    if let unsure @ 1.. = trace.fragments_of_ambiguous_threads(totals) {
        let what = format!(
            "in {unsure} of {} fragments several threads ran on a CPU, and the trace has neither context IDs nor \
             kernel time to tell them apart, so it is all charged to the last one",
            recording.fragments.len()
        );
        findings.push(of_input("unsure-thread", what, Some("record with `cs_etm/contextid/` or with --per-thread")));
    }

    let undeclared: Vec<_> =
        totals.bytes.iter().filter(|(source, _)| is_undeclared(recording, source.0, source.1)).collect();
    if !undeclared.is_empty() {
        let bytes: u64 = undeclared.iter().map(|(_, bytes)| **bytes).sum();
        let ids: Vec<_> = undeclared.iter().take(4).map(|((_, id), _)| format!("{:#x}", id.0)).collect();
        let more = if undeclared.len() > ids.len() { ", ..." } else { "" };
        let what = format!("{bytes} bytes have trace IDs that no CPU declared ({}{more})", ids.join(", "));
        findings.push(of_input("undeclared-id", what, Some("another source shared the sink, or frames are damaged")));
    }

    let is_cut = recording.is_cut();
    // One binary is mapped by many processes, and is reported once.
    let mut grouped = BTreeMap::new();
    for (&(cause, mapping), amount) in &totals.losses {
        let mut finding = explain(program, cause, mapping);
        if cause == LossCause::Truncated && is_cut {
            finding.advice = Some("copy the file again, if the original is whole".into());
        }
        if cause == LossCause::Unmapped && recording.perf.is_none() {
            finding.advice = Some("add a memory dump of that code to the snapshot".into());
        }
        let sum = grouped.entry(finding.what.clone()).or_insert(finding).amount.get_or_insert_default();
        sum.times += amount.times;
        sum.atoms += amount.atoms;
    }
    let mut followed: Vec<_> = grouped.into_values().collect();
    followed.sort_by_key(|finding| std::cmp::Reverse(finding.amount.map(|amount| (amount.atoms, amount.times))));
    findings.extend(followed);
    findings
}

/// Whether a trace ID could be a source's, though the recording names no such source.
fn is_undeclared(recording: &Recording, sink: SinkId, id: TraceId) -> bool {
    let declared = &recording.sinks[sink.0 as usize];
    id.can_be_a_source()
        && !declared.units.iter().any(|unit| recording.units[unit.0 as usize].trace_id == Some(id))
        && !declared.other_sources.iter().any(|source| source.0 == id)
}

fn explain(program: &Program, cause: LossCause, mapping: Option<MappingId>) -> Finding {
    let loaded_image = mapping.map(|mapping| program.loaded_image(mapping));
    let (mut what, mut advice) = (cause.to_string(), general_advice(cause).map(String::from));
    if let Some(loaded_image) = loaded_image {
        let build_id = loaded_image.mapping().build_id.map(|id| format!(" (build ID {id})")).unwrap_or_default();
        what = format!("{what}: {}{build_id}", loaded_image.name());
        match loaded_image.image() {
            Err(missing) => {
                what = format!("{what}: {missing}");
                advice = Some(advice_on_missing_code(missing, loaded_image.mapping()));
            }
            Ok(_) => {
                if cause == LossCause::MissingCode {
                    what.push_str(": the file does not hold all that was mapped");
                }
                advice = advice.or_else(|| Some(advice_on_wrong_code(&loaded_image.mapping().kind).into()));
            }
        }
    }
    Finding {
        cause: cause.name(),
        binary: loaded_image.map(|loaded_image| loaded_image.name().into()),
        amount: None,
        what,
        advice,
    }
}
