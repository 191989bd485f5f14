//! Reads a pipe: to its end if it has trace, or else record by record as they arrive.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::deferred::{Deferral, with_chain};
use super::scan;
use crate::base::RecordTime;
use crate::input::spool::Spool;
use crate::input::{Change, Defect, ForeignTrace, InputError, Recording, SideBand};
use crate::perf_data::{
    FileDefect, FileForm, FileSummary, Inflater, MAX_RECORD_SIZE, PIPE_HEADER_SIZE, PerfDataError, PerfEvents,
    RECORD_HEADER_SIZE, RawRecord, RecordClock, RecordHeader, RecordKind, TimedRecord, WalkDamage,
};

type Pipe = Box<dyn Read + Send>;

/// A recording, which may still be going on.
#[derive(Debug)]
pub struct Input {
    /// With `rest`, only what came before the first sample or round, and no [`PerfData::records`](super::PerfData::records).
    pub recording: Recording,
    /// The remainder of a pipe that has no trace. It starts with the
    /// records that the recording has as its side-band.
    pub rest: Option<LivePipe>,
}

/// Spools a pipe and reads it as a file.
pub fn read_pipe(pipe: Pipe) -> Result<Recording, InputError> {
    PipeInput::open(pipe)?.0.read_whole()
}

/// A pipe, and a copy of all that was read while it may still have to be read whole.
struct PipeInput {
    pipe: BufReader<Pipe>,
    copy: Option<Spool>,
    offset: u64,
}

impl PipeInput {
    /// Looks at the header first, so that endless input of another kind is refused.
    fn open(pipe: Pipe) -> Result<(Self, FileForm), InputError> {
        let mut source = Self { pipe: BufReader::with_capacity(1 << 18, pipe), copy: Some(Spool::new()), offset: 0 };
        let mut header = Vec::new();
        source.read(PIPE_HEADER_SIZE as u64, Some(&mut header))?;
        Ok((source, FileForm::of(&header)?))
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
            if let Some(out) = &mut out {
                out.extend_from_slice(ready);
            }
            if let Some(copy) = &mut self.copy {
                copy.append(ready)?;
            }
            let taken = ready.len();
            self.pipe.consume(taken);
            len -= taken as u64;
            self.offset += taken as u64;
        }
        Ok(true)
    }

    fn read_whole(mut self) -> Result<Recording, InputError> {
        self.read(u64::MAX, None)?;
        scan::read(&self.copy.ok_or(PerfDataError::Empty)?.into_bytes()?, &[])
    }
}

/// What a live pipe delivers, in its own order, which is that of time only within one CPU.
#[derive(Debug)]
pub enum Arrival {
    Record(HeldRecord),
    /// The recorder has been through all its buffers. Nothing that is yet to come is older than
    /// the newest record before the previous `Round`.
    Round,
}

/// A sample or another of the kernel's records, which can be kept until its turn comes.
#[derive(Clone, Debug)]
pub struct HeldRecord {
    pub moment: RecordTime,
    pub change: Option<Box<SideBand>>,
    pub(super) deferral: Option<Deferral>,
    pub(super) bytes: Vec<u8>,
}

impl HeldRecord {
    pub fn parse(&self, events: &PerfEvents) -> Option<TimedRecord<'_>> {
        let record = TimedRecord::at(self.moment, RawRecord::parse(0, &self.bytes)?, events);
        Some(with_chain(record, self.deferral.as_ref().and_then(Deferral::chain)))
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + 2 * size_of::<Self>() + self.change.as_ref().map_or(0, |_| size_of::<SideBand>())
    }
}

/// The rest of a live pipe. Each `next` waits for the recorder.
pub struct LivePipe {
    source: PipeInput,
    inflater: Inflater,
    summary: FileSummary,
    clock: RecordClock,
    damage: WalkDamage,
    record: Vec<u8>,
    /// What arrived during the wait for a sign of trace.
    first: VecDeque<Arrival>,
    has_trace: bool,
}

impl fmt::Debug for LivePipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LivePipe(at {})", self.source.offset)
    }
}

