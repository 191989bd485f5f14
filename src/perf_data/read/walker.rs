//! Walks a run of records, and finds its way again after damage.

use std::ops::Range;

use crate::base::SharedBytes;
use crate::perf_data::abi::RECORD_HEADER_SIZE;
use crate::perf_data::record::{RawRecord, RecordHeader};

/// After damage, this many sound headers in a row are taken for records and not for chance.
const CONVINCING_COUNT: usize = 3;

/// What a walk could not read.
#[derive(Clone, Copy, Debug, Default)]
pub struct WalkDamage {
    /// In how many places there was damage.
    pub places: u64,
    /// The offset of the first.
    pub first: u64,
    /// How many bytes were passed over.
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

/// The part of a file that holds its records.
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

/// Gives the readable records of a file, in its order, and counts the damage between them.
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

    /// The header at `at`, and where its record ends if the header is right.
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

    fn are_records_at(&self, start: usize) -> bool {
        let mut at = start;
        for _ in 0..CONVINCING_COUNT {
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

    fn next_records(&self, from: usize) -> Option<usize> {
        (from..self.file.len()).find(|&at| self.are_records_at(at))
    }

    /// Where the record at `start` really ends, given that no record follows its `stated_end` end.
    /// Also moves on to the next record.
    fn recover(&mut self, start: usize, stated_end: usize) -> usize {
        let next = self.next_records(start + RECORD_HEADER_SIZE);
        self.at = next.unwrap_or(self.file.len());
        if next.is_none() && stated_end > self.file.len() {
            self.damage.is_cut = true;
        } else {
            let place = if stated_end <= self.at { stated_end } else { start };
            self.damage.add(place as u64, self.at.saturating_sub(stated_end));
        }
        stated_end.min(self.at)
    }
}

impl<'a> Iterator for RecordWalker<'a> {
    type Item = RawRecord<'a>;

    fn next(&mut self) -> Option<RawRecord<'a>> {
        while self.at < self.file.len() {
            let start = self.at;
            let Some((header, stated_end)) = self.entry(start) else {
                self.at = self.next_records(start).unwrap_or(self.file.len());
                if self.file.len() - start < RECORD_HEADER_SIZE {
                    self.damage.is_cut = true;
                } else {
                    self.damage.add(start as u64, self.at - start);
                }
                continue;
            };
            self.at = stated_end;
            let end = if self.is_boundary(stated_end) { stated_end } else { self.recover(start, stated_end) };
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
