//! Samples of trace, counted by the keys that the user picks, as `perf report` counts them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::report::SortKey;
use crate::base::ExceptionLevel;
use crate::code::{Location, Program, ViewId};
use crate::process::Thread;
use crate::queue::Context;

/// The events that are made of trace, in the order of their tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TraceEvent {
    Branches,
    Instructions,
}

/// Where a sample was taken.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SampleOrigin {
    pub event: TraceEvent,
    pub context: Context,
    /// A view and an offset in it. The start of trace has none.
    pub site: Option<(ViewId, u32)>,
}

/// A number of samples, and the events that they stand for.
#[derive(Clone, Copy, Default)]
pub struct SampleSum {
    pub samples: u64,
    pub period: u64,
}

impl SampleSum {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.period += other.period;
    }
}

/// Samples, summed by their origin.
#[derive(Default)]
pub struct SampleTally(pub FxHashMap<SampleOrigin, SampleSum>);

/// The samples of one event, with a row for each combination of the keys' values, the heaviest first.
pub struct SampleTable {
    pub event: TraceEvent,
    /// Of all samples, with those that are in no row.
    pub total: SampleSum,
    pub rows: Vec<(Vec<String>, SampleSum)>,
}

impl SampleTally {
    /// Takes all of another's samples.
    pub fn take_from(&mut self, other: &mut Self) {
        other.0.drain().for_each(|(origin, sum)| self.0.entry(origin).or_default().add(sum));
    }

    /// A table for each event that has samples. Only those that `shows` passes get a row.
    pub fn tables(
        &self,
        program: &Program,
        keys: &[SortKey],
        shows: impl Fn(&Thread, Location<'_>) -> bool,
    ) -> Vec<SampleTable> {
        let mut events = BTreeMap::<_, (SampleSum, BTreeMap<Vec<String>, SampleSum>)>::new();
        for (SampleOrigin { event, context, site }, &sum) in &self.0 {
            let location = site.map_or(Location::NOWHERE, |(view, offset)| {
                let view = program.view(view);
                Location { address: view.address(offset), loaded_image: Some(&view.loaded_image) }
            });
            let (total, rows) = events.entry(*event).or_default();
            total.add(sum);
            if shows(&context.thread, location) {
                let values = keys.iter().map(|&key| value(key, program, context, location));
                rows.entry(values.collect()).or_default().add(sum);
            }
        }
        let table = |(event, (total, rows))| {
            let mut rows: Vec<(_, SampleSum)> = Vec::from_iter(rows);
            rows.sort_by_key(|(_, sum)| Reverse(sum.period));
            SampleTable { event, total, rows }
        };
        events.into_iter().map(table).collect()
    }
}

/// A key's value as perf spells it. Its key `pid` is the thread.
fn value(key: SortKey, program: &Program, context: &Context, location: Location<'_>) -> String {
    let Location { address, loaded_image } = location;
    let symbol = || loaded_image?.symbol(address);
    let binary = loaded_image.map_or("[unknown]", |image| image.name().rsplit('/').next().unwrap_or_default());
    let offset = loaded_image.map_or(address.0, |image| image.dso_offset(address));
    match key {
        SortKey::Comm => program.history.name(&context.thread),
        SortKey::Pid | SortKey::Tid => format!("{:7}:{}", context.thread.tid.0, program.history.name(&context.thread)),
        SortKey::Cpu => format!("{:03}", context.cpu.0),
        SortKey::Dso => binary.to_owned(),
        SortKey::Sym => {
            let mode = if context.level == ExceptionLevel::El0 { '.' } else { 'k' };
            match symbol() {
                Some(symbol) => format!("[{mode}] {}", symbol.name),
                None if offset == 0 => format!("[{mode}] {offset:016x}"),
                None => format!("[{mode}] {offset:#018x}"),
            }
        }
        SortKey::Srcline => match (location.source_line(), symbol()) {
            (Some(line), _) => super::source::Sources::default().name(&line),
            (None, Some(symbol)) => format!("{}+{}", symbol.name, address.offset_from(symbol.start)),
            (None, None) => format!("{binary}[{offset:x}]"),
        },
        SortKey::El => (context.level as u8).to_string(),
    }
}
