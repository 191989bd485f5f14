//! The letters of `--itrace`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::str::FromStr;

use super::choices::Choice;
use super::outcome::Usage;
use crate::decode::DecodeInput;
use crate::frontend::{BranchFilter, LONGEST_PERIOD, SampleTime, Sampling};
use crate::session::Session;

/// Each option, and what it does.
pub const OPTIONS: &[Choice] = &[
    (
        "i[N[unit]]",
        "a sample every N instructions [default: 100000]; with a unit (ms, us, ns or t), a nanosecond counts as one",
    ),
    ("b", "a sample for every taken branch, unless c or r narrows that"),
    ("c", "a sample for every call and exception"),
    ("r", "a sample for every return"),
    ("l[N]", "the last N taken branches on each instruction sample [default: 64, at most 1024]"),
    ("g[N]", "a call chain of up to N addresses on each instruction sample [default: 16, at most 1024]"),
    ("sN", "skip the first N samples"),
    ("e", "a line for every loss"),
    ("Z", "ignore timestamps: no time column, and the order of the buffers"),
    ("T", "take timestamps for kernel time"),
];

const DEFAULT_PERIOD: u64 = 100_000;
const DEFAULT_HISTORY: u64 = 64;
const DEFAULT_CALL_CHAIN: u64 = 16;
const GREATEST_DEPTH: u64 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Itrace {
    pub sampling: Sampling,
    pub call_chain: Option<NonZeroUsize>,
    pub skip: u64,
    pub ignores_timestamps: bool,
    pub trusts_timestamps: bool,
}

impl Itrace {
    /// The letters of every `--itrace` add up, as in perf.
    pub fn of<'a>(arguments: impl Iterator<Item = &'a str>) -> Result<Self, Usage> {
        Vec::from_iter(arguments).join(",").parse().map_err(|reason| Usage(format!("--itrace: {reason}")))
    }

    pub fn apply_to(&self, session: Session) -> Session {
        if self.ignores_timestamps { session.in_fragment_order() } else { session }
    }

    pub fn sample_time(&self, trace: &DecodeInput) -> SampleTime {
        if !trace.has_timestamps() || self.ignores_timestamps {
            SampleTime::None
        } else if trace.has_time() {
            SampleTime::Traced
        } else {
            SampleTime::of_last_fragment(&trace.recording)
        }
    }
}

impl FromStr for Itrace {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut itrace = Self::default();
        let (mut branches, mut calls, mut returns) = (false, false, false);
        while let Some(letter) = rest.chars().next() {
            rest = &rest[letter.len_utf8()..];
            match letter {
                'i' => itrace.sampling.period = Some(period(&mut rest)?),
                'b' => branches = true,
                'c' => calls = true,
                'r' => returns = true,
                'l' => itrace.sampling.history = Some(depth(&mut rest, letter, DEFAULT_HISTORY)?),
                'g' => itrace.call_chain = Some(depth(&mut rest, letter, DEFAULT_CALL_CHAIN)?),
                's' => itrace.skip = number(&mut rest)?.ok_or("'s' takes a number of samples")?,
                'e' => itrace.sampling.losses = true,
                'Z' => itrace.ignores_timestamps = true,
                'T' => itrace.trusts_timestamps = true,
                ' ' | ',' => {}
                _ => return Err(format!("'{letter}' is not supported; --itrace=? lists what is")),
            }
        }
        let names_no_samples = itrace.sampling.period.is_none() && !itrace.sampling.losses;
        itrace.sampling.branches = match (calls, returns) {
            (true, true) => Some(BranchFilter::CallsAndReturns),
            (true, false) => Some(BranchFilter::Calls),
            (false, true) => Some(BranchFilter::Returns),
            (false, false) if branches => Some(BranchFilter::All),
            (false, false) => names_no_samples.then_some(BranchFilter::Calls),
        };
        Ok(itrace)
    }
}

fn number(rest: &mut &str) -> Result<Option<u64>, String> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    (!digits.is_empty()).then(|| digits.parse().map_err(|_| format!("{digits} is too large"))).transpose()
}

fn depth(rest: &mut &str, letter: char, default: u64) -> Result<NonZeroUsize, String> {
    let depth = Some(number(rest)?.unwrap_or(default)).filter(|&depth| depth <= GREATEST_DEPTH);
    let depth = depth.and_then(|depth| NonZeroUsize::new(depth as usize));
    depth.ok_or_else(|| format!("'{letter}' takes a number from 1 to {GREATEST_DEPTH}"))
}

fn period(rest: &mut &str) -> Result<NonZeroU64, String> {
    let mut period = DEFAULT_PERIOD;
    if let Some(count) = number(rest)? {
        let units = [("ms", 1_000_000), ("us", 1000), ("ns", 1), ("t", 1), ("i", 1)];
        let unit = units.into_iter().find_map(|(name, scale)| Some((rest.trim_start().strip_prefix(name)?, scale)));
        let (after, scale) = unit.unwrap_or((rest, 1));
        (*rest, period) = (after, count.saturating_mul(scale));
    }
    Ok(NonZeroU64::new(period.min(LONGEST_PERIOD)).unwrap_or(NonZeroU64::MIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampling(text: &str) -> Sampling {
        text.parse::<Itrace>().unwrap().sampling
    }

    #[test]
    fn a_period_is_counted_in_instructions_whatever_its_unit() {
        for (text, period) in
            [("i", 100_000), ("i0", 1), ("i4", 4), ("i4ib", 4), ("i100us", 100_000), ("i2msl", 2_000_000)]
        {
            assert_eq!(sampling(text).period.map(u64::from), Some(period), "{text}");
        }
    }

    #[test]
    fn calls_are_the_samples_if_none_are_named() {
        assert_eq!(sampling("Z").branches, Some(BranchFilter::Calls));
        assert_eq!(sampling("e").branches, None);
        assert_eq!(sampling("i4").branches, None);
    }

    #[test]
    fn what_is_not_supported_is_refused_by_name() {
        assert!("i4x".parse::<Itrace>().unwrap_err().contains("'x'"));
        assert!("il2000".parse::<Itrace>().unwrap_err().contains("1024"));
        assert!("i99999999999999999999".parse::<Itrace>().unwrap_err().contains("too large"));
    }
}
