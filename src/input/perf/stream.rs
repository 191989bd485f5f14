//! Reads a pipe: to its end if it has trace, or else record by record as they arrive.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::clock::Clock;
use super::inflate::Inflater;
use super::layout::{Form, PIPE_HEADER_SIZE};
use super::records::{Damage, HEADER_SIZE, RecordHeader};
use super::summary::Summary;
use super::{Events, RawRecord, RecordKind, Sample, scan, side_band};
use crate::base::Moment;
use crate::input::limits::MAX_RECORD_SIZE;
use crate::input::spool::Spool;
use crate::input::{Change, Defect, ForeignTrace, Input, InputError, Recording, SideBand};

type Pipe = Box<dyn Read + Send>;

/// Spools a pipe and reads it as a file.
pub fn read_pipe(pipe: Pipe) -> Result<Recording, InputError> {
    Source::open(pipe)?.0.read_whole()
}

/// A pipe, and a copy of all that was read while it may still have to be read whole.
struct Source {
    pipe: BufReader<Pipe>,
    copy: Option<Spool>,
    offset: u64,
}

impl Source {
    /// Looks at the header first, so that endless input of another kind is refused.
    fn open(pipe: Pipe) -> Result<(Self, Form), InputError> {
        let mut source = Self { pipe: BufReader::with_capacity(1 << 18, pipe), copy: Some(Spool::new()?), offset: 0 };
        let mut header = Vec::new();
        source.read(PIPE_HEADER_SIZE as u64, Some(&mut header))?;
        Ok((source, Form::of(&header)?))
    }

    /// Appends `len` bytes to `out`, or passes over them. False if the pipe ends first.
    fn read(&mut self, mut len: u64, mut out: Option<&mut Vec<u8>>) -> Result<bool, InputError> {
        while len > 0 {
            let ready = match self.pipe.fill_buf() {
                Ok([]) => return Ok(false),
                Ok(ready) => &ready[..len.min(ready.len() as u64) as usize],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            out.iter_mut().for_each(|out| out.extend_from_slice(ready));
            self.copy.iter_mut().try_for_each(|copy| copy.append(ready))?;
            let taken = ready.len();
            self.pipe.consume(taken);
            (len, self.offset) = (len - taken as u64, self.offset + taken as u64);
        }
        Ok(true)
    }

    fn read_whole(mut self) -> Result<Recording, InputError> {
        self.read(u64::MAX, None)?;
        scan::read(&self.copy.ok_or(InputError::Empty)?.into_bytes()?, &[])
    }
}

/// What a live pipe delivers, in its own order, which is that of time only within one CPU.
#[derive(Debug)]
pub enum Arrival {
    SideBand(SideBand),
    Sample(HeldSample),
    /// The recorder has been through all its buffers. Nothing that is yet to come is older than
    /// the newest record before the previous `Round`.
    Round,
}

/// A sample that can be kept until its turn comes.
#[derive(Clone, Debug)]
pub struct HeldSample {
    pub moment: Moment,
    bytes: Vec<u8>,
}

impl HeldSample {
    /// `None` only if `events` are not its recording's.
    pub fn parse(&self, events: &Events) -> Option<Sample<'_>> {
        Some(Sample { moment: self.moment, ..Sample::parse(&RawRecord::parse(0, &self.bytes)?, events)? })
    }
}

/// The rest of a live pipe. Each `next` waits for the recorder.
pub struct Stream {
    source: Source,
    inflater: Inflater,
    summary: Summary,
    clock: Clock,
    damage: Damage,
    record: Vec<u8>,
    /// The sample that ended the wait for a sign of trace.
    first: Option<Arrival>,
    has_trace: bool,
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream(at {})", self.source.offset)
    }
}

impl Stream {
    /// A recorder describes its trace before it writes any sample, so the first of the two decides.
    pub(in crate::input) fn start(pipe: Pipe) -> Result<Input, InputError> {
        let (source, form) = Source::open(pipe)?;
        let mut stream = Self {
            source,
            inflater: Inflater::new(),
            summary: Summary::default(),
            clock: Clock::default(),
            damage: Damage::default(),
            record: Vec::new(),
            first: None,
            has_trace: false,
        };
        let mut side_band = Vec::new();
        while form == Form::Pipe && stream.read_record()? {
            match stream.take_record()? {
                _ if stream.has_trace => break,
                Some(Arrival::SideBand(entry)) => side_band.push(entry),
                Some(sample @ Arrival::Sample(_)) => {
                    (stream.first, stream.source.copy) = (Some(sample), None);
                    stream.summary.name_events();
                    let recording = scan::without_records(stream.summary.clone(), side_band);
                    return Ok(Input { recording, rest: Some(stream) });
                }
                _ => {}
            }
        }
        Ok(Input { recording: stream.source.read_whole()?, rest: None })
    }

