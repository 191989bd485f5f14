//! Puts the recording's own records between the samples, in the order of time.
//!
//! Time alone does not place a sample after the right records, since the trace's clock need not be
//! the kernel's. So wherever a reader would give a sample the wrong name or binary, as after an
//! exit, an exec or a `dlclose`, the right one is stated again just before it.

use std::io::{self, Write};
use std::iter::Peekable;
use std::{slice, vec};

use super::events::OutputEvents;
use super::reader_state::ReaderState;
use super::record::{HEADER_SIZE, MISC_USER, Origin, PATH_ROOM, pair, push_record, push_string, push_words};
use super::samples::{Cue, Encoded};
use crate::base::{Mapping, MappingKind, Moment, Pid, Tid};
use crate::code::Program;
use crate::input::{PerfData, RawRecord, RecordKind, Recording, SampleType, SideBand, TimedRecord};
use crate::output::Text;

const NAME_ROOM: usize = 16;
const READ_AND_EXECUTE: u32 = 5;
const PRIVATE: u32 = 2;

/// A record that stays.
struct Kept<'p> {
    moment: Moment,
    raw: RawRecord<'p>,
    /// For a sample, its event's place in the recording.
    event: Option<usize>,
}

pub struct Timeline<'p> {
    perf: &'p PerfData,
    program: &'p Program,
    events: &'p OutputEvents,
    moments_are_times: bool,
    records: Peekable<vec::IntoIter<Kept<'p>>>,
    /// What those of `records` do that change a name or a mapping.
    changes: Peekable<slice::Iter<'p, SideBand>>,
    reader: ReaderState<'p>,
    body: Text,
    /// Records to be written before the next sample.
    due: Text,
}

fn stays(record: &TimedRecord<'_>, events: &OutputEvents) -> bool {
    match record.raw.kind {
        RecordKind::AUX | RecordKind::ITRACE_START | RecordKind::AUX_OUTPUT_HW_ID => false,
        RecordKind::SAMPLE => record.sample.is_some() && events.keeps_samples(),
        RecordKind::READ | RecordKind::CALLCHAIN_DEFERRED => events.keeps_samples(),
        kind => kind.is_from_kernel(),
    }
}

impl<'p> Timeline<'p> {
    pub fn new(recording: &'p Recording, perf: &'p PerfData, program: &'p Program, events: &'p OutputEvents) -> Self {
        let kept = |record: TimedRecord<'p>| Kept {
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
            body: Text::default(),
            due: Text::default(),
        }
    }

    pub fn write(&mut self, encoded: &Encoded<'p>, out: &mut impl Write) -> io::Result<()> {
        let (bytes, mut written) = (encoded.bytes.bytes(), 0);
        for cue in &encoded.cues {
            let until = Moment(if self.moments_are_times { cue.time } else { u64::MAX });
            while let Some(change) = self.changes.next_if(|change| change.moment <= until) {
                self.reader.read(change);
            }
            self.restate(cue);
            if self.due.len() > 0 || self.records.peek().is_some_and(|record| record.moment <= until) {
                out.write_all(&bytes[written..cue.at])?;
                written = cue.at;
                self.copy_until(until, out)?;
                out.write_all(self.due.bytes())?;
                self.due.clear();
            }
        }
        out.write_all(&bytes[written..])
    }

    pub fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        self.copy_until(Moment(u64::MAX), out)
    }

    fn copy_until(&mut self, until: Moment, out: &mut impl Write) -> io::Result<()> {
        let mut copy = Text::default();
        while let Some(Kept { moment, raw, event }) = self.records.next_if(|record| record.moment <= until) {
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
        self.body.push(raw.bytes.get(HEADER_SIZE + old_identifier..).unwrap_or_default());
    }

    fn copy_other(&mut self, raw: &RawRecord<'_>, moment: Moment) {
        let trailer = self.perf.events.trailer(raw);
        self.body.push(&raw.bytes[HEADER_SIZE..raw.bytes.len() - trailer.size]);
        self.body.fill(0, self.body.len().next_multiple_of(8) - self.body.len());
        let (pid, tid) = trailer.thread.unwrap_or((Pid(-1), Tid(-1)));
        let time = if self.moments_are_times { moment.0 } else { 0 };
        self.events.push_trailer(&mut self.body, &Origin { pid, tid, time, cpu: trailer.cpu });
    }

    fn restate(&mut self, cue: &Cue<'p>) {
        let origin @ Origin { pid, tid, .. } = Origin::of(&cue.context, cue.time);
        // Every reader has its own name for the idle thread.
        if let Some(name) = self.program.history.recorded_name(&cue.context.thread)
            && tid != Tid(0)
            && !self.reader.knows_name(pid, tid, name)
        {
            self.reader.name(pid, tid, name);
            self.add(RecordKind::COMM, &origin, |body| push_string(body, name, NAME_ROOM));
        }
        if let Some(view) = cue.view
            && let mapping @ Mapping { kind: MappingKind::User, .. } = &**view.placement.mapping()
            && !self.reader.knows_code(pid, view.start, view.len.into(), mapping)
        {
            self.reader.map(pid, mapping);
            self.add(RecordKind::MMAP2, &origin, |body| {
                push_words(body, [mapping.start.0, mapping.len, mapping.file_offset]);
                push_words(body, [0, 0, 0, pair(READ_AND_EXECUTE, PRIVATE)]);
                push_string(body, &mapping.path, PATH_ROOM);
            });
        }
    }

    /// Adds a record that starts with its thread.
    fn add(&mut self, kind: RecordKind, origin: &Origin, fields: impl FnOnce(&mut Text)) {
        self.body.clear();
        push_words(&mut self.body, [origin.thread_word()]);
        fields(&mut self.body);
        self.events.push_trailer(&mut self.body, origin);
        push_record(&mut self.due, kind, MISC_USER, self.body.bytes());
    }
}
