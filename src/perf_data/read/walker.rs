//! Walks a run of records, and finds its way again after damage.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::{SharedBytes, until_nul};
use crate::perf_data::{FieldReader, RecordKind};

/// The size of what every record starts with.
pub const RECORD_HEADER_SIZE: usize = 8;
const AUXTRACE_SIZE: usize = 48;
/// After damage, this many sound headers in a row are taken for records and not for chance.
const CONVINCING_RUN: usize = 3;

/// One record, not yet parsed.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    /// Its place in the file. In a compressed file, its place after decompression.
    pub offset: u64,
    pub kind: RecordKind,
    pub misc: u16,
    /// The record with its 8-byte header.
    pub bytes: &'a [u8],
    /// What follows the record and belongs to it: AUXTRACE's trace, or TRACING_DATA's formats.
    pub payload: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// The record that starts `whole`, with all that follows as its payload.
    pub fn parse(offset: u64, whole: &'a [u8]) -> Option<Self> {
        let RecordHeader { kind, misc, size } = RecordHeader::parse(whole)?;
        let (bytes, payload) = whole.split_at_checked(size)?;
        Some(Self { offset, kind, misc, bytes, payload })
    }

    /// Its bytes for writing out before a payload of `payload_size`, with damaged sizes mended.
    pub fn with_true_sizes(&self, payload_size: u64) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(self.bytes);
        let mut mend = |at: usize, value: &[u8]| {
            if bytes.get(at..at + value.len()).is_some_and(|field| field != value) {
                bytes.to_mut()[at..at + value.len()].copy_from_slice(value);
            }
        };
        mend(6, &(self.bytes.len() as u16).to_le_bytes());
        match self.kind {
            RecordKind::AUXTRACE => mend(RECORD_HEADER_SIZE, &payload_size.to_le_bytes()),
            RecordKind::TRACING_DATA => mend(RECORD_HEADER_SIZE, &(payload_size as u32).to_le_bytes()),
            kind if kind.is_from_simpleperf() => mend(4, &((self.bytes.len() >> 16) as u16).to_le_bytes()),
            _ => {}
        }
        bytes
    }

    /// The ID and the path in a CGROUP record.
    pub fn cgroup(&self) -> Option<(u64, &'a [u8])> {
        let mut fields = Some(self.body()).filter(|_| self.kind == RecordKind::CGROUP)?;
        Some((fields.u64()?, until_nul(fields.0)))
    }

    pub fn body(&self) -> FieldReader<'a> {
        FieldReader::at(self.bytes, RECORD_HEADER_SIZE)
    }
}

/// What the first bytes of a record claim.
#[derive(Clone, Copy, Debug)]
pub struct RecordHeader {
    pub kind: RecordKind,
    pub misc: u16,
    pub size: usize,
}

impl RecordHeader {
    /// `None` unless `bytes` start with a header that could be a record's.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = FieldReader(bytes);
        let (kind, misc, mut size) = (RecordKind(fields.u32()?), fields.u16()?, usize::from(fields.u16()?));
        if kind.is_from_simpleperf() {
            size |= usize::from(misc) << 16;
        } else if kind == RecordKind::AUXTRACE && misc == 0 {
            // Its size never varies, and a wrong one would shift all of its trace.
            size = AUXTRACE_SIZE;
        }
        (kind.is_conceivable() && size >= kind.least_size()).then_some(Self { kind, misc, size })
    }

    /// How many bytes follow the record that starts `bytes`.
    pub fn payload_size(&self, bytes: &[u8]) -> u64 {
        let mut body = FieldReader::at(bytes, RECORD_HEADER_SIZE);
        match self.kind {
            RecordKind::AUXTRACE => body.u64(),
            RecordKind::TRACING_DATA => body.u32().map(u64::from),
            _ => None,
        }
        .unwrap_or(0)
    }

    /// Records with a payload are never put into a compressed stream, nor is one stream into another.
    pub fn can_be_compressed(&self) -> bool {
        !self.kind.is_compressed() && self.kind != RecordKind::AUXTRACE && self.kind != RecordKind::TRACING_DATA
    }

    /// A stricter test than [`Self::parse`], for use after damage.
    pub fn is_typical(&self) -> bool {
        let sized_well = match self.kind {
            RecordKind::FINISHED_ROUND | RecordKind::FINISHED_INIT => self.size == RECORD_HEADER_SIZE,
            RecordKind::COMPRESSED | RecordKind::FEATURE | RecordKind::TRACING_DATA => true,
            _ => self.size.is_multiple_of(8),
        };
        sized_well && self.kind.name().is_some()
    }
}

