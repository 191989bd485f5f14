//! Reads the kinds of value that the options of several commands take.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

/// A whole number above 0.
pub fn count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a whole number, from 1 up")
}

/// `2` or `0-3`.
pub fn cpu_range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a CPU's number, or a range such as 0-3"),
    }
}

/// `5`, `0.5` or `5%`.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    number.filter(|number| number.is_finite() && *number >= 0.0).ok_or("give a percentage, such as 5 or 0.5")
}

/// Reads a number that is followed by one of the units, each of which has its factor.
pub fn quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    Some(number.trim().parse::<f64>().ok()? * factor).filter(|value| value.is_finite() && *value >= 0.0)
}
