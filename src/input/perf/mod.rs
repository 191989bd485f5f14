//! The perf.data format, as perf and simpleperf write it.

mod aux_records;
mod clock;
mod event;
mod event_name;
mod expand;
mod features;
mod fragments;
mod inflate;
mod kind;
mod layout;
mod records;
mod ring;
mod rounds;
mod sample;
mod scan;
mod side_band;
mod simpleperf;
mod stream;
mod summary;
#[cfg(test)]
mod tests;
mod tracepoint;
mod units;

pub use clock::TimedRecord;
pub use event::{Event, Events, SampleId, SampleType};
pub use features::{Feature, Features};
pub use kind::RecordKind;
pub use records::{HEADER_SIZE, RawRecord};
pub use rounds::Rounds;
pub use sample::{Registers, Sample, chain_marker};
pub(super) use scan::read;
pub use side_band::{CpuMode, FileIdentity, MapRecord};
pub(super) use stream::read_pipe;
pub use stream::{Arrival, HeldRecord, Stream};
pub use tracepoint::{Format, FormatField, Formats, Notation, Number, Value};

use self::clock::Clock;
use self::records::Run;

/// What a perf.data file holds besides trace and side-band.
#[derive(Clone, Debug)]
pub struct PerfData {
    pub events: Events,
    pub features: Features,
    /// `None` if there is no trace to tell by.
    pub mode: Option<Mode>,
    /// Whether it was recorded with `perf record -S`.
    pub is_snapshot: bool,
    /// How many ordinary samples it has.
    pub sample_count: u64,
    runs: Vec<Run>,
}

/// What was traced, and whose the rings are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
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
        let mut clock = Clock::default();
        self.runs.iter().flat_map(Run::records).map(move |raw| clock.read(raw, &self.events))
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
    pub fn unsorted_samples(&self) -> impl Iterator<Item = Sample<'_>> {
        self.records().filter_map(|record| record.sample).take(self.sample_count as usize)
    }

    /// The formats of the recording's tracepoints.
    pub fn formats(&self) -> Formats {
        Formats::parse(self.features.get(Feature::TRACING_DATA).unwrap_or_default())
    }
}
