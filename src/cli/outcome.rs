//! Standard error, and the exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::styling::Style;

use super::style;
use crate::diagnostics::Conclusion;
use crate::input::Recording;
use crate::session::Outcome;

/// A command line that clap accepts but that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// A question's answer that is no failure, and has an exit status of its own.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Answer {
    pub status: u8,
    pub text: String,
}

/// Says something on standard error. If even that fails, nobody is left to tell.
pub fn note(message: impl Display) {
    say(style::NOTE, message);
}

fn say(prefix_style: Style, message: impl Display) {
    let style = style::for_stderr(prefix_style);
    let _ = writeln!(io::stderr(), "{style}csdecode:{style:#} {message}");
}

pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if io_errors.any(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    say(style::FAILURE, format_args!("{error:#}"));
    let failure = if error.is::<Usage>() { 2 } else { 1 };
    ExitCode::from(error.downcast_ref::<Answer>().map_or(failure, |answer| answer.status))
}

/// Prints a conclusion's notes, and fails if it says so.
pub fn announce(conclusion: Conclusion, strict: bool) -> Result<()> {
    conclusion.notes().iter().for_each(note);
    verdict(&conclusion, strict)
}

/// Fails if a conclusion says so, and prints nothing.
pub fn verdict(conclusion: &Conclusion, strict: bool) -> Result<()> {
    match conclusion.failure(strict) {
        Some(reason) => bail!(reason),
        None => Ok(()),
    }
}

/// Reports the losses of a finished decode, and the filters that nothing matched.
pub fn conclude(outcome: &Outcome<'_>, strict: bool) -> Result<()> {
    announce(conclusion_of(outcome), strict)
}

/// What [`conclude`] reports.
pub fn conclusion_of(outcome: &Outcome<'_>) -> Conclusion {
    let advised = |&option: &&str| match option {
        "--symbols" => format!("{option}{}", outcome.nearest_symbols),
        _ => option.to_owned(),
    };
    let unmatched: Vec<_> = outcome.unmatched_filters.iter().map(advised).collect();
    Conclusion::of_decode(outcome).with_unmatched_filters(&unmatched)
}

/// Reports what was wrong with a recording whose trace was not decoded.
pub fn conclude_input(recording: &Recording, strict: bool) -> Result<()> {
    announce(Conclusion::of_input(recording), strict)
}

/// Fails, with the reason, if the recording has no trace.
pub fn require_trace(recording: &Recording) -> Result<()> {
    Conclusion::of_missing_trace(recording).map_or(Ok(()), |conclusion| announce(conclusion, false))
}
