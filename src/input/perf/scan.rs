//! The one pass over a file's records that fills a [`Recording`].

use std::sync::Arc;

use super::aux_records::{Aux, AuxTrace};
use super::expand::Expander;
use super::fragments::{self, RingSetup};
use super::layout::FileLayout;
use super::simpleperf::{self, SplitRecordJoiner};
use super::summary::RecordingHeader;
use super::units::{self, CoreSightInfo, HardwareId, Topology};
use super::{PerfData, TraceScope, side_band};
use crate::base::{Protocol, SharedBytes};
use crate::input::{Change, Defect, ForeignTrace, InputError, Recorder, Recording, SideBand};
use crate::perf_data::{
    Feature, RawRecord, RecordClock, RecordKind, RecordSection, RecordWalker, TimedRecord, WalkDamage,
};

/// Reads a perf.data file. `more_records` are files that hold only records, and continue it.
pub fn read(file: &SharedBytes, more_records: &[SharedBytes]) -> Result<Recording, InputError> {
    let layout = FileLayout::read(file)?;
    let mut start = Start { defects: layout.defects, ..Start::default() };
    start.summary.events = layout.events;
    start.summary.bad_features = layout.unreadable_features;
    layout.features.into_iter().for_each(|(feature, bytes)| start.summary.add_feature(feature, bytes));

    let mut runs = Vec::new();
    if let Some(section) = start.summary.features.0.get(&Feature::SIMPLEPERF_FIRST_MAPS).cloned() {
        runs.push(start.expand(&RecordSection::whole(section), &[])?);
    }
    let own = RecordSection { file: file.clone(), range: layout.records };
    let as_it_is =
        more_records.is_empty().then(|| Scan::over(&start, [&runs[..], std::slice::from_ref(&own)].concat()));
    let scan = match as_it_is {
        Some(scan) if !scan.met_compression => scan,
        unfinished => {
            drop(unfinished);
            runs.push(start.expand(&own, more_records)?);
            Scan::over(&start, runs)
        }
    };
    scan.finish(file.len() as u64)
}

/// The recording of a live pipe, which has only what came before its first sample.
pub(super) fn without_records(summary: RecordingHeader, side_band: Vec<SideBand>) -> Recording {
    let mut scan = Scan { summary, ..Scan::default() };
    scan.recording.side_band = side_band;
    scan.into_recording(None, false)
}

/// What is known before the records are read.
#[derive(Default)]
struct Start {
    summary: RecordingHeader,
    defects: Vec<Defect>,
    damage: WalkDamage,
}

impl Start {
    fn expand(&mut self, run: &RecordSection, more_records: &[SharedBytes]) -> Result<RecordSection, InputError> {
        let mut expander = Expander::new(&run.file[..run.range.start])?;
        expander.add(run.records())?;
        more_records.iter().try_for_each(|file| expander.add(RecordWalker::new(file, 0..file.len())))?;
        self.damage.merge(expander.damage);
        self.defects.extend(expander.defect.take());
        let file = expander.finish()?;
        Ok(RecordSection { range: run.range.start..file.len(), file })
    }
}

#[derive(Default)]
struct Scan {
    recording: Recording,
    summary: RecordingHeader,
    runs: Vec<RecordSection>,
    clock: RecordClock,
    damage: WalkDamage,
    /// Whether the scan stopped early, at a compressed record.
    met_compression: bool,
    joiner: SplitRecordJoiner,
    info: Option<CoreSightInfo>,
    ids: Vec<HardwareId>,
    aux_records: Vec<Aux>,
    traces: Vec<AuxTrace>,
}

impl Scan {
    fn over(start: &Start, runs: Vec<RecordSection>) -> Self {
        let mut scan = Self { summary: start.summary.clone(), damage: start.damage, ..Self::default() };
        scan.recording.defects.clone_from(&start.defects);
        for run in &runs {
            let mut records = run.records();
            for raw in &mut records {
                if raw.kind.is_compressed() {
                    scan.met_compression = true;
                    break;
                }
                let record = scan.clock.read(raw, &scan.summary.events);
                if scan.take(&record, &run.file).is_none() {
                    scan.damage.add(raw.offset, raw.bytes.len());
                }
            }
            scan.damage.merge(records.damage);
        }
        Self { runs, ..scan }
    }

