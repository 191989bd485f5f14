//! The one pass over a file's records that fills a [`Recording`].

use std::sync::Arc;

use super::aux_records::{AnnouncedTrace, SavedTrace};
use super::contents::{PerfData, TraceScope};
use super::expand::Expander;
use super::fragments::{self, RingSetup};
use super::intel_pt::PtInfo;
use super::side_band::side_band_of;
use super::units::{CoreSightInfo, HardwareId, Topology};
use crate::base::{Protocol, SharedBytes};
use crate::input::{
    Change, Defect, ForeignTrace, InputError, ModuleLayout, Recorder, Recording, SideBand, TextPoke, TimeConversion,
};
use crate::perf_data::{
    AuxTraceKind, Feature, FileDefect, FileLayout, FileSummary, ListedModule, RECORD_HEADER_SIZE, RawRecord,
    RecordBody, RecordClock, RecordKind, RecordSection, RecordWalker, SplitRecordJoiner, TextPokeRecord,
    TimeConvRecord, TimedRecord, WalkDamage, read_modules,
};

/// Reads a perf.data file. `more_records` are files that hold only records, and continue it.
pub fn read(file: &SharedBytes, more_records: &[SharedBytes]) -> Result<Recording, InputError> {
    let layout = FileLayout::read(file)?;
    let mut start = ScanStart { defects: layout.defects, ..ScanStart::default() };
    start.summary.events = layout.events;
    start.summary.bad_features = layout.unreadable_features;
    layout.features.into_iter().for_each(|(feature, bytes)| start.summary.add_feature(feature, bytes));

    let mut sections = Vec::new();
    if let Some(section) = start.summary.features.0.get(&Feature::SIMPLEPERF_FIRST_MAPS).cloned() {
        sections.push(start.expand(&RecordSection::whole(section), &[])?);
    }
    let own = RecordSection { file: file.clone(), range: layout.records };
    let as_it_is =
        more_records.is_empty().then(|| Scan::over(&start, [&sections[..], std::slice::from_ref(&own)].concat()));
    let scan = match as_it_is {
        Some(scan) if !scan.met_compression => scan,
        unfinished => {
            drop(unfinished);
            sections.push(start.expand(&own, more_records)?);
            Scan::over(&start, sections)
        }
    };
    scan.finish(file.len() as u64)
}

/// The recording of a live pipe, which has only what came before its first sample.
pub(super) fn without_records(summary: FileSummary, side_band: Vec<SideBand>) -> Recording {
    let mut scan = Scan { summary, ..Scan::default() };
    scan.recording.side_band = side_band;
    scan.into_recording(None, false)
}

/// What is known before the records are read.
#[derive(Default)]
struct ScanStart {
    summary: FileSummary,
    defects: Vec<FileDefect>,
    damage: WalkDamage,
}

impl ScanStart {
    fn expand(&mut self, section: &RecordSection, more_records: &[SharedBytes]) -> Result<RecordSection, InputError> {
        let mut expander = Expander::new(&section.file[..section.range.start])?;
        expander.add(section.records())?;
        more_records.iter().try_for_each(|file| expander.add(RecordWalker::new(file, 0..file.len())))?;
        self.damage.merge(expander.damage);
        self.defects.extend(expander.defect.take());
        let file = expander.finish()?;
        Ok(RecordSection { range: section.range.start..file.len(), file })
    }
}

/// What was traced, going by whose ring perf saved.
fn scope_of(trace: &SavedTrace) -> TraceScope {
    match trace.cpu {
        None => TraceScope::PerThread,
        Some(_) if trace.tid.0 < 0 => TraceScope::SystemWide,
        Some(_) => TraceScope::PerCpu,
    }
}

/// `None` if the record has no multiplier, which means that the kernel offers no conversion.
fn usable_conversion(record: TimeConvRecord) -> Option<TimeConversion> {
    let TimeConvRecord { shift, multiplier, zero, short_counter } = record;
    let conversion = TimeConversion { shift: shift as u32, multiplier: multiplier as u32, zero, short_counter };
    (conversion.multiplier != 0).then_some(conversion)
}

/// What one pass over the records has found so far.
#[derive(Default)]
struct Scan {
    recording: Recording,
    summary: FileSummary,
    sections: Vec<RecordSection>,
    clock: RecordClock,
    damage: WalkDamage,
    /// Whether the scan stopped early, at a compressed record.
    met_compression: bool,
    joiner: SplitRecordJoiner,
    info: Option<CoreSightInfo>,
    pt_info: Option<PtInfo>,
    ids: Vec<HardwareId>,
    aux_records: Vec<AnnouncedTrace>,
    traces: Vec<SavedTrace>,
}

impl Scan {
    fn over(start: &ScanStart, sections: Vec<RecordSection>) -> Self {
        let mut scan = Self { summary: start.summary.clone(), damage: start.damage, ..Self::default() };
        scan.recording.defects = start.defects.iter().cloned().map(Defect::File).collect();
        for section in &sections {
            let mut records = section.records();
            for raw in &mut records {
                if raw.kind.is_compressed() {
                    scan.met_compression = true;
                    break;
                }
                let record = scan.clock.read(raw, &scan.summary.events);
                if scan.take(&record, &section.file).is_none() {
                    scan.damage.add(raw.offset, raw.bytes.len());
                }
            }
            scan.damage.merge(records.damage);
        }
        Self { sections, ..scan }
    }

