//! Puts the recording's own records between the samples, in the order of time.
//!
//! Time alone does not place a sample after the right records, since the trace's clock need not be
//! the kernel's. So wherever a reader would give a sample the wrong name or binary, as after an
//! exit, an exec or a `dlclose`, the right one is stated again just before it.

use std::io::{self, Write};
use std::iter::Peekable;
use std::{slice, vec};

use rustc_hash::FxHashSet;

use super::events::OutputEvents;
use super::reader_state::ReaderState;
use super::record::{MISC_KERNEL, MISC_USER, PATH_ROOM, RecordOrigin, pair, push_record, push_string, push_words};
use super::samples::{EncodedSamples, SampleNote, delay};
use crate::base::{MappingKind, Pid, RecordTime, Tid};
use crate::code::Program;
use crate::input::{PerfData, Recording, SideBand};
use crate::output::OutBuf;
use crate::output::script::SampleTime;
use crate::perf_data::{RECORD_HEADER_SIZE, RawRecord, RecordKind, SampleType, TimedRecord};

const NAME_ROOM: usize = 16;
const READ_AND_EXECUTE: u32 = 5;
const PRIVATE: u32 = 2;

/// A record that stays.
struct KeptRecord<'p> {
    moment: RecordTime,
    raw: RawRecord<'p>,
    /// For a sample, its event's place in the recording.
    event: Option<usize>,
}

pub struct Interleaver<'p> {
    perf: &'p PerfData,
    program: &'p Program,
    events: &'p OutputEvents,
    moments_are_times: bool,
    records: Peekable<vec::IntoIter<KeptRecord<'p>>>,
    /// What those of `records` do that change a name or a mapping.
    changes: Peekable<slice::Iter<'p, SideBand>>,
    reader: ReaderState<'p>,
    /// The processes that have had a sample with branches, and whether any has had one without.
    with_branch_stacks: FxHashSet<Pid>,
    had_bare_sample: bool,
    /// Nanoseconds that are added to the samples' time.
    delay: u64,
    body: OutBuf,
    /// Records to be written before the next sample.
    due: OutBuf,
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

fn write_samples(records: &[u8], nanoseconds: u64, out: &mut impl Write) -> io::Result<()> {
    if nanoseconds == 0 {
        return out.write_all(records);
    }
    let mut later = records.to_vec();
    delay(&mut later, nanoseconds);
    out.write_all(&later)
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
            body: OutBuf::default(),
            due: OutBuf::default(),
        }
    }

    pub fn write(&mut self, encoded: &EncodedSamples<'p>, out: &mut impl Write) -> io::Result<()> {
        let (bytes, mut written) = (encoded.bytes.bytes(), 0);
        for note in &encoded.notes {
            let until =
                RecordTime(if self.moments_are_times { note.time.saturating_add(self.delay) } else { u64::MAX });
            while let Some(change) = self.changes.next_if(|change| change.moment <= until) {
                self.reader.read(change);
            }
            let earlier_delay = self.delay;
            self.restate(note);
            if self.due.len() > 0 || self.records.peek().is_some_and(|record| record.moment <= until) {
                write_samples(&bytes[written..note.at], earlier_delay, out)?;
                written = note.at;
                self.copy_until(until, out)?;
                out.write_all(self.due.bytes())?;
                self.due.clear();
            }
        }
        write_samples(&bytes[written..], self.delay, out)
    }

    pub fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        self.copy_until(RecordTime::LAST, out)
    }

    fn copy_until(&mut self, until: RecordTime, out: &mut impl Write) -> io::Result<()> {
        let mut copy = OutBuf::default();
        while let Some(KeptRecord { moment, raw, event }) = self.records.next_if(|record| record.moment <= until) {
            self.body.clear();
            match event {
                Some(event) => self.copy_sample(&raw, event),
                None => self.copy_other(&raw, moment),
            }
            copy.clear();
            if !push_record(&mut copy, raw.kind, raw.misc, self.body.bytes()) {
                return Err(io::Error::other(format!("the record at offset {:#x} is too large to copy", raw.offset)));
            }
            out.write_all(copy.bytes())?;
        }
        Ok(())
    }

    fn copy_sample(&mut self, raw: &RawRecord<'_>, event: usize) {
        let old_identifier = if self.perf.events[event].sample_type.has(SampleType::IDENTIFIER) { 8 } else { 0 };
        push_words(&mut self.body, [self.events.kept_id(event).unwrap_or_default()]);
        self.body.push(raw.bytes.get(RECORD_HEADER_SIZE + old_identifier..).unwrap_or_default());
    }

    fn copy_other(&mut self, raw: &RawRecord<'_>, moment: RecordTime) {
        let sample_id = self.perf.events.sample_id(raw);
        self.body.push(&raw.bytes[RECORD_HEADER_SIZE..raw.bytes.len() - sample_id.size]);
        self.body.fill(0, self.body.len().next_multiple_of(8) - self.body.len());
        let (pid, tid) = sample_id.thread.unwrap_or((Pid::NONE, Tid::NONE));
        let time = if self.moments_are_times { moment.0 } else { 0 };
        self.events.push_sample_id(&mut self.body, &RecordOrigin { pid, tid, time, cpu: sample_id.cpu });
    }

    fn restate(&mut self, note: &SampleNote<'p>) {
        let origin @ RecordOrigin { pid, tid, .. } = RecordOrigin::of(&note.context, note.time);
        // Every reader has its own name for the idle thread.
        if let Some(name) = self.program.history.recorded_name(&note.context.thread)
            && tid != Tid(0)
            && !self.reader.knows_name(pid, tid, name)
        {
            let replaces = self.reader.name(pid, tid, name);
            self.advance_if(replaces);
            self.add(RecordKind::COMM, MISC_USER, &origin, |body| push_string(body, name, NAME_ROOM));
        }
        let Some(view) = note.view else { return };
        let (mapping, needs_separator) = (&**view.loaded_image.mapping(), self.needs_separator(note));
        let place = [mapping.start.0, mapping.len, mapping.file_offset];
        if !matches!(mapping.kind, MappingKind::User) {
            if needs_separator {
                self.add(
                    RecordKind::MMAP,
                    MISC_KERNEL,
                    &RecordOrigin { pid: Pid::NONE, tid: Tid(0), ..origin },
                    |body| {
                        push_words(body, place);
                        push_string(body, &mapping.path, PATH_ROOM);
                    },
                );
            }
        } else if let is_new = !self.reader.knows_code(pid, view.start, view.len.into(), mapping)
            && (is_new || needs_separator)
        {
            let replaces = self.reader.map(pid, mapping);
            self.advance_if(is_new && replaces);
            self.add(RecordKind::MMAP2, MISC_USER, &origin, |body| {
                push_words(body, place);
                push_words(body, [0, 0, 0, pair(READ_AND_EXECUTE, PRIVATE)]);
                push_string(body, &mapping.path, PATH_ROOM);
            });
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

    /// Adds a record that starts with its thread.
    fn add(&mut self, kind: RecordKind, misc: u16, origin: &RecordOrigin, fields: impl FnOnce(&mut OutBuf)) {
        self.body.clear();
        push_words(&mut self.body, [origin.thread_word()]);
        fields(&mut self.body);
        self.events
            .push_sample_id(&mut self.body, &RecordOrigin { time: origin.time.saturating_add(self.delay), ..*origin });
        push_record(&mut self.due, kind, misc, self.body.bytes());
    }
}
