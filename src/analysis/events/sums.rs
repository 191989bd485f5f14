//! Sums of events that are built a sample at a time, for a whole recording or for each interval of it.

use std::num::NonZeroU64;
use std::ops::Range;

use crate::base::Tid;
use crate::perf_data::{RecordKind, SampleRecord, TimedRecord};
use crate::process::History;

/// Something that sums samples into the rows of a table.
pub trait EventSums {
    type Row;

    /// Whether the sums of a whole recording depend on the order of its records, which takes memory to find.
    const NEEDS_ORDER: bool;

    fn add(&mut self, history: &History, sample: &SampleRecord<'_>);

    fn end_thread(&mut self, _tid: Tid) {}

    /// Says that no more samples will come.
    fn end_recording(&mut self) {}

    /// The rows of what came since the last call.
    fn take_rows(&mut self) -> Vec<Self::Row>;

    /// Takes the next record. A sample counts only if it `passes`.
    fn add_record(&mut self, history: &History, record: &TimedRecord<'_>, passes: impl Fn(&SampleRecord<'_>) -> bool) {
        match (&record.sample, record.sample_id.thread) {
            (Some(sample), _) if passes(sample) => self.add(history, sample),
            (None, Some((_, tid))) if record.raw.kind == RecordKind::EXIT => self.end_thread(tid),
            _ => {}
        }
    }
}

/// Cuts time into intervals of one length, of which the first starts with the first sample.
pub struct Intervals {
    length: NonZeroU64,
    current: Option<Range<u64>>,
}

impl Intervals {
    pub fn of_nanoseconds(length: NonZeroU64) -> Self {
        Self { length, current: None }
    }

    pub fn current(&self) -> Option<Range<u64>> {
        self.current.clone()
    }

    /// Goes on to the interval that holds `time`, and returns the one that this ends. Time never goes back.
    pub fn advance_to(&mut self, time: u64) -> Option<Range<u64>> {
        let start = match &self.current {
            None => time,
            Some(current) if time < current.end => return None,
            Some(current) => time - (time - current.start) % self.length,
        };
        self.current.replace(start..start.saturating_add(self.length.get()))
    }
}
