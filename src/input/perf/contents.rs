//! The events, features and records of a perf.data file, which a recording keeps for the outputs that show them.

use rustc_hash::FxHashMap;

use super::deferred::{ChainKey, with_chain};
use crate::perf_data::{
    DeferredChain, Feature, Features, PerfEvents, RecordClock, RecordKind, RecordSection, SampleRecord, TimedRecord,
    TracepointFormats,
};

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
    pub(super) sections: Vec<RecordSection>,
}

/// What was traced, which decides whether an AUX buffer belongs to a thread or to a CPU.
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
        self.sections.iter().flat_map(RecordSection::records).map(move |raw| clock.read(raw, &self.events))
    }

    /// The ordinary samples and the records of the wanted kinds, sorted by moment and otherwise in
    /// the order of the file. Only their places are held in memory. Samples get their deferred call chains.
    pub fn in_time_order<'a>(
        &'a self,
        is_wanted: &dyn Fn(RecordKind) -> bool,
    ) -> impl Iterator<Item = TimedRecord<'a>> + use<'a> {
        let mut places = Vec::new();
        let mut chains = FxHashMap::default();
        for record in self.records() {
            chains.extend(ChainKey::given_by(&record).zip(DeferredChain::parse(&record.raw)));
            if record.sample.is_some() || is_wanted(record.raw.kind) {
                places.push((record.moment, record.raw));
            }
        }
        places.sort_by_key(|&(moment, _)| moment);
        places.into_iter().map(move |(moment, raw)| {
            let record = TimedRecord::at(moment, raw, &self.events);
            if chains.is_empty() {
                return record;
            }
            with_chain(record, ChainKey::awaited_by(&record).and_then(|key| chains.get(&key).copied()))
        })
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
