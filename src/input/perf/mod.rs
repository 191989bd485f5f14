//! Makes a recording out of a perf.data file or pipe.

mod aux_records;
mod expand;
mod fragments;
mod inflate;
mod layout;
mod ring;
mod rounds;
mod scan;
mod side_band;
mod simpleperf;
mod stream;
mod summary;
#[cfg(test)]
mod tests;
mod units;

pub use rounds::RoundSorter;
pub(super) use scan::read;
pub(super) use stream::read_pipe;
pub use stream::{Arrival, HeldRecord, LivePipe};

use crate::perf_data::{RecordClock, RecordSection};

use crate::perf_data::{Feature, Features, PerfEvents, RecordKind, SampleRecord, TimedRecord, TracepointFormats};

/// What a perf.data file holds besides trace and side-band.
#[derive(Clone, Debug)]
pub struct PerfData {
    pub events: PerfEvents,
    pub features: Features,
    /// `None` if there is no trace to tell by.
    pub mode: Option<TraceScope>,
    /// Whether it was recorded with `perf record -S`.
    pub is_snapshot: bool,
    /// How many ordinary samples it has.
    pub sample_count: u64,
    runs: Vec<RecordSection>,
}

/// What was traced, and whose the rings are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceScope {
    /// Chosen threads, each into its own ring.
    PerThread,
    /// Chosen tasks, into a ring for each CPU.
    PerCpu,
    /// Whole CPUs.
    SystemWide,
}

impl PerfData {
    /// Every readable record in the order of the file, decompressed. simpleperf's first mappings,
    /// which it keeps in a feature section, come first.
    pub fn records(&self) -> impl Iterator<Item = TimedRecord<'_>> {
        let mut clock = RecordClock::default();
        self.runs.iter().flat_map(RecordSection::records).map(move |raw| clock.read(raw, &self.events))
    }

    /// The ordinary samples and the records of the wanted kinds, sorted by moment and otherwise in
    /// the order of the file. Only their places are held in memory.
    pub fn in_time_order<'a>(
        &'a self,
        is_wanted: &dyn Fn(RecordKind) -> bool,
    ) -> impl Iterator<Item = TimedRecord<'a>> + use<'a> {
        let records = self.records().filter(|record| record.sample.is_some() || is_wanted(record.raw.kind));
        let mut places: Vec<_> = records.map(|record| (record.moment, record.raw)).collect();
        places.sort_by_key(|&(moment, _)| moment);
        places.into_iter().map(|(moment, raw)| TimedRecord::at(moment, raw, &self.events))
    }

    /// The ordinary samples, in the order of the file.
    pub fn unsorted_samples(&self) -> impl Iterator<Item = SampleRecord<'_>> {
        self.records().filter_map(|record| record.sample).take(self.sample_count as usize)
    }

    /// The formats of the recording's tracepoints.
    pub fn formats(&self) -> TracepointFormats {
        TracepointFormats::parse(self.features.get(Feature::TRACING_DATA).unwrap_or_default())
    }
}
