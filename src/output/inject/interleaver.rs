//! Puts the recording's own records between the samples, in the order of time.
//!
//! Time alone does not place a sample after the right records, since the trace's clock need not be
//! the kernel's. So wherever a reader would give a sample the wrong name or binary, as after an
//! exit, an exec or a `dlclose`, the right one is stated again just before it.

use std::io::{self, Seek, Write};
use std::iter::Peekable;
use std::{slice, vec};

use rustc_hash::FxHashSet;

use super::events::OutputEvents;
use super::reader_state::ReaderState;
use super::samples::{EncodedSamples, SampleNote};
use crate::base::{Mapping, MappingKind, Pid, RecordTime, Tid};
use crate::code::Program;
use crate::frontend::SampleTime;
use crate::input::{PerfData, Recording, SideBand};
use crate::perf_data::{
    CommRecord, CpuMode, FileIdentity, MapDetails, MapRecord, PerfWriter, RECORD_HEADER_SIZE, RawRecord, RecordKind,
    RecordOrigin, SampleType, TimedRecord, UntypedRecord, WritableRecord, push_record,
};

/// A record of the recording that the output keeps.
struct KeptRecord<'p> {
    moment: RecordTime,
    raw: RawRecord<'p>,
    /// For a sample, its event's place in the recording.
    event: Option<usize>,
}

/// Writes batches of samples in order, with the recording's own records and restated ones between them.
pub struct Interleaver<'p> {
    perf: &'p PerfData,
    program: &'p Program,
    events: &'p OutputEvents,
    moments_are_times: bool,
    records: Peekable<vec::IntoIter<KeptRecord<'p>>>,
    /// The changes to names and mappings that `records` make.
    changes: Peekable<slice::Iter<'p, SideBand>>,
    reader: ReaderState<'p>,
    /// The processes that have had a sample with branches, and whether any has had one without.
    with_branch_stacks: FxHashSet<Pid>,
    had_bare_sample: bool,
    /// Nanoseconds that are added to the samples' time.
    delay: u64,
    /// Records to be written before the next sample.
    due: Vec<u8>,
}

fn stays(record: &TimedRecord<'_>, events: &OutputEvents) -> bool {
    match record.raw.kind {
        RecordKind::MMAP | RecordKind::MMAP2 | RecordKind::COMM | RecordKind::FORK | RecordKind::EXIT => true,
        // AutoFDO 0.19 logs an error for every record of a newer type.
        _ if events.options.strip => false,
        RecordKind::AUX | RecordKind::ITRACE_START | RecordKind::AUX_OUTPUT_HW_ID => false,
        RecordKind::SAMPLE => record.sample.is_some() && events.keeps_samples(),
        RecordKind::READ | RecordKind::CALLCHAIN_DEFERRED => events.keeps_samples(),
        kind => kind.is_from_kernel(),
    }
}

/// The record that maps `mapping`, as MMAP. It says nothing of the file but its path.
fn map_record(mapping: &Mapping, mode: CpuMode, RecordOrigin { pid, tid, .. }: RecordOrigin) -> MapRecord<'_> {
    let Mapping { start, len, file_offset, ref path, .. } = *mapping;
    MapRecord { mode, pid, tid, start, len, file_offset, details: None, executable: true, path }
}

