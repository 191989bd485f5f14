//! What the records say about a recording as a whole, whether they come from a file or a pipe.

use super::units;
use crate::base::{SharedBytes, until_nul};
use crate::input::{Defect, TimeConversion};
use crate::perf_data::{
    BuildIds, Feature, Features, FieldReader, LEAST_ATTR_SIZE, PerfEvent, PerfEvents, RecordKind, TimedRecord,
    WalkDamage, describe_events, words,
};

const UPDATE_OF_NAME: u64 = 2;
const SAMPLES_WERE_FILTERED: u16 = 1 << 15;

#[derive(Clone, Debug, Default)]
pub(super) struct RecordingHeader {
    pub events: PerfEvents,
    pub features: Features,
    pub build_ids: BuildIds,
    pub time_conversion: Option<TimeConversion>,
    /// The name of a kind of trace other than CoreSight's.
    pub foreign: Option<&'static str>,
    pub trace_bytes: u64,
    pub sample_count: u64,
    pub bad_features: u64,
    bad_samples: u64,
    lost_records: u64,
    lost_samples: u64,
}

fn time_conversion(mut fields: FieldReader<'_>) -> Option<TimeConversion> {
    let (shift, multiplier, zero) = (fields.u64()? as u32, fields.u64()? as u32, fields.u64()?);
    let short_counter = match (fields.u64(), fields.u64(), fields.take(2)) {
        (Some(recent), Some(mask), Some(&[_, is_short])) if is_short != 0 => Some((recent, mask)),
        _ => None,
    };
    (multiplier != 0).then_some(TimeConversion { shift, multiplier, zero, short_counter })
}

impl RecordingHeader {
    pub fn add_feature(&mut self, feature: Feature, bytes: SharedBytes) {
        let read = match feature {
            Feature::BUILD_ID => self.build_ids.add(&bytes),
            Feature::EVENT_DESC => describe_events(&bytes, &mut self.events),
            _ => Some(()),
        };
        self.bad_features += u64::from(read.is_none());
        self.features.0.insert(feature, bytes);
    }

    /// Takes in what a record has to add. `None` if it is too short for its type.
    pub fn take(&mut self, record: &TimedRecord<'_>) -> Option<()> {
        let mut fields = record.raw.body();
        let copy = |bytes: &[u8]| SharedBytes::new(bytes.to_vec());
        match record.raw.kind {
            RecordKind::SAMPLE if record.sample.is_some() => self.sample_count += 1,
            RecordKind::SAMPLE => self.bad_samples += 1,
            RecordKind::LOST => self.lost_records = self.lost_records.saturating_add(fields.u64().and(fields.u64())?),
            RecordKind::LOST_SAMPLES if record.raw.misc & SAMPLES_WERE_FILTERED == 0 => {
                self.lost_samples = self.lost_samples.saturating_add(fields.u64()?);
            }
            RecordKind::ATTR => {
                let size = (FieldReader::at(fields.0, 4).u32()? as usize).max(LEAST_ATTR_SIZE);
                let (attr, ids) = fields.0.split_at_checked(size)?;
                self.events.add(PerfEvent::new(attr, ids));
            }
            RecordKind::EVENT_UPDATE if fields.u64()? == UPDATE_OF_NAME => {
                let index = self.events.index_of_id(fields.u64()?);
                index.inspect(|&index| self.events.set_name(index, until_nul(fields.0)));
            }
            RecordKind::SIMPLEPERF_EVENT_ID => {
                let count = fields.u64()?;
                let mut pairs = words(fields.items(count, 16)?);
                while let (Some(index), Some(id)) = (pairs.next(), pairs.next()) {
                    self.events.add_id(index as usize, id);
                }
            }
            RecordKind::FEATURE => self.add_feature(Feature(fields.u64()? as u32), copy(fields.0)),
            RecordKind::TRACING_DATA if !record.raw.payload.is_empty() => {
                self.add_feature(Feature::TRACING_DATA, copy(record.raw.payload));
            }
            RecordKind::SIMPLEPERF_TRACING_DATA => self.add_feature(Feature::TRACING_DATA, copy(fields.counted()?)),
            RecordKind::BUILD_ID => self.build_ids.add(record.raw.bytes)?,
            RecordKind::TIME_CONV => self.time_conversion = time_conversion(fields),
            RecordKind::AUXTRACE => self.trace_bytes += record.raw.payload.len() as u64,
            RecordKind::AUXTRACE_INFO => self.foreign = self.foreign.or(units::foreign_name(fields.u32()?)),
            _ => {}
        }
        Some(())
    }

    /// Names the events that came after their descriptions, as they do on some pipes.
    pub fn name_events(&mut self) {
        if self.events.iter().any(|event| event.name.is_none()) {
            self.features.get(Feature::EVENT_DESC).and_then(|section| describe_events(section, &mut self.events));
            self.features.name_events(&mut self.events);
        }
    }

    /// What was lost, given the `damage` that the walk over the records met.
    pub fn defects(&self, damage: WalkDamage) -> impl Iterator<Item = Defect> + use<> {
        let WalkDamage { places, first, skipped, .. } = damage;
        let counted = [
            (self.bad_features, Defect::Features { count: self.bad_features }),
            (places, Defect::Records { places, first, skipped }),
            (self.bad_samples, Defect::Samples { count: self.bad_samples }),
            (self.lost_records, Defect::LostRecords { count: self.lost_records }),
            (self.lost_samples, Defect::LostSamples { count: self.lost_samples }),
        ];
        Defect::that_happened(counted)
    }
}