    /// The next header that could be a record's, which is left in `self.record`.
    fn read_header(&mut self) -> Result<Option<RecordHeader>, InputError> {
        let start = self.source.offset;
        let mut is_read = self.source.read(HEADER_SIZE as u64, Some(&mut self.record))?;
        let mut header = RecordHeader::parse(&self.record);
        let mut skipped = 0;
        while is_read && header.is_none() {
            self.record.remove(0);
            skipped += 1;
            is_read = self.source.read(1, Some(&mut self.record))?;
            header = RecordHeader::parse(&self.record).filter(RecordHeader::is_typical);
        }
        if skipped > 0 {
            self.damage.add(start, skipped);
        }
        self.damage.is_cut |= header.is_none() && !self.record.is_empty();
        Ok(header)
    }

    /// Puts the next record into `self.record`. False at the end of the pipe.
    fn read_record(&mut self) -> Result<bool, InputError> {
        self.record.clear();
        if let Some(bytes) = self.inflater.next_record()? {
            self.record.extend_from_slice(bytes);
            return Ok(true);
        }
        let Some(header) = self.read_header()? else { return Ok(false) };
        let mut is_whole = self.read_more((header.size - HEADER_SIZE) as u64)?;
        let payload = header.payload_size(&self.record);
        if header.kind == RecordKind::AUXTRACE {
            let start = self.source.offset;
            is_whole &= self.source.read(payload, None)?;
            self.summary.trace_bytes += self.source.offset - start;
        } else {
            is_whole &= self.read_more(payload)?;
        }
        self.damage.is_cut |= !is_whole;
        Ok(is_whole)
    }

    fn read_more(&mut self, len: u64) -> Result<bool, InputError> {
        if len > MAX_RECORD_SIZE as u64 {
            return Err(InputError::RecordSize);
        }
        self.source.read(len, Some(&mut self.record))
    }

    fn take_record(&mut self) -> Result<Option<Arrival>, InputError> {
        let offset = self.source.offset.saturating_sub(self.record.len() as u64);
        let Some(raw) = RawRecord::parse(offset, &self.record) else { return Ok(None) };
        if raw.kind.is_compressed() {
            return self.inflater.feed(&raw).map(|()| None);
        }
        let record = self.clock.read(raw, &self.summary.events);
        if self.summary.take(&record).is_none() {
            self.damage.add(offset, raw.bytes.len());
        }
        let is_about_trace = matches!(raw.kind, RecordKind::AUXTRACE_INFO | RecordKind::AUXTRACE | RecordKind::AUX);
        self.has_trace |= is_about_trace && self.summary.foreign.is_none();
        Ok(match raw.kind {
            RecordKind::FINISHED_ROUND => Some(Arrival::Round),
            RecordKind::SAMPLE => {
                record.sample.map(|_| Arrival::Sample(HeldSample { moment: record.moment, bytes: raw.bytes.to_vec() }))
            }
            _ => side_band::parse(&record).map(|mut entry| {
                if let Change::Map(mapping) = &mut entry.change {
                    self.summary.build_ids.complete(Arc::make_mut(mapping));
                }
                Arrival::SideBand(entry)
            }),
        })
    }

    fn next_arrival(&mut self) -> Result<Option<Arrival>, InputError> {
        let mut arrival = self.first.take();
        while arrival.is_none() && self.read_record()? {
            arrival = self.take_record()?;
        }
        Ok(arrival)
    }

    /// Brings the defects and the foreign trace of the stream's `recording` up to date.
    pub fn finish(mut self, recording: &mut Recording) {
        recording.defects.extend(self.summary.defects(self.damage).chain(self.inflater.end()));
        recording.defects.extend(self.damage.is_cut.then_some(Defect::Cut { offset: self.source.offset }));
        recording.defects.extend(self.has_trace.then_some(Defect::LateTrace));
        recording.foreign_trace =
            self.summary.foreign.map(|name| ForeignTrace { name, bytes: self.summary.trace_bytes });
    }
}

impl Iterator for Stream {
    type Item = Result<Arrival, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_arrival().transpose()
    }
}
