//! The file's header: where its events, records and feature sections are.

use std::ops::Range;

use super::error::{FileDefect, PerfDataError};
use crate::base::SharedBytes;
use crate::perf_data::abi::{
    FEATURE_BITMAP_SIZE, FILE_HEADER_SIZE, FileForm, LARGEST_ATTR_SIZE, LEAST_ATTR_SIZE, MAGIC, PIPE_HEADER_SIZE,
    SECTION_SIZE, attr_offset,
};
use crate::perf_data::event::{PerfEvent, PerfEvents};
use crate::perf_data::features::{Feature, event_descriptions};
use crate::perf_data::field_reader::FieldReader;

impl FileForm {
    /// Tells the form from a file's first bytes.
    pub fn of(start: &[u8]) -> Result<Self, PerfDataError> {
        let mut fields = FieldReader(start);
        match (fields.take(8), fields.u64()) {
            _ if start.is_empty() => Err(PerfDataError::Empty),
            (Some(magic), Some(size)) if magic == MAGIC && size == PIPE_HEADER_SIZE as u64 => Ok(Self::Pipe),
            (Some(magic), _) if magic == MAGIC => Ok(Self::File),
            (Some(b"2ELIFREP" | b"ELIFFREP"), _) => Err(PerfDataError::BigEndian),
            (Some(b"PERFFILE"), _) => Err(PerfDataError::Version1),
            _ => Err(PerfDataError::NotPerfData),
        }
    }
}

/// What a file's header leads to: its events, the place of its records, and its feature sections.
#[derive(Debug, Default)]
pub struct FileLayout {
    pub events: PerfEvents,
    pub records: Range<usize>,
    pub features: Vec<(Feature, SharedBytes)>,
    pub unreadable_features: u64,
    pub defects: Vec<FileDefect>,
}

/// Reads an offset and a size. A range that overflows ends past every file.
fn section(fields: &mut FieldReader<'_>) -> Option<Range<usize>> {
    let [offset, size] = [fields.u64()?, fields.u64()?].map(|word| usize::try_from(word).unwrap_or(usize::MAX));
    Some(offset..offset.saturating_add(size))
}

/// Whether `sections`, which were read at the offset `at`, come from a table of features. Where the header's size
/// is unset or wrong, records are there instead, and one of their fields can pass for an offset.
fn is_table(at: usize, sections: &[Range<usize>]) -> bool {
    // Sections follow the table, though a recorder may have left room for more entries.
    let near = at.saturating_add(SECTION_SIZE)..at.saturating_add(1 << 13);
    let is_near = |section: &Range<usize>| near.contains(&section.start);
    // The first entry may be damaged, and simpleperf writes the sections in any order.
    let has_successor =
        |section: &Range<usize>| !section.is_empty() && sections.iter().any(|next| next.start == section.end);
    sections.first().is_some_and(is_near) || sections.iter().any(|section| is_near(section) && has_successor(section))
}

impl FileLayout {
    pub fn read(file: &SharedBytes) -> Result<Self, PerfDataError> {
        if let Some(layout) = Self::without_header(file) {
            return Ok(layout);
        }
        if FileForm::of(file)? == FileForm::Pipe {
            return Ok(Self { records: PIPE_HEADER_SIZE..file.len(), ..Self::default() });
        }
        let mut fields = FieldReader::at(file, 16);
        let (Some(entry_size), Some(attrs), Some(records), Some(_), Some(feature_bits)) = (
            fields.u64(),
            section(&mut fields),
            section(&mut fields),
            section(&mut fields),
            fields.take(FEATURE_BITMAP_SIZE as u64),
        ) else {
            return Err(PerfDataError::Header("it has fewer than 104 bytes"));
        };
        let mut layout = Self { records, ..Self::default() };
        let inside = FILE_HEADER_SIZE..=file.len();
        if !inside.contains(&layout.records.start) {
            // Recorders put the records straight after the events.
            if !inside.contains(&attrs.end) || attrs.end == file.len() {
                return Err(PerfDataError::Header("its records start outside the file"));
            }
            layout.note("its records start outside the file");
            layout.records = attrs.end..attrs.end.saturating_add(layout.records.len());
        }
        layout.find_features(file, feature_bits);
        if layout.read_events(file, attrs, entry_size).is_none() {
            layout.note("its list of events cannot be read");
            let described = layout.features.iter().find(|(feature, _)| *feature == Feature::EVENT_DESC);
            let events = described.into_iter().flat_map(|(_, section)| event_descriptions(section)).flatten();
            events.for_each(|event| layout.events.add(event));
        }
        Ok(layout)
    }