impl<'p> Interleaver<'p> {
    pub fn new(recording: &'p Recording, perf: &'p PerfData, program: &'p Program, events: &'p OutputEvents) -> Self {
        let kept = |record: TimedRecord<'p>| KeptRecord {
            moment: record.moment,
            raw: record.raw,
            event: record.sample.map(|sample| sample.event),
        };
        let mut records: Vec<_> = perf.records().filter(|record| stays(record, events)).map(kept).collect();
        records.sort_by_key(|record| record.moment);
        Self {
            perf,
            program,
            events,
            moments_are_times: recording.has_time,
            records: records.into_iter().peekable(),
            changes: recording.side_band.iter().peekable(),
            reader: ReaderState::default(),
            with_branch_stacks: FxHashSet::default(),
            had_bare_sample: false,
            delay: 0,
            due: Vec::new(),
        }
    }

    pub fn write(&mut self, encoded: &EncodedSamples<'p>, out: &mut PerfWriter<impl Write + Seek>) -> io::Result<()> {
        let bytes = &encoded.bytes;
        let mut written = 0;
        for note in &encoded.notes {
            let until =
                RecordTime(if self.moments_are_times { note.time.saturating_add(self.delay) } else { u64::MAX });
            while let Some(change) = self.changes.next_if(|change| change.moment <= until) {
                self.reader.read(change);
            }
            let earlier_delay = self.delay;
            self.restate(note);
            if !self.due.is_empty() || self.records.peek().is_some_and(|record| record.moment <= until) {
                self.write_samples(&bytes[written..note.at], earlier_delay, out)?;
                written = note.at;
                self.copy_until(until, out)?;
                out.write_records(&self.due)?;
                self.due.clear();
            }
        }
        self.write_samples(&bytes[written..], self.delay, out)
    }

    pub fn finish(mut self, out: &mut PerfWriter<impl Write + Seek>) -> io::Result<()> {
        self.copy_until(RecordTime::LAST, out)
    }

    /// Writes encoded samples, each later by `delay` nanoseconds.
    fn write_samples(&self, records: &[u8], delay: u64, out: &mut PerfWriter<impl Write + Seek>) -> io::Result<()> {
        if delay == 0 {
            return out.write_records(records);
        }
        let mut later = records.to_vec();
        self.events.first().delay_samples(&mut later, delay);
        out.write_records(&later)
    }

    fn copy_until(&mut self, until: RecordTime, out: &mut PerfWriter<impl Write + Seek>) -> io::Result<()> {
        let mut copy = Vec::new();
        while let Some(KeptRecord { moment, raw, event }) = self.records.next_if(|record| record.moment <= until) {
            copy.clear();
            let fits = match event {
                Some(event) => self.copy_sample(&raw, event, &mut copy),
                None => self.copy_other(&raw, moment, &mut copy),
            };
            if !fits {
                return Err(io::Error::other(format!("the record at offset {:#x} is too large to copy", raw.offset)));
            }
            out.write_records(&copy)?;
        }
        Ok(())
    }

    /// Copies a sample, and gives it its event's new identifier. Returns whether it fits in a record.
    fn copy_sample(&self, raw: &RawRecord<'_>, event: usize, out: &mut Vec<u8>) -> bool {
        let old_identifier = if self.perf.events[event].sample_type.has(SampleType::IDENTIFIER) { 8 } else { 0 };
        let identifier = self.events.kept_id(event).unwrap_or_default().to_le_bytes();
        let rest = raw.bytes.get(RECORD_HEADER_SIZE + old_identifier..).unwrap_or_default();
        push_record(out, &UntypedRecord { kind: raw.kind, misc: raw.misc, parts: &[&identifier, rest] })
    }

    /// Copies another record, and gives it the sample ID of the output's first event. Returns whether it fits.
    fn copy_other(&self, raw: &RawRecord<'_>, moment: RecordTime, out: &mut Vec<u8>) -> bool {
        let sample_id = self.perf.events.sample_id(raw);
        let fields = &raw.bytes[RECORD_HEADER_SIZE..raw.bytes.len() - sample_id.size];
        let (pid, tid) = sample_id.thread.unwrap_or((Pid::NONE, Tid::NONE));
        let time = if self.moments_are_times { moment.0 } else { 0 };
        let record = UntypedRecord { kind: raw.kind, misc: raw.misc, parts: &[fields] };
        self.events.first().push_record(out, &record, &RecordOrigin { pid, tid, time, cpu: sample_id.cpu })
    }

    /// Adds the records that a reader needs to give the samples of `note` the right name and binary.
    fn restate(&mut self, note: &SampleNote<'p>) {
        let origin @ RecordOrigin { pid, tid, .. } = RecordOrigin::of(&note.context, note.time);
        // Every reader has its own name for the idle thread.
        if let Some(name) = self.program.history.recorded_name(&note.context.thread)
            && tid != Tid(0)
            && !self.reader.knows_name(pid, tid, name)
        {
            let replaces = self.reader.name(pid, tid, name);
            self.advance_if(replaces);
            self.add(&CommRecord { mode: CpuMode::User, pid, tid, name, is_exec: false }, origin);
        }
        let Some(view) = note.view else { return };
        let mapping = &**view.loaded_image.mapping();
        let needs_separator = self.needs_separator(note);
        if !matches!(mapping.kind, MappingKind::User) {
            if needs_separator {
                let origin = RecordOrigin { pid: Pid::NONE, tid: Tid(0), ..origin };
                self.add(&map_record(mapping, CpuMode::Kernel, origin), origin);
            }
            return;
        }
        let is_new = !self.reader.knows_code(pid, view.start, view.len.into(), mapping);
        if is_new || needs_separator {
            let replaces = self.reader.map(pid, mapping);
            self.advance_if(is_new && replaces);
            let details = MapDetails {
                file: FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 },
                protection: MapDetails::READ | MapDetails::EXECUTE,
                flags: MapDetails::PRIVATE,
            };
            self.add(&MapRecord { details: Some(details), ..map_record(mapping, CpuMode::User, origin) }, origin);
        }
    }

    /// Where all samples have one made-up time, a reader that goes by time alone could not tell
    /// those before a replacement from those after it. So each replacement takes a nanosecond.
    fn advance_if(&mut self, replaces: bool) {
        self.delay += u64::from(replaces && matches!(self.events.options.time, SampleTime::Fixed(_)));
    }

    /// llvm-profgen takes samples without branches that come just before the first with any for
    /// that one's call stack, and then fails. A mapping in between keeps them apart. It may be
    /// reading only some of the processes, so each gets one.
    fn needs_separator(&mut self, note: &SampleNote<'p>) -> bool {
        let pid = note.context.thread.pid;
        let is_first = note.has_branch_stack && self.with_branch_stacks.insert(pid);
        self.had_bare_sample |= !note.has_branch_stack;
        is_first && self.had_bare_sample
    }

    /// Adds a record to those that are written before the next sample.
    fn add(&mut self, record: &impl WritableRecord, origin: RecordOrigin) {
        let origin = RecordOrigin { time: origin.time.saturating_add(self.delay), ..origin };
        self.events.first().push_record(&mut self.due, record, &origin);
    }
}
