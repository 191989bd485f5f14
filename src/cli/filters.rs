//! The options that choose a part of the execution, in perf's forms.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

use super::lists::read_list;
use super::outcome::Usage;
use super::times::Times;
use super::values::cpu_range;
use crate::analysis::function_name::FunctionName;
use crate::base::{Address, Escaped, Pid, Tid, text_file};
use crate::input::Recording;
use crate::perf_data::Feature;
use crate::session::{Criteria, Filter, Session};

pub const HEADING: &str = "Filters (a list has commas between its items; file://PATH stands for a file's lines)";

pub const TIME_NEEDS_KERNEL_TIME: &str = "--time: the trace's timestamps are not known to be kernel time; \
                                          if they are, add --trust-timestamps, and if not, --timestamp-frequency fit";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct FilterArgs {
    /// Only these processes
    #[arg(long, value_name = "LIST")]
    pid: Vec<String>,

    /// Only these threads
    #[arg(long, value_name = "LIST")]
    tid: Vec<String>,

    /// Only threads with these names
    #[arg(short, long, value_name = "LIST", alias = "comm")]
    comms: Vec<String>,

    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Vec<String>,

    /// Only code in these binaries, by path or by file name
    #[arg(long, value_name = "LIST", alias = "dso")]
    dsos: Vec<String>,

    /// Only code in these symbols, or at these hexadecimal addresses
    #[arg(short = 'S', long, value_name = "LIST", alias = "symbol")]
    symbols: Vec<String>,

    /// How many bytes each address of --symbols stands for; or by itself, START-END in hexadecimal
    #[arg(long, value_name = "N|LIST")]
    addr_range: Option<String>,

    /// Only what ran from START,STOP in seconds, or in a share of the recording such as 10%/2 or 0%-10%
    #[arg(long, value_name = "RANGES")]
    pub time: Option<Times>,
}

impl FilterArgs {
    pub fn cpus(&self) -> Result<Vec<RangeInclusive<u32>>> {
        parsed("--cpu", &self.cpu, cpu_range)
    }

    /// Gives a session the filter. Fails if that tests times, and the trace has none.
    pub fn apply_to(&self, session: Session) -> Result<Session> {
        if self.time.is_some() {
            ensure!(session.input().has_timestamps(), "--time: the trace has no timestamps");
            ensure!(session.has_time(), TIME_NEEDS_KERNEL_TIME);
        }
        let filter = self.filter(|| time_span(session.recording()))?;
        Ok(session.with_filter(filter))
    }

    /// `span` is the recording's first and last time, which percentages refer to.
    pub fn filter(&self, span: impl FnOnce() -> Option<RangeInclusive<u64>>) -> Result<Filter> {
        let symbols = items(&self.symbols)?;
        let (width, mut addresses) = match &self.addr_range {
            None => (1, Vec::new()),
            Some(text) if text.contains('-') => (1, parsed("--addr-range", std::slice::from_ref(text), address_range)?),
            Some(text) => (byte_count(text).map_err(|form| bad_item("--addr-range", text, form))?, Vec::new()),
        };
        let starts = symbols.iter().filter_map(|symbol| hexadecimal(symbol));
        addresses.extend(starts.map(|start| Address(start)..=Address(start.saturating_add(width - 1))));
        if self.addr_range.is_some() && addresses.is_empty() {
            return Err(
                Usage("--addr-range N needs an address in --symbols; or write --addr-range START-END".into()).into()
            );
        }
        Ok(Filter::new(Criteria {
            pids: parsed("--pid", &self.pid, |item| {
                item.parse().map(Pid).map_err(|_| "give a process's number, or its name with --comms")
            })?,
            tids: parsed("--tid", &self.tid, |item| {
                item.parse().map(Tid).map_err(|_| "give a thread's number, or its name with --comms")
            })?,
            comms: items(&self.comms)?,
            cpus: self.cpus()?,
            dsos: items(&self.dsos)?,
            symbols: symbols.into_iter().map(FunctionName::new).collect(),
            addresses,
            times: self.time.as_ref().map(|times| times.ranges(span)).transpose()?.unwrap_or_default(),
        }))
    }
}

/// The times of the first and the last record that has one.
pub fn time_span(recording: &Recording) -> Option<RangeInclusive<u64>> {
    let sample_times =
        recording.perf.iter().flat_map(|perf| [0, 1].map(|index| perf.features.word(Feature::SAMPLE_TIMES, index)));
    let moments = recording
        .side_band
        .iter()
        .map(|record| record.moment)
        .chain(recording.fragments.iter().map(|fragment| fragment.moment));
    let times =
        moments.map(|moment| moment.0).chain(sample_times.flatten()).filter(|&time| time != 0 && recording.has_time);
    Some(times.clone().min()?..=times.max()?)
}

fn items(lists: &[String]) -> Result<Vec<String>> {
    let mut items = Vec::new();
    for list in lists {
        let before = items.len();
        for item in split_outside_brackets(list) {
            match item.strip_prefix("file://") {
                Some(path) => {
                    items.extend(read_list(path.as_ref()).with_context(|| format!("cannot read the list {item}"))?);
                }
                None => items.push(item.to_owned()),
            }
        }
        // A script whose variable was empty must not get everything instead.
        if items.len() == before {
            return Err(Usage(format!("the filter's list '{list}' is empty")).into());
        }
    }
    Ok(items)
}

/// The commas in `map<int, long>::at` are part of the name.
fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let closes = |rest: &str| rest.contains(['>', ')']) && !rest.starts_with([',', '<', '=']);
    let (mut depth, mut at) = (0_usize, 0);
    let is_separator = move |character: char| {
        at += character.len_utf8();
        match character {
            '<' | '(' if closes(&list[at..]) => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    };
    list.split(is_separator).filter(|item| !item.is_empty())
}

/// The error of `parse` says which form an item has.
fn parsed<T>(option: &str, lists: &[String], parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Vec<T>> {
    items(lists)?.iter().map(|item| Ok(parse(item.trim()).map_err(|form| bad_item(option, item, form))?)).collect()
}

fn bad_item(option: &str, item: &str, form: &str) -> Usage {
    Usage(format!("{option} cannot take '{}': {form}", Escaped(item.as_bytes())))
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

fn byte_count(text: &str) -> Result<u64, &'static str> {
    text_file::number(text).filter(|&count| count > 0).ok_or("give a number of bytes, or START-END in hexadecimal")
}

/// The end is not part of it.
fn address_range(text: &str) -> Result<RangeInclusive<Address>, &'static str> {
    match text.split_once('-').map(|(start, end)| (hexadecimal(start), hexadecimal(end))) {
        Some((Some(start), Some(end))) if start < end => Ok(Address(start)..=Address(end - 1)),
        _ => Err("give START-END in hexadecimal, where END is the first address after the range"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn commas_within_a_name_do_not_split_it() {
        let items: Vec<_> = super::split_outside_brackets("operator<,map<int, f(a, b)>::at,operator<<,,main").collect();
        assert_eq!(items, ["operator<", "map<int, f(a, b)>::at", "operator<<", "main"]);
    }
}
