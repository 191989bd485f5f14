//! The options that say what a call's length is measured by, and how fast timestamps count.

use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::builder::PossibleValue;

use super::outcome::note;
use super::values::quantity;
use crate::analysis::timeline::TimeAxis;
use crate::base::Architecture;
use crate::session::Session;

/// The argument of `--timestamp-frequency`.
#[derive(Clone, Copy)]
pub enum Frequency {
    Hertz(f64),
    Fitted,
}

impl FromStr for Frequency {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let units = [("", 1.0), ("Hz", 1.0), ("kHz", 1e3), ("MHz", 1e6), ("GHz", 1e9)];
        match quantity(text, &units) {
            Some(hertz @ 1.0..=1e15) => Ok(Self::Hertz(hertz)),
            _ if text == "fit" => Ok(Self::Fitted),
            _ => Err("give a frequency such as 50MHz or 19200000, from 1Hz to 1000000GHz, or the word fit"),
        }
    }
}

impl Frequency {
    /// Gives a session time, and says how good that is, or why the option does nothing.
    pub fn apply_to(self, session: Session) -> Session {
        if session.has_kernel_time() {
            note("--timestamp-frequency is not used: the trace's timestamps are kernel time");
            return session;
        }
        let session = estimate_time(session, if let Self::Hertz(hertz) = self { Some(hertz) } else { None });
        if !session.has_time() {
            note(format_args!("--timestamp-frequency is not used: {}", why_no_time(&session)));
        }
        session
    }
}

fn estimate_time(session: Session, frequency: Option<f64>) -> Session {
    let session = session.with_estimated_time(frequency);
    if let Some(fit) = session.clock_fit() {
        note(fit);
    }
    session
}

fn why_no_time(session: &Session) -> &'static str {
    if session.input().has_timestamps() {
        "the trace's timestamps are not kernel time, and too few records have a time to fit them to"
    } else {
        "the trace has no timestamps"
    }
}

impl TimeAxis {
    /// Fits the trace's clock, unless the session has time or the axis needs none.
    pub fn prepare(wanted: Option<Self>, session: Session) -> Session {
        if session.has_time() || !wanted.is_none_or(Self::is_time) { session } else { estimate_time(session, None) }
    }

    /// The wanted axis, or else the best that the trace has. Fails if it lacks the wanted one.
    pub fn choose(wanted: Option<Self>, session: &Session) -> Result<Self> {
        let axis = wanted.unwrap_or(if session.has_time() { Self::Time } else { Self::Instructions });
        let frequency = if session.input().has_timestamps() { "give --timestamp-frequency, or " } else { "" };
        ensure!(!axis.is_time() || session.has_time(), "{}; {frequency}use --clock instructions", why_no_time(session));
        ensure!(
            axis != Self::Cycles || session.recording().units.iter().any(|unit| unit.protocol.has_cycle_counts()),
            "--clock cycles: the trace has no cycle counts; record with `-e {}`",
            if session.recording().architecture() == Architecture::X86 { "intel_pt/cyc/" } else { "cs_etm/cycacc/" }
        );
        Ok(axis)
    }
}

impl clap::ValueEnum for TimeAxis {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Time, Self::Running, Self::Cycles, Self::Instructions]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()).help(match self {
            Self::Time => "Kernel time or an estimate of it, pauses included",
            Self::Running => "The thread's own time, without its pauses",
            Self::Cycles => "The thread's own cycles",
            Self::Instructions => "The thread's own instructions",
        }))
    }
}