impl LivePipe {
    /// A recorder describes its trace before it writes any sample or ends a round, so the first of these decides.
    pub(in crate::input) fn start(pipe: Pipe) -> Result<Input, InputError> {
        let (source, form) = PipeInput::open(pipe)?;
        let mut stream = Self {
            source,
            inflater: Inflater::new(),
            summary: FileSummary::default(),
            clock: RecordClock::default(),
            damage: WalkDamage::default(),
            record: Vec::new(),
            first: VecDeque::new(),
            has_trace: false,
        };
        let mut side_band = Vec::new();
        while form == FileForm::Pipe && !stream.has_trace && stream.read_record()? {
            let Some(arrival) = stream.take_record()? else { continue };
            if let Arrival::Record(record) = &arrival {
                side_band.extend(record.change.as_deref().cloned());
            }
            let is_round = matches!(arrival, Arrival::Round);
            stream.first.push_back(arrival);
            if is_round || stream.summary.sample_count > 0 {
                stream.source.copy = None;
                stream.summary.name_events();
                let recording = scan::without_records(stream.summary.clone(), side_band);
                return Ok(Input { recording, rest: Some(stream) });
            }
        }
        Ok(Input { recording: stream.source.read_whole()?, rest: None })
    }

    /// The next header that could be a record's, which is left in `self.record`.
    fn read_header(&mut self) -> Result<Option<RecordHeader>, InputError> {
        let start = self.source.offset;
        let mut is_read = self.source.read(RECORD_HEADER_SIZE as u64, Some(&mut self.record))?;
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
        let mut is_whole = self.read_more((header.size - RECORD_HEADER_SIZE) as u64)?;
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
            return Err(PerfDataError::RecordSize.into());
        }
        self.source.read(len, Some(&mut self.record))
    }

    fn take_record(&mut self) -> Result<Option<Arrival>, InputError> {
        let offset = self.source.offset.saturating_sub(self.record.len() as u64);
        let Some(raw) = RawRecord::parse(offset, &self.record) else { return Ok(None) };
        if raw.kind.is_compressed() {
            self.inflater.feed(&raw)?;
            return Ok(None);
        }
        let record = self.clock.read(raw, &self.summary.events);
        if self.summary.add_record(&record).is_none() {
            self.damage.add(offset, raw.bytes.len());
        }
        let is_about_trace = matches!(raw.kind, RecordKind::AUXTRACE_INFO | RecordKind::AUXTRACE | RecordKind::AUX);
        self.has_trace |= is_about_trace && self.summary.foreign_trace.is_none();
        let mut change = record.change().map(Box::new);
        if let Some(SideBand { change: Change::Map(mapping), .. }) = change.as_deref_mut() {
            self.summary.build_ids.complete(Arc::make_mut(mapping));
        }
        let deferral = Deferral::of(&record);
        if record.sample.is_none() && change.is_none() && deferral.is_none() && raw.kind != RecordKind::CGROUP {
            return Ok((raw.kind == RecordKind::FINISHED_ROUND).then_some(Arrival::Round));
        }
        Ok(Some(Arrival::Record(HeldRecord { moment: record.moment, change, deferral, bytes: raw.bytes.to_vec() })))
    }

    fn next_arrival(&mut self) -> Result<Option<Arrival>, InputError> {
        let mut arrival = self.first.pop_front();
        while arrival.is_none() && self.read_record()? {
            arrival = self.take_record()?;
        }
        Ok(arrival)
    }

    /// Brings the defects and the foreign trace of the stream's `recording` up to date.
    pub fn finish(mut self, recording: &mut Recording) {
        let cut = self.damage.is_cut.then_some(FileDefect::Cut { offset: self.source.offset });
        let defects = self.summary.defects(self.damage).chain(self.inflater.end()).chain(cut);
        recording.defects.extend(defects.map(Defect::File));
        recording.defects.extend(self.has_trace.then_some(Defect::LateTrace));
        if let Some(perf) = &mut recording.perf {
            perf.sample_count = self.summary.sample_count;
        }
        let bytes = self.summary.trace_bytes;
        recording.foreign_trace = self.summary.foreign_trace.map(|kind| ForeignTrace { name: kind.name(), bytes });
    }
}

impl Iterator for LivePipe {
    type Item = Result<Arrival, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_arrival().transpose()
    }
}
