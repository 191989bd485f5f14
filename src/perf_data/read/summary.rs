//! Gathers what the records say about a file as a whole, whether it is saved or comes down a pipe.

use super::build_ids::BuildIds;
use super::clock::TimedRecord;
use super::error::FileDefect;
use super::walker::WalkDamage;
use crate::base::SharedBytes;
use crate::perf_data::event::{PerfEvent, PerfEvents};
use crate::perf_data::features::{Feature, Features, describe_events};
use crate::perf_data::field_reader::words;
use crate::perf_data::record::{AuxTraceKind, RecordBody, TimeConvRecord};

/// A file's events, features and totals, as far as it has been read.
#[derive(Clone, Debug, Default)]
pub struct FileSummary {
    pub events: PerfEvents,
    pub features: Features,
    pub build_ids: BuildIds,
    pub time_conversion: Option<TimeConvRecord>,
    /// The first kind of trace that is described and is not CoreSight's.
    pub foreign_trace: Option<AuxTraceKind>,
    pub trace_bytes: u64,
    /// How many readable samples there are.
    pub sample_count: u64,
    /// How many feature sections cannot be read.
    pub bad_features: u64,
    bad_samples: u64,
    lost_records: u64,
    lost_samples: u64,
}

impl FileSummary {
    pub fn add_feature(&mut self, feature: Feature, bytes: SharedBytes) {
        let read = match feature {
            Feature::BUILD_ID => self.build_ids.add(&bytes),
            Feature::EVENT_DESC => describe_events(&bytes, &mut self.events),
            _ => Some(()),
        };
        self.bad_features += u64::from(read.is_none());
        self.features.0.insert(feature, bytes);
    }

    /// Takes in what a record has to add, and returns its fields. `None` if it is too short for its type.
    pub fn add_record<'a>(&mut self, record: &TimedRecord<'a>) -> Option<RecordBody<'a>> {
        let body = record.raw.body()?;
        match body {
            RecordBody::Sample if record.sample.is_some() => self.sample_count += 1,
            RecordBody::Sample => self.bad_samples += 1,
            RecordBody::Lost { count, .. } => self.lost_records = self.lost_records.saturating_add(count),
            RecordBody::LostSamples { count, were_filtered: false } => {
                self.lost_samples = self.lost_samples.saturating_add(count);
            }
            RecordBody::Attr { attr, ids } => self.events.add(PerfEvent::parse(attr, ids)),
            RecordBody::EventName { id, name } => {
                if let Some(index) = self.events.index_of_id(id) {
                    self.events.set_name(index, name);
                }
            }
            RecordBody::EventIds(pairs) => {
                let mut pairs = words(pairs);
                while let (Some(index), Some(id)) = (pairs.next(), pairs.next()) {
                    self.events.add_id(index as usize, id);
                }
            }
            RecordBody::Feature { feature, section } => self.add_feature(feature, SharedBytes::new(section.to_vec())),
            RecordBody::BuildIds(list) => self.build_ids.add(list)?,
            RecordBody::TimeConv(conversion) => self.time_conversion = Some(conversion),
            RecordBody::AuxTrace(_) => self.trace_bytes += record.raw.payload.len() as u64,
            RecordBody::AuxTraceInfo(info)
                if !matches!(info.kind, AuxTraceKind::CORESIGHT | AuxTraceKind::INTEL_PT) =>
            {
                self.foreign_trace.get_or_insert(info.kind);
            }
            _ => {}
        }
        Some(body)
    }

    /// Names the events that came after their descriptions, as they do on some pipes.
    pub fn name_events(&mut self) {
        if self.events.iter().all(|event| event.name.is_some()) {
            return;
        }
        if let Some(section) = self.features.get(Feature::EVENT_DESC) {
            describe_events(section, &mut self.events);
        }
        self.features.name_events(&mut self.events);
    }

    /// What was lost, given the `damage` that the walk over the records met.
    pub fn defects(&self, damage: WalkDamage) -> impl Iterator<Item = FileDefect> + use<> {
        let WalkDamage { places, first, skipped, .. } = damage;
        let counted = [
            (self.bad_features, FileDefect::Features { count: self.bad_features }),
            (places, FileDefect::Records { places, first, skipped }),
            (self.bad_samples, FileDefect::Samples { count: self.bad_samples }),
            (self.lost_records, FileDefect::LostRecords { count: self.lost_records }),
            (self.lost_samples, FileDefect::LostSamples { count: self.lost_samples }),
        ];
        counted.into_iter().filter(|&(count, _)| count > 0).map(|(_, defect)| defect)
    }
}
