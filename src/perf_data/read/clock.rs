//! Gives each record its [`RecordTime`].

use crate::base::RecordTime;
use crate::perf_data::event::PerfEvents;
use crate::perf_data::record::{RawRecord, RecordKind, SampleId, SampleRecord};

/// A record with its time, and the sample ID or the sample that the time was read from.
#[derive(Clone, Copy, Debug)]
pub struct TimedRecord<'a> {
    pub raw: RawRecord<'a>,
    /// What the record is sorted by.
    pub moment: RecordTime,
    /// Empty for a sample, and for a record of the recorder's own.
    pub sample_id: SampleId,
    /// Its fields, if it is a readable sample.
    pub sample: Option<SampleRecord<'a>>,
}

impl<'a> TimedRecord<'a> {
    /// Parses a record again, whose moment a [`RecordClock`] has already given.
    pub fn at(moment: RecordTime, raw: RawRecord<'a>, events: &PerfEvents) -> Self {
        let sample = SampleRecord::parse(&raw, events).map(|sample| SampleRecord { moment, ..sample });
        Self { raw, moment, sample_id: events.sample_id(&raw), sample }
    }
}

/// Gives each record a time: its own, or else the latest so far. In a file without times, a record's place in the
/// file stands for its time. So the clock has to see every record, in the order of the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordClock {
    /// How many records it has seen.
    pub place: u64,
    latest: u64,
}

impl RecordClock {
    pub fn read<'a>(&mut self, raw: RawRecord<'a>, events: &PerfEvents) -> TimedRecord<'a> {
        self.place += 1;
        let sample_id = events.sample_id(&raw);
        let mut sample = if raw.kind == RecordKind::SAMPLE { SampleRecord::parse(&raw, events) } else { None };
        let time = sample.as_ref().map_or(sample_id.time, |sample| sample.time);
        self.latest = self.latest.max(time.unwrap_or(0));
        let moment = RecordTime(if events.has_time() { time.unwrap_or(self.latest) } else { self.place });
        if let Some(sample) = &mut sample {
            sample.moment = moment;
        }
        TimedRecord { raw, moment, sample_id, sample }
    }
}
