//! The one pass over a file's records that fills a [`Recording`].

use std::sync::Arc;

use super::features::{BuildIds, describe_events};
use super::fragments::{self, Aux, AuxTrace, Setup};
use super::layout::Layout;
use super::records::{Damage, Records};
use super::units::{self, HardwareId, Topology, TraceInfo};
use super::{Events, Feature, Features, Mode, PerfData, RawRecord, RecordKind, side_band};
use crate::base::{Bytes, Moment};
use crate::input::cursor::Cursor;
use crate::input::{Change, Defect, ForeignTrace, InputError, Recorder, Recording, TimeConversion};

#[derive(Default)]
struct Scan {
    recording: Recording,
    events: Events,
    features: Features,
    build_ids: BuildIds,
    info: Option<TraceInfo>,
    foreign: Option<&'static str>,
    ids: Vec<HardwareId>,
    marks: Vec<Aux>,
    traces: Vec<AuxTrace>,
    place: u64,
    latest: u64,
    sample_count: u64,
    lost_records: u64,
    bad_features: u64,
}

pub fn read(file: Bytes) -> Result<Recording, InputError> {
    let layout = Layout::read(&file)?;
    let mut scan = Scan { events: layout.events, ..Scan::default() };
    scan.recording.defects = layout.defects;
    for (feature, bytes) in layout.features {
        let read = match feature {
            Feature::BUILD_ID => scan.build_ids.add(&bytes),
            Feature::EVENT_DESC => describe_events(&bytes, &mut scan.events),
            _ => Some(()),
        };
        scan.bad_features += u64::from(read.is_none());
        scan.features.0.insert(feature, bytes);
    }
    scan.features.name_events(&mut scan.events);
    let mut records = Records::new(&file, layout.records.clone());
    for record in &mut records {
        scan.take(&record, &file);
    }
    let damage = records.damage;
    scan.finish(file, layout.records, damage)
}

fn time_conversion(mut fields: Cursor<'_>) -> Option<TimeConversion> {
    let (shift, multiplier, zero) = (fields.u64()? as u32, fields.u64()? as u32, fields.u64()?);
    let short_counter = match (fields.u64(), fields.u64(), fields.take(2)) {
        (Some(recent), Some(mask), Some(&[_, is_short])) if is_short != 0 => Some((recent, mask)),
        _ => None,
    };
    (multiplier != 0).then_some(TimeConversion { shift, multiplier, zero, short_counter })
}

impl Scan {
    fn take(&mut self, record: &RawRecord<'_>, file: &Bytes) -> Option<()> {
        self.place += 1;
        let trailer = self.events.trailer(record);
        self.latest = self.latest.max(trailer.time.unwrap_or(0));
        let moment = Moment(if self.events.has_time() { trailer.time.unwrap_or(self.latest) } else { self.place });
        let mut fields = record.body();
        match record.kind {
            RecordKind::SAMPLE => self.sample_count += 1,
            RecordKind::AUX => self.marks.push(Aux::parse(record, trailer, self.place, moment)?),
            RecordKind::AUXTRACE => {
                let start = record.offset as usize + record.bytes.len();
                let bytes = file.part(start..start + record.payload.len())?;
                self.traces.push(AuxTrace::parse(record, bytes, self.place, moment)?);
            }
            RecordKind::AUX_OUTPUT_HW_ID => self.ids.push(HardwareId { cpu: trailer.cpu, value: fields.u64()? }),
            RecordKind::AUXTRACE_INFO => match (fields.u32()?, fields.u32()?) {
                (units::CORESIGHT, _) => self.info = Some(TraceInfo::parse(fields)),
                (kind, _) => self.foreign = Some(units::foreign_name(kind)),
            },
            RecordKind::TIME_CONV => self.recording.time_conversion = time_conversion(fields),
            RecordKind::LOST => self.lost_records = self.lost_records.saturating_add(fields.u64().and(fields.u64())?),
            _ => self.recording.side_band.extend(side_band::parse(record, trailer, moment)),
        }
        Some(())
    }

    fn finish(mut self, file: Bytes, records: std::ops::Range<usize>, damage: Damage) -> Result<Recording, InputError> {
        let mut recording = self.recording;
        let is_simpleperf = self.features.get(Feature::SIMPLEPERF_META).is_some();
        recording.recorder = if is_simpleperf { Recorder::Simpleperf } else { Recorder::Perf };
        recording.has_time = self.events.has_time();
        for entry in &mut recording.side_band {
            if let Change::Map(mapping) = &mut entry.change {
                self.build_ids.complete(Arc::make_mut(mapping));
            }
        }
        recording.side_band.sort_by_key(|entry| entry.moment);
        if damage.places > 0 {
            recording.defects.push(Defect::Records {
                places: damage.places,
                first: damage.first,
                skipped: damage.skipped,
            });
        }
        if self.lost_records > 0 {
            recording.defects.push(Defect::LostRecords { count: self.lost_records });
        }
        let mode = match self.features.simpleperf_value("system_wide_collection") {
            Some(b"true") => Some(Mode::SystemWide),
            _ => self.traces.first().map(AuxTrace::mode),
        };
        let is_snapshot = self.info.as_ref().is_some_and(|info| info.is_snapshot);
        if let (None, Some(name)) = (&self.info, self.foreign) {
            let bytes = self.traces.iter().map(|trace| trace.buffer.bytes.len() as u64).sum();
            recording.foreign_trace = Some(ForeignTrace { name, bytes });
        } else {
            let info = self.info.take().unwrap_or_default();
            let event = self.events.iter().find(|event| event.pmu_type == info.pmu_type).or(self.events.first());
            recording.trace_modifiers = event.map(|event| event.modifiers()).unwrap_or_default();
            recording.defects.extend(info.defect);
            let expects_raw = info.units.first().is_some_and(|unit| Setup::raw_is_likely(&unit.protocol));
            let setup = Setup { is_snapshot, is_system_wide: mode == Some(Mode::SystemWide), expects_raw };
            let mut topology = Topology::new(info.units, &self.ids)?;
            fragments::assemble(&self.marks, self.traces, setup, &mut topology, &mut recording);
            topology.finish(&mut recording);
        }
        let Self { events, features, sample_count, .. } = self;
        recording.perf = Some(PerfData { events, features, mode, is_snapshot, sample_count, file, records });
        Ok(recording)
    }
}