    /// `None` if the record is damaged. Its offset is a place in `file`.
    fn take(&mut self, record: &TimedRecord<'_>, file: &SharedBytes) -> Option<()> {
        self.summary.take(record)?;
        let (raw, place) = (&record.raw, self.clock.place);
        let mut fields = raw.body();
        let body_end = raw.offset as usize + raw.bytes.len();
        match raw.kind {
            RecordKind::SAMPLE => {}
            RecordKind::AUX => self.aux_records.push(Aux::parse(record, place)?),
            RecordKind::AUXTRACE => {
                let bytes = file.part(body_end..body_end + raw.payload.len())?;
                self.traces.push(AuxTrace::parse(record, bytes, place)?);
            }
            RecordKind::AUX_OUTPUT_HW_ID => {
                self.ids.push(HardwareId { cpu: record.sample_id.cpu, value: fields.u64()? })
            }
            RecordKind::AUXTRACE_INFO if self.info.is_none() && fields.u64()? as u32 == units::CORESIGHT => {
                self.info = Some(CoreSightInfo::parse(fields));
            }
            RecordKind::SIMPLEPERF_KALLSYMS => {
                let len = fields.counted()?.len();
                let end = body_end - fields.0.len();
                self.recording.kallsyms = file.part(end - len..end);
            }
            RecordKind::SIMPLEPERF_SPLIT => self.joiner.add(raw)?,
            RecordKind::SIMPLEPERF_SPLIT_END => {
                let joined = SharedBytes::new(self.joiner.finish());
                let raw = RawRecord::parse(0, &joined).filter(|raw| raw.kind != RecordKind::SIMPLEPERF_SPLIT)?;
                self.take(&TimedRecord { raw, ..*record }, &joined)?;
            }
            _ => self.recording.side_band.extend(side_band::parse(record)),
        }
        Some(())
    }

    fn finish(mut self, file_size: u64) -> Result<Recording, InputError> {
        self.summary.name_events();
        let modules = simpleperf::read_modules(&self.summary.features, &mut self.recording.modules);
        self.summary.bad_features += u64::from(modules.is_none());
        let cut = Defect::Cut { offset: file_size };
        if self.damage.is_cut && !self.recording.defects.contains(&cut) {
            self.recording.defects.push(cut);
        }
        self.recording.defects.extend(self.summary.defects(self.damage));
        let mode = match self.summary.features.simpleperf_value("system_wide_collection") {
            Some(b"true") => Some(TraceScope::SystemWide),
            _ => self.traces.first().map(AuxTrace::mode),
        };
        let is_snapshot = self.info.as_ref().is_some_and(|info| info.is_snapshot);
        if let (None, Some(name)) = (&self.info, self.summary.foreign) {
            self.recording.foreign_trace = Some(ForeignTrace { name, bytes: self.summary.trace_bytes });
        } else {
            self.add_trace(mode)?;
        }
        Ok(self.into_recording(mode, is_snapshot))
    }

    fn add_trace(&mut self, mode: Option<TraceScope>) -> Result<(), InputError> {
        let (recording, events) = (&mut self.recording, &self.summary.events);
        let info = self.info.take().unwrap_or_default();
        let event = events.iter().find(|event| event.pmu_type == info.pmu_type).or(events.first());
        recording.trace_modifiers = event.map(|event| event.modifiers()).unwrap_or_default();
        recording.defects.extend(info.defect);
        let setup = RingSetup {
            is_snapshot: info.is_snapshot,
            is_system_wide: mode == Some(TraceScope::SystemWide),
            // ETE is nearly always paired with TRBE, which writes no frames.
            expects_raw: info.units.first().is_some_and(|unit| matches!(unit.protocol, Protocol::Ete(_))),
        };
        let mut topology = Topology::new(info.units, &self.ids)?;
        fragments::assemble(&self.aux_records, std::mem::take(&mut self.traces), setup, &mut topology, recording);
        topology.finish(recording);
        Ok(())
    }

    fn into_recording(self, mode: Option<TraceScope>, is_snapshot: bool) -> Recording {
        let Self { mut recording, summary, runs, .. } = self;
        let RecordingHeader { events, features, build_ids, time_conversion, sample_count, .. } = summary;
        for entry in &mut recording.side_band {
            if let Change::Map(mapping) = &mut entry.change {
                build_ids.complete(Arc::make_mut(mapping));
            }
        }
        recording.side_band.sort_by_key(|entry| entry.moment);
        let is_simpleperf = features.get(Feature::SIMPLEPERF_META).is_some();
        Recording {
            recorder: if is_simpleperf { Recorder::Simpleperf } else { Recorder::Perf },
            has_time: events.has_time(),
            time_conversion,
            perf: Some(PerfData { events, features, mode, is_snapshot, sample_count, runs }),
            ..recording
        }
    }
}
