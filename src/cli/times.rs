//! The argument of `--time`.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};

const BILLION: u64 = 1_000_000_000;
const WHOLE: u64 = 100 * BILLION;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Times {
    Nanoseconds(Vec<RangeInclusive<u64>>),
    /// Each start and end, in billionths of a percent.
    Shares(Vec<(u64, u64)>),
}

impl FromStr for Times {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('%') {
            let has_empty_item = text.split(',').any(|item| item.trim().is_empty());
            let shares = text.split(',').flat_map(str::split_whitespace).map(share).collect::<Option<_>>();
            let shares = shares.filter(|_| !has_empty_item);
            shares.map(Self::Shares).ok_or("a share is 10%, 10%/2 or 0%-10%, and ends by 100%")
        } else {
            let ranges: Option<Vec<_>> = text.split_whitespace().map(range).collect();
            let ranges = ranges.filter(|ranges| !ranges.is_empty());
            ranges.map(Self::Nanoseconds).ok_or("a range is START,STOP in seconds, and does not stop before it starts")
        }
    }
}

impl Times {
    pub fn ranges(&self, span: impl FnOnce() -> Option<RangeInclusive<u64>>) -> Result<Vec<RangeInclusive<u64>>> {
        let shares = match self {
            Self::Nanoseconds(ranges) => return Ok(ranges.clone()),
            Self::Shares(shares) => shares,
        };
        let (first, last) =
            span().context("--time takes no percentage here, since the recording's span is not known")?.into_inner();
        let at =
            |share| first + (u128::from(last.saturating_sub(first)) * u128::from(share) / u128::from(WHOLE)) as u64;
        // Neighbouring shares never overlap, and together they leave out nothing at either end.
        let range = |&(start, end): &(u64, u64)| {
            (if start == 0 { 0 } else { at(start) })..=(if end == WHOLE { u64::MAX } else { at(end).saturating_sub(1) })
        };
        Ok(shares.iter().map(range).collect())
    }
}

/// A decimal number with up to nine places, times a billion.
fn billionths(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction =
        Some(fraction).filter(|digits| digits.len() <= 9 && digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    whole.parse::<u64>().ok()?.checked_mul(BILLION)?.checked_add(format!("{fraction:0<9}").parse().ok()?)
}

/// A length of time above 0, in seconds.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    billionths(&format!("0{text}"))
        .filter(|&time| time > 0)
        .map(Duration::from_nanos)
        .ok_or("give a number of seconds, such as 2 or 0.5")
}

fn range(text: &str) -> Option<RangeInclusive<u64>> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let time = |text: &str, open| if text.is_empty() { Some(open) } else { billionths(text) };
    Some(time(start, 0)?..=time(stop, u64::MAX)?).filter(|range| !range.is_empty())
}

fn share(text: &str) -> Option<(u64, u64)> {
    let percent = |text: &str| billionths(text.strip_suffix('%')?);
    let (start, end) = match (text.split_once('-'), text.split_once('/')) {
        (Some((start, end)), _) => (percent(start)?, percent(end)?),
        (None, Some((size, place))) => {
            let end = percent(size)?.checked_mul(place.parse().ok()?)?;
            (end.checked_sub(percent(size)?)?, end)
        }
        (None, None) => (0, percent(text)?),
    };
    (start < end && end <= WHOLE).then_some((start, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(text: &str) -> Vec<RangeInclusive<u64>> {
        text.parse::<Times>().unwrap().ranges(|| Some(1000..=2000)).unwrap()
    }

    #[test]
    fn times_are_exact_to_the_nanosecond_and_may_be_open() {
        assert_eq!(
            ranges(",0.5 1.000000001,2 3,"),
            [0..=BILLION / 2, BILLION + 1..=2 * BILLION, 3 * BILLION..=u64::MAX]
        );
    }

    #[test]
    fn shares_divide_the_recording_without_overlap() {
        assert_eq!(ranges("10%,10%/2,20%-100%"), [0..=1099, 1100..=1199, 1200..=u64::MAX]);
        assert_eq!(ranges("10% 10%/2, 20%-100%"), ranges("10%,10%/2,20%-100%"));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in
            ["", "2,1", "1.0000000001,", "x", "99999999999,", "10%/0", "10%/11", "20%-10%", "1,2%", "10%,", "10%,,20%"]
        {
            assert!(text.parse::<Times>().is_err(), "{text}");
        }
    }
}