    /// simpleperf writes the header last, so one that was killed leaves zeros there. The IDs, the
    /// events and the records follow, and each event points back at its IDs.
    fn without_header(file: &[u8]) -> Option<Self> {
        const SEARCHED: usize = 1 << 20;
        file.first_chunk().filter(|&&header| header == [0; FILE_HEADER_SIZE])?;
        let entry_at = |at: usize| {
            let size = FieldReader::at(file, at + attr_offset::SIZE).u32()? as usize;
            let size = Some(size).filter(|size| (LEAST_ATTR_SIZE..=LARGEST_ATTR_SIZE).contains(size))?;
            let ids = section(&mut FieldReader::at(file, at + size))?;
            (ids.start >= FILE_HEADER_SIZE && ids.end <= at).then_some((size + SECTION_SIZE, ids.start))
        };
        let (start, entry_size) = (FILE_HEADER_SIZE..file.len().min(SEARCHED))
            .step_by(8)
            .find_map(|at| entry_at(at).filter(|&(_, ids)| ids == FILE_HEADER_SIZE).map(|(size, _)| (at, size)))?;
        let end = (start..).step_by(entry_size).find(|&at| entry_at(at).is_none_or(|(size, _)| size != entry_size))?;
        let mut layout = Self { records: end..file.len(), defects: vec![FileDefect::Unfinished], ..Self::default() };
        layout.read_events(file, start..end, entry_size as u64)?;
        Some(layout)
    }

    fn note(&mut self, problem: &'static str) {
        if !self.defects.contains(&FileDefect::Header(problem)) {
            self.defects.push(FileDefect::Header(problem));
        }
    }

    fn read_events(&mut self, file: &[u8], attrs: Range<usize>, entry_size: u64) -> Option<()> {
        let entries = file.get(attrs)?;
        let entry_size = usize::try_from(entry_size).ok().filter(|&size| {
            (LEAST_ATTR_SIZE + SECTION_SIZE..=entries.len()).contains(&size) && entries.len().is_multiple_of(size)
        })?;
        // Sound lists of IDs do not overlap, so together they are no larger than the file.
        let mut room = file.len();
        for entry in entries.chunks_exact(entry_size) {
            let (attr, ids) = entry.split_at(entry_size - SECTION_SIZE);
            let ids = section(&mut FieldReader(ids)).and_then(|ids| file.get(ids)).filter(|ids| ids.len() <= room);
            if ids.is_none() {
                self.note("an event's IDs lie outside the file");
            }
            room -= ids.map_or(0, <[u8]>::len);
            self.events.add(PerfEvent::parse(attr, ids.unwrap_or_default()));
        }
        Some(())
    }

    /// Reads the table that follows the records. If it is not there, the records may well go on
    /// to the end of the file.
    fn find_features(&mut self, file: &SharedBytes, bits: &[u8]) {
        let listed = (0..8 * bits.len()).filter(|bit| bits[bit / 8] >> (bit % 8) & 1 == 1);
        let mut table = FieldReader::at(file, self.records.end);
        let entries: Vec<_> = listed.map(|bit| (Feature(bit as u32), section(&mut table))).collect();
        let sections: Vec<_> = entries.iter().filter_map(|(_, range)| range.clone()).collect();
        let has_table = is_table(self.records.end, &sections);
        let cut = FileDefect::Cut { offset: file.len() as u64 };
        if has_table || (entries.is_empty() && !self.records.is_empty() && self.records.end == file.len()) {
            if entries.last().is_some_and(|(_, range)| range.as_ref().is_none_or(|range| range.end > file.len())) {
                self.defects.push(cut);
            }
            for (feature, range) in entries {
                match range.and_then(|range| file.part(range)) {
                    Some(bytes) => self.features.push((feature, bytes)),
                    None => self.unreadable_features += 1,
                }
            }
            return;
        }
        if self.records.is_empty() {
            self.defects.push(FileDefect::Unfinished);
        } else if self.records.end.saturating_add(SECTION_SIZE) > file.len() {
            self.defects.push(cut);
        } else if entries.is_empty() {
            // Without features, nothing says that the records do not end where the header has it.
            return;
        } else {
            self.note("its features are not where its records are said to end");
        }
        self.records.end = file.len();
    }
}
