//! What is said on standard error, and the exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::decode::DecodeInput;
use crate::diagnostics::{Finding, findings, input_findings};
use crate::input::Recording;
use crate::queue::DecodeTotals;

/// The summary stays short. `csdecode info` has the rest.
const MOST_FINDINGS: usize = 6;

/// A command line that clap accepts but that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Says something on standard error. If even that fails, nobody is left to tell.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "csdecode: {message}");
}

pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if io_errors.any(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    note(format_args!("{error:#}"));
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

/// Fails, with the reason, if the recording has no CoreSight trace.
pub fn require_trace(recording: &Recording) -> Result<()> {
    let Some(reason) = recording.why_no_trace() else { return Ok(()) };
    conclude_input(recording, false)?;
    bail!(reason)
}

/// Reports the losses of a finished decode. Fails if they are all there was, or if `strict`.
pub fn conclude(trace: &DecodeInput, totals: &DecodeTotals, strict: bool) -> Result<()> {
    let findings = findings(trace, totals);
    summarise(&findings, totals);
    if totals.instructions == 0 {
        bail!("no instruction could be decoded: {}", failed_stage(trace, totals));
    }
    if strict && !findings.is_empty() {
        bail!("trace was lost, and --strict was given");
    }
    Ok(())
}

/// Reports what was wrong with a recording whose trace was not decoded. Fails for that if `strict`.
pub fn conclude_input(recording: &Recording, strict: bool) -> Result<()> {
    let findings = input_findings(recording);
    summarise(&findings, &DecodeTotals::default());
    if strict && !findings.is_empty() {
        bail!("part of the recording was lost, and --strict was given");
    }
    Ok(())
}

fn summarise(findings: &[Finding], totals: &DecodeTotals) {
    let all_atoms = totals.atoms + totals.lost_atoms();
    for (index, finding) in findings.iter().enumerate().take(MOST_FINDINGS) {
        let amount = match finding.amount {
            None => String::new(),
            Some(amount) => {
                let places = if amount.times == 1 { "1 place".into() } else { format!("{} places", amount.times) };
                let percent = 100.0 * amount.atoms as f64 / all_atoms.max(1) as f64;
                let share = if amount.atoms == 0 {
                    String::new()
                } else {
                    format!(" ({} branches, {percent:.1}%)", amount.atoms)
                };
                format!("trace lost in {places}{share}: ")
            }
        };
        // Several missing binaries need the same advice once.
        let is_new =
            |advice: &&String| !findings[..index].iter().any(|earlier| earlier.advice.as_ref() == Some(advice));
        let advice = finding.advice.as_ref().filter(is_new).map(|advice| format!("; {advice}")).unwrap_or_default();
        note(format_args!("{amount}{}{advice}", finding.what));
    }
    if findings.len() > MOST_FINDINGS {
        note(format_args!("{} more losses; `csdecode info` lists them all", findings.len() - MOST_FINDINGS));
    }
}

/// Names the stage that gave nothing.
pub fn failed_stage(trace: &DecodeInput, totals: &DecodeTotals) -> &'static str {
    let recording = &trace.recording;
    let is_declared = |id| recording.units.iter().any(|unit| unit.trace_id.unwrap_or_default() == id);
    let declared_bytes: u64 = totals.bytes.iter().filter(|((_, id), _)| is_declared(*id)).map(|(_, bytes)| bytes).sum();
    if declared_bytes == 0 {
        "the frames hold no bytes under the trace ID of any CPU"
    } else if totals.lost_atoms() > 0 {
        "the trace was read, but none of the code that it ran could be"
    } else if totals.synced_sources == 0 {
        "the trace has no sync point (A-sync) to start from"
    } else {
        "the trace's packets hold no branch after an address"
    }
}