/// What a walk could not read.
#[derive(Clone, Copy, Debug, Default)]
pub struct WalkDamage {
    pub places: u64,
    pub first: u64,
    pub skipped: u64,
    /// Whether the last record runs past the end.
    pub is_cut: bool,
}

impl WalkDamage {
    pub fn add(&mut self, offset: u64, skipped: usize) {
        if self.places == 0 {
            self.first = offset;
        }
        self.places += 1;
        self.skipped += skipped as u64;
    }

    pub fn merge(&mut self, later: Self) {
        if self.places == 0 {
            self.first = later.first;
        }
        self.places += later.places;
        self.skipped += later.skipped;
        self.is_cut |= later.is_cut;
    }
}

/// Where some records are.
#[derive(Clone, Debug)]
pub struct RecordSection {
    pub file: SharedBytes,
    pub range: Range<usize>,
}

impl RecordSection {
    pub fn whole(file: SharedBytes) -> Self {
        Self { range: 0..file.len(), file }
    }

    pub fn records(&self) -> RecordWalker<'_> {
        RecordWalker::new(&self.file, self.range.clone())
    }
}

/// The readable records of a file, in its order.
#[derive(Clone, Debug)]
pub struct RecordWalker<'a> {
    /// The file up to the end of its records.
    file: &'a [u8],
    at: usize,
    pub damage: WalkDamage,
}

impl<'a> RecordWalker<'a> {
    pub fn new(file: &'a [u8], range: Range<usize>) -> Self {
        Self { file: file.get(..range.end).unwrap_or(file), at: range.start, damage: WalkDamage::default() }
    }

    /// The header at `at`, and where its record claims to end.
    fn entry(&self, at: usize) -> Option<(RecordHeader, usize)> {
        let bytes = self.file.get(at..)?;
        let header = RecordHeader::parse(bytes)?;
        let payload = usize::try_from(header.payload_size(bytes)).unwrap_or(usize::MAX);
        Some((header, at.saturating_add(header.size).saturating_add(payload)))
    }

    /// Whether a record may end at `at`: another starts there, or too little is left to tell.
    fn is_boundary(&self, at: usize) -> bool {
        self.file.get(at..).is_some_and(|rest| rest.len() < RECORD_HEADER_SIZE || RecordHeader::parse(rest).is_some())
    }

    fn starts_a_run(&self, start: usize) -> bool {
        let mut at = start;
        for _ in 0..CONVINCING_RUN {
            match self.entry(at) {
                Some((header, end)) if header.is_typical() => at = end,
                _ => return false,
            }
            if at >= self.file.len() {
                return at == self.file.len();
            }
        }
        true
    }

    fn next_run(&self, from: usize) -> Option<usize> {
        (from..self.file.len()).find(|&at| self.starts_a_run(at))
    }

    /// Where the record at `start` really ends, given that no record follows its `claimed` end.
    /// Also moves on to the next record.
    fn recover(&mut self, start: usize, claimed: usize) -> usize {
        let next = self.next_run(start + RECORD_HEADER_SIZE);
        self.at = next.unwrap_or(self.file.len());
        if next.is_none() && claimed > self.file.len() {
            self.damage.is_cut = true;
        } else {
            let place = if claimed <= self.at { claimed } else { start };
            self.damage.add(place as u64, self.at.saturating_sub(claimed));
        }
        claimed.min(self.at)
    }
}

impl<'a> Iterator for RecordWalker<'a> {
    type Item = RawRecord<'a>;

    fn next(&mut self) -> Option<RawRecord<'a>> {
        while self.at < self.file.len() {
            let start = self.at;
            let Some((header, claimed)) = self.entry(start) else {
                self.at = self.next_run(start).unwrap_or(self.file.len());
                if self.file.len() - start < RECORD_HEADER_SIZE {
                    self.damage.is_cut = true;
                } else {
                    self.damage.add(start as u64, self.at - start);
                }
                continue;
            };
            self.at = claimed;
            let end = if self.is_boundary(claimed) { claimed } else { self.recover(start, claimed) };
            let whole = &self.file[start..end];
            // Where the next record starts early, only the size was wrong.
            let size = if end < self.file.len() { header.size.min(whole.len()) } else { header.size };
            if let Some((bytes, payload)) = whole.split_at_checked(size)
                && size >= header.kind.least_size()
            {
                return Some(RawRecord { offset: start as u64, kind: header.kind, misc: header.misc, bytes, payload });
            }
        }
        None
    }
}
