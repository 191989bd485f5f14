//! What a decode lost, why, and what to do about it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::advice::{advice_on_defect, advice_on_unsure_threads, general_advice};
use super::code_advice::{advice_on_missing_code, advice_on_unmapped_code, advice_on_wrong_code, why_code_is_partial};
use super::profile::list_some;
use super::settings::{doubtful_registers, doubtful_settings};
use crate::base::TraceId;
use crate::decode::DecodeInput;
use crate::input::{Defect, Recorder, Recording, SinkId, UnitId};
use crate::process::MappingId;
use crate::queue::{DecodeTotals, LossAmount, LossCause};
use crate::session::Outcome;

const OUT_OF_TRACE_IDS: &str =
    "Linux before 6.3 runs out of trace IDs after 48 CPUs; use a newer kernel, or trace only CPUs below 48";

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

impl Finding {
    pub(super) fn of_input(cause: &'static str, what: String, advice: Option<&str>) -> Self {
        Self { cause, binary: None, amount: None, what, advice: advice.map(Into::into) }
    }
}

/// The losses that show without decoding.
pub fn input_findings(recording: &Recording) -> Vec<Finding> {
    let finding = |defect: &Defect| Finding::of_input("input", defect.to_string(), advice_on_defect(defect, recording));
    recording.defects.iter().map(finding).collect()
}

/// All losses: those of the input first, then the largest.
pub fn findings(Outcome { input, totals, .. }: &Outcome<'_>) -> Vec<Finding> {
    let recording = &input.recording;
    let mut findings = input_findings(recording);
    findings.extend(unsure_threads(input, totals));
    findings.extend(colliding_ids(recording, totals));
    findings.extend(reserved_ids(recording, totals));
    findings.extend(undeclared_ids(recording, totals));
    findings.extend(followed_losses(input, totals));
    if !findings.is_empty() || totals.instructions == 0 {
        // A wrong setting would be the cause of all the rest.
        findings.splice(..0, doubtful_settings(recording).or_else(|| doubtful_registers(recording, totals)));
    }
    findings
}

fn unsure_threads(input: &DecodeInput, totals: &DecodeTotals) -> Option<Finding> {
    let what = match input.fragments_of_ambiguous_threads(totals) {
        0 if input.cannot_tell_threads_apart(totals) => "several threads ran, and there are neither context IDs nor \
            switch records to tell them apart, so trace may be charged to the wrong one"
            .into(),
        0 => return None,
        unsure => format!(
            "in {unsure} of {} fragments several threads ran on a CPU, and the trace has neither context IDs nor \
             kernel time to tell them apart, so it is all charged to the last one",
            input.recording.fragments.len()
        ),
    };
    let advice = advice_on_unsure_threads(&input.recording, totals.lacks_thread_ids);
    Some(Finding::of_input("unsure-thread", what, Some(advice)))
}

/// Trace under an ID that several CPUs of one sink have.
fn colliding_ids(recording: &Recording, totals: &DecodeTotals) -> Option<Finding> {
    let unit = |unit: &UnitId| &recording.units[unit.0 as usize];
    let mut collisions = recording.sinks.iter().zip(0..).flat_map(|(sink, number)| {
        sink.colliding_units.iter().map(unit).filter_map(move |loser| {
            let id = loser.trace_id.filter(|&id| totals.bytes.contains_key(&(SinkId(number), id)))?;
            let winner = sink.units.iter().map(unit).find(|other| other.trace_id == Some(id))?;
            Some((id, winner.cpu, loser.cpu))
        })
    });
    let (id, winner, loser) = collisions.next()?;
    let more = match collisions.count() {
        0 => String::new(),
        count => format!(" ({count} more CPUs collide likewise)"),
    };
    let what = format!(
        "CPUs {0} and {1} have the same trace ID, {2:#x}, so the trace of both is shown as CPU {0}'s{more}",
        winner.0, loser.0, id.0
    );
    let advice =
        if recording.perf.is_some() { OUT_OF_TRACE_IDS } else { "give each unit of a sink a trace ID of its own" };
    Some(Finding::of_input("colliding-id", what, Some(advice)))
}

/// Trace under an ID that no source may have, and that an old kernel's formula gives to a CPU all the same.
fn reserved_ids(recording: &Recording, totals: &DecodeTotals) -> Option<Finding> {
    let without_id = recording.units.iter().filter(|unit| unit.trace_id.is_none() && recording.perf.is_some());
    let by_formula = without_id.map(|unit| (unit.cpu, TraceId((unit.cpu.0 % 64 * 2 + 0x10) as u8 & 0x7f)));
    // What has the ID 0 cannot be told from padding.
    let mut reserved = by_formula.filter(|&(_, id)| id.0 != 0 && !id.can_be_a_source());
    let (cpu, id) = reserved.find(|&(_, id)| totals.bytes.keys().any(|&(_, seen)| seen == id))?;
    let what = format!("CPU {} has the reserved trace ID {:#x}, so its trace is not decoded", cpu.0, id.0);
    Some(Finding::of_input("reserved-id", what, Some(OUT_OF_TRACE_IDS)))
}

