//! Gives each record its [`RecordTime`].

use super::{Events, RawRecord, RecordKind, Sample, SampleId, side_band};
use crate::base::{Pid, RecordTime, Tid};
use crate::input::SideBand;

/// A record with its moment, and whatever it took to find that.
#[derive(Clone, Copy, Debug)]
pub struct TimedRecord<'a> {
    pub raw: RawRecord<'a>,
    /// The same moment as its entry in the side-band has.
    pub moment: RecordTime,
    /// Empty for a sample, and for a record of the recorder's own.
    pub trailer: SampleId,
    /// Its fields, if it is a readable sample.
    pub sample: Option<Sample<'a>>,
}

impl<'a> TimedRecord<'a> {
    /// Parses a record again, whose moment a [`Clock`] has already given.
    pub(super) fn at(moment: RecordTime, raw: RawRecord<'a>, events: &Events) -> Self {
        let sample = Sample::parse(&raw, events).map(|sample| Sample { moment, ..sample });
        Self { raw, moment, trailer: events.trailer(&raw), sample }
    }

    /// The change to threads or mappings that it describes.
    pub fn change(&self) -> Option<SideBand> {
        side_band::parse(self)
    }

    /// The thread that such a change is about.
    pub fn subject(&self) -> Option<(Pid, Tid)> {
        self.change().map(|change| (change.pid, change.tid))
    }
}

/// Has to see every record, in the order of the file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    /// How many records it has seen.
    pub place: u64,
    latest: u64,
}

impl Clock {
    pub fn read<'a>(&mut self, raw: RawRecord<'a>, events: &Events) -> TimedRecord<'a> {
        self.place += 1;
        let trailer = events.trailer(&raw);
        let mut sample = if raw.kind == RecordKind::SAMPLE { Sample::parse(&raw, events) } else { None };
        let time = sample.as_ref().map_or(trailer.time, |sample| sample.time);
        self.latest = self.latest.max(time.unwrap_or(0));
        let moment = RecordTime(if events.has_time() { time.unwrap_or(self.latest) } else { self.place });
        if let Some(sample) = &mut sample {
            sample.moment = moment;
        }
        TimedRecord { raw, moment, trailer, sample }
    }
}
