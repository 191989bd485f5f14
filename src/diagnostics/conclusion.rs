//! What to say when a command has read its input, and whether the command has failed.

use super::settings::doubtful_settings;
use super::{Finding, findings, input_findings};
use crate::input::{Recorder, Recording, SinkId};
use crate::queue::DecodeTotals;
use crate::session::Outcome;

/// The summary stays short. `csdecode info` has the rest.
const MOST_FINDINGS: usize = 6;

/// The lines for standard error, and the verdict on a run.
#[derive(Default)]
#[must_use]
pub struct Conclusion {
    notes: Vec<String>,
    /// Why the job could not be done, even if losses are allowed.
    failure: Option<String>,
    /// What was lost, if anything was.
    lost: Option<&'static str>,
}

impl Conclusion {
    /// Sums up a finished decode. It has failed if nothing could be decoded.
    pub fn of_decode(outcome: &Outcome<'_>) -> Self {
        let findings = findings(outcome);
        Self {
            notes: summary(&findings, &outcome.totals),
            failure: why_nothing_decoded(outcome).map(|stage| format!("no instruction could be decoded: {stage}")),
            lost: (!findings.is_empty()).then_some("trace"),
        }
    }

    /// Sums up what is wrong with a recording whose trace is not decoded.
    pub fn of_input(recording: &Recording) -> Self {
        let findings = input_findings(recording);
        let lost = (!findings.is_empty()).then_some("part of the recording");
        Self { notes: summary(&findings, &DecodeTotals::default()), failure: None, lost }
    }

    /// The failure of a command that needs trace, if the recording has none.
    pub fn of_missing_trace(recording: &Recording) -> Option<Self> {
        recording.why_no_trace().map(|reason| Self { failure: Some(reason), ..Self::of_input(recording) })
    }

    /// Sums up a listing of packets, which marked `holes` places of lost trace.
    pub fn of_listing(recording: &Recording, holes: u64) -> Self {
        let findings: Vec<_> = doubtful_settings(recording).into_iter().chain(input_findings(recording)).collect();
        let mut notes = summary(&findings, &DecodeTotals::default());
        notes.extend(recording.foreign_trace.map(|foreign| foreign.to_string()));
        if holes > 0 {
            notes.push(format!("the trace has holes or damage; places that the listing marks: {holes}"));
        }
        Self { notes, failure: None, lost: (holes > 0 || !recording.defects.is_empty()).then_some("trace") }
    }

    /// The verdict on a decode whose losses the output itself describes.
    pub fn of_description(outcome: &Outcome<'_>) -> Self {
        let is_empty = outcome.input.recording.has_trace() && outcome.totals.instructions == 0;
        let lost = (is_empty || !findings(outcome).is_empty()).then_some("part of the recording");
        Self { lost, ..Self::default() }
    }

    /// Adds a line for each option of the filter that nothing matched.
    pub fn with_unmatched_filters(mut self, options: &[impl std::fmt::Display]) -> Self {
        if self.failure.is_none() {
            self.notes.extend(options.iter().map(|option| format!("nothing matched {option}")));
        }
        self
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn has_losses(&self) -> bool {
        self.lost.is_some()
    }

    /// Why the command fails, if it does. With `strict`, any loss is a reason.
    pub fn failure(&self, strict: bool) -> Option<String> {
        self.failure
            .clone()
            .or(self.lost.filter(|_| strict).map(|lost| format!("{lost} was lost, and --strict was given")))
    }
}

fn summary(findings: &[Finding], totals: &DecodeTotals) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, finding) in findings.iter().enumerate().take(MOST_FINDINGS) {
        // Several missing binaries need the same advice once.
        let is_repeated = findings[..index].iter().any(|earlier| earlier.advice == finding.advice);
        let advice = finding.advice.as_ref().filter(|_| !is_repeated).map(|advice| format!("; {advice}"));
        lines.push(format!("{}{}{}", extent(finding, totals), finding.what, advice.unwrap_or_default()));
    }
    if findings.len() > MOST_FINDINGS {
        lines.push(format!("{} more losses; `csdecode info` lists them all", findings.len() - MOST_FINDINGS));
    }
    lines
}

/// How much of the trace a finding is about, as the start of its line.
fn extent(finding: &Finding, totals: &DecodeTotals) -> String {
    let Some(amount) = finding.amount else { return String::new() };
    let places = if amount.times == 1 { "1 place".into() } else { format!("{} places", amount.times) };
    if amount.atoms == 0 {
        return format!("trace lost in {places}: ");
    }
    let percent = 100.0 * amount.atoms as f64 / (totals.atoms + totals.lost_atoms()) as f64;
    format!("trace lost in {places} ({} branches, {percent:.1}%): ", amount.atoms)
}

/// Names the stage that gave nothing, if no instruction was decoded.
pub fn why_nothing_decoded(Outcome { input, totals, .. }: &Outcome<'_>) -> Option<&'static str> {
    let is_declared = |sink: SinkId, id| {
        let mut units = input.recording.sinks[sink.0 as usize].units.iter();
        units.any(|unit| input.recording.units[unit.0 as usize].trace_id.unwrap_or_default() == id)
    };
    let has_declared_bytes = totals.bytes.iter().any(|(&(sink, id), &bytes)| bytes > 0 && is_declared(sink, id));
    if totals.instructions > 0 {
        None
    } else if input.recording.recorder == Recorder::Capture && totals.synced_sources == 0 {
        Some("the capture has no sync point (A-sync) to start from; check --raw, --framing and the trace ID")
    } else if !has_declared_bytes {
        Some("the frames hold no bytes under the trace ID of any CPU")
    } else if totals.lost_atoms() > 0 {
        Some("the trace was read, but none of the code that it ran could be found")
    } else if totals.synced_sources == 0 {
        Some("the trace has no sync point (A-sync) to start from")
    } else {
        Some("the trace's packets hold no branch after an address")
    }
}