fn undeclared_ids(recording: &Recording, totals: &DecodeTotals) -> Option<Finding> {
    let undeclared: Vec<_> =
        totals.bytes.iter().filter(|(source, _)| is_undeclared(recording, source.0, source.1)).collect();
    if undeclared.is_empty() {
        return None;
    }
    let bytes: u64 = undeclared.iter().map(|(_, bytes)| **bytes).sum();
    let ids: Vec<_> = undeclared.iter().take(4).map(|((_, id), _)| format!("{:#x}", id.0)).collect();
    let more = if undeclared.len() > ids.len() { ", ..." } else { "" };
    let what = format!("{bytes} bytes have trace IDs that no CPU declared ({}{more})", ids.join(", "));
    let advice = if recording.recorder == Recorder::Capture {
        "those IDs have no sync point of instruction trace, or a trace ID in --registers leaves them out"
    } else {
        "another source shared the sink, or frames are damaged"
    };
    Some(Finding::of_input("undeclared-id", what, Some(advice)))
}

/// What was lost while following the trace, the largest first.
fn followed_losses(input: &DecodeInput, totals: &DecodeTotals) -> Vec<Finding> {
    // One binary is mapped by many processes, and is reported once.
    let mut grouped = BTreeMap::new();
    let mut hidden_callers = BTreeMap::<_, BTreeSet<_>>::new();
    for (&(cause, mapping), amount) in &totals.losses {
        let mut finding = explain(input, cause, mapping);
        if cause == LossCause::Unmapped && input.recording.perf.is_none() {
            finding.what = format!("there is no code for {}", unmapped_addresses(totals));
        }
        let callers =
            totals.hidden_callers.range(((cause, mapping), MappingId(0))..=((cause, mapping), MappingId(u32::MAX)));
        let names = callers.map(|&(_, caller)| input.program.loaded_image(caller).name());
        hidden_callers.entry(finding.what.clone()).or_default().extend(names);
        let sum = grouped.entry(finding.what.clone()).or_insert(finding).amount.get_or_insert_default();
        sum.times += amount.times;
        sum.atoms += amount.atoms;
    }
    let mut followed: Vec<_> = grouped.into_values().collect();
    for (finding, callers) in followed.iter_mut().zip(hidden_callers.into_values()).filter(|(_, it)| !it.is_empty()) {
        let more = if callers.len() > 3 { " and others" } else { "" };
        let names = Vec::from_iter(callers.into_iter().take(3)).join(", ");
        // What an unknown return says is about the return stack already.
        let reason = if finding.cause == LossCause::UnknownReturn.name() { "" } else { "with the return stack on, " };
        finding.what += &format!("; {reason}the loss may include code of {names}{more}");
    }
    followed.sort_by_key(|finding| Reverse(finding.amount.map(|amount| (amount.atoms, amount.times))));
    followed
}

/// The spans that trace came to most often.
fn unmapped_addresses(totals: &DecodeTotals) -> String {
    let mut spans: Vec<_> = totals.unmapped.spans().collect();
    spans.sort_by_key(|span| Reverse(span.times));
    let texts = spans.iter().map(|span| {
        if span.lowest == span.highest {
            format!("{:#x}", span.lowest)
        } else {
            format!("{:#x} to {:#x}", span.lowest, span.highest)
        }
    });
    list_some(&texts.collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>())
}

/// Whether a trace ID could be a source's, though the recording names no such source.
fn is_undeclared(recording: &Recording, sink: SinkId, id: TraceId) -> bool {
    let declared = &recording.sinks[sink.0 as usize];
    id.can_be_a_source()
        && !declared.units.iter().any(|unit| recording.units[unit.0 as usize].trace_id == Some(id))
        && !declared.other_sources.iter().any(|source| source.0 == id)
}

fn explain(
    DecodeInput { recording, program, .. }: &DecodeInput,
    cause: LossCause,
    mapping: Option<MappingId>,
) -> Finding {
    let loaded_image = mapping.map(|mapping| program.loaded_image(mapping));
    let (mut what, mut advice) = (cause.to_string(), general_advice(cause, recording).map(String::from));
    if cause == LossCause::Unmapped && !recording.recorder.is_bare_metal() {
        advice = advice_on_unmapped_code(program).or(advice);
    }
    if let Some(loaded_image) = loaded_image {
        let build_id = loaded_image.mapping().build_id.map(|id| format!(" (build ID {id})")).unwrap_or_default();
        what = format!("{what}: {}{build_id}", loaded_image.name());
        match loaded_image.image() {
            Err(missing) => {
                what = format!("{what}: {missing}");
                advice = Some(advice_on_missing_code(missing, loaded_image));
            }
            Ok(_) => {
                if cause == LossCause::MissingCode {
                    what = format!("{what}: {}", why_code_is_partial(loaded_image));
                }
                advice = advice.or_else(|| Some(advice_on_wrong_code(loaded_image)));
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