    /// `None` if the record is damaged. Its offset is a place in `file`.
    fn take(&mut self, record: &TimedRecord<'_>, file: &SharedBytes) -> Option<()> {
        let body = self.summary.add_record(record)?;
        let raw = &record.raw;
        let place = self.clock.place;
        let part_at = |offset: usize, len: usize| {
            let start = raw.offset as usize + offset;
            file.part(start..start + len)
        };
        match body {
            RecordBody::Sample => {}
            RecordBody::Aux(aux) => self.aux_records.push(AnnouncedTrace::new(record, aux, place)),
            RecordBody::AuxTrace(trace) => {
                let bytes = part_at(raw.bytes.len(), raw.payload.len())?;
                self.traces.push(SavedTrace::new(trace, record.moment, bytes, place));
            }
            RecordBody::AuxOutputHwId(value) => self.ids.push(HardwareId { cpu: record.sample_id.cpu, value }),
            RecordBody::AuxTraceInfo(info) if self.info.is_none() && info.kind == AuxTraceKind::CORESIGHT => {
                self.info = Some(CoreSightInfo::parse(info.settings));
            }
            RecordBody::AuxTraceInfo(info) if self.pt_info.is_none() && info.kind == AuxTraceKind::INTEL_PT => {
                self.pt_info = Some(PtInfo::parse(info.settings));
            }
            // The text follows its 32-bit length.
            RecordBody::Kallsyms(text) => self.recording.kallsyms = part_at(RECORD_HEADER_SIZE + 4, text.len()),
            _ if raw.kind == RecordKind::SIMPLEPERF_SPLIT => self.joiner.add(raw)?,
            _ if raw.kind == RecordKind::SIMPLEPERF_SPLIT_END => {
                let joined = SharedBytes::new(self.joiner.finish());
                let raw = RawRecord::parse(0, &joined).filter(|raw| raw.kind != RecordKind::SIMPLEPERF_SPLIT)?;
                self.take(&TimedRecord { raw, ..*record }, &joined)?;
            }
            _ if raw.kind == RecordKind::TEXT_POKE => {
                let TextPokeRecord { address, old, new } = TextPokeRecord::parse(raw, &record.sample_id)?;
                let poke = TextPoke { moment: record.moment, address, old: old.into(), new: new.into() };
                self.recording.text_pokes.push(Arc::new(poke));
            }
            _ if raw.kind == RecordKind::KSYMBOL => {
                self.recording.freed_code.extend(raw.freed_code().map(|start| (start, record.moment)));
                self.recording.side_band.extend(side_band_of(record, body));
            }
            _ => self.recording.side_band.extend(side_band_of(record, body)),
        }
        Some(())
    }

    fn finish(mut self, file_size: u64) -> Result<Recording, InputError> {
        self.summary.name_events();
        let modules = read_modules(&self.summary.features, |ListedModule { path, lowest_address, memory_offset }| {
            self.recording.modules.insert(path, ModuleLayout { lowest_address, memory_offset });
        });
        self.summary.bad_features += u64::from(modules.is_none());
        let cut = Defect::File(FileDefect::Cut { offset: file_size });
        if self.damage.is_cut && !self.recording.defects.contains(&cut) {
            self.recording.defects.push(cut);
        }
        self.recording.defects.extend(self.summary.defects(self.damage).map(Defect::File));
        let mode = match self.summary.features.simpleperf_value("system_wide_collection") {
            Some(b"true") => Some(TraceScope::SystemWide),
            _ => self.traces.first().map(scope_of),
        };
        let mut is_snapshot = self.info.as_ref().is_some_and(|info| info.is_snapshot);
        if let (None, Some(info)) = (&self.info, &self.pt_info) {
            is_snapshot = info.is_snapshot;
            let traces = std::mem::take(&mut self.traces);
            info.add_trace(&self.summary.events, &self.aux_records, traces, &mut self.recording)?;
        } else if let (None, Some(kind)) = (&self.info, self.summary.foreign_trace) {
            self.recording.foreign_trace = Some(ForeignTrace { name: kind.name(), bytes: self.summary.trace_bytes });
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
        let Self { mut recording, summary, sections, .. } = self;
        let FileSummary { events, features, build_ids, time_conversion, sample_count, .. } = summary;
        for entry in &mut recording.side_band {
            if let Change::Map(mapping) = &mut entry.change {
                build_ids.complete(Arc::make_mut(mapping));
            }
        }
        recording.side_band.sort_by_key(|entry| entry.moment);
        recording.text_pokes.sort_by_key(|poke| poke.moment);
        let is_simpleperf = features.get(Feature::SIMPLEPERF_META).is_some();
        Recording {
            recorder: if is_simpleperf { Recorder::Simpleperf } else { Recorder::Perf },
            has_time: events.has_time(),
            time_conversion: recording.time_conversion.or(time_conversion.and_then(usable_conversion)),
            perf: Some(PerfData { events, features, mode, is_snapshot, sample_count, sections }),
            ..recording
        }
    }
}
