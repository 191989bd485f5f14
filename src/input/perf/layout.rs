//! The file's header: where its events, records and feature sections are.

use std::ops::Range;

use super::event::LEAST_ATTR_SIZE;
use super::{Event, Events, Feature};
use crate::base::Bytes;
use crate::input::cursor::{Cursor, words};
use crate::input::{Defect, InputError};

pub(super) const PIPE_HEADER_SIZE: usize = 16;
const FILE_HEADER_SIZE: usize = 104;
const SECTION_SIZE: usize = 16;

/// The two ways in which a recorder writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    File,
    /// Events and features come as records.
    Pipe,
}

impl Form {
    pub fn of(start: &[u8]) -> Result<Self, InputError> {
        let mut fields = Cursor(start);
        match (fields.take(8), fields.u64()) {
            _ if start.is_empty() => Err(InputError::Empty),
            (Some(b"PERFILE2"), Some(size)) if size == PIPE_HEADER_SIZE as u64 => Ok(Self::Pipe),
            (Some(b"PERFILE2"), _) => Ok(Self::File),
            (Some(b"2ELIFREP" | b"ELIFFREP"), _) => Err(InputError::BigEndian),
            (Some(b"PERFFILE"), _) => Err(InputError::Version1),
            _ => Err(InputError::NotPerfData),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub events: Events,
    pub records: Range<usize>,
    pub features: Vec<(Feature, Bytes)>,
    pub defects: Vec<Defect>,
}

/// Reads an offset and a size. A range that overflows ends past every file.
fn section(fields: &mut Cursor<'_>) -> Option<Range<usize>> {
    let [offset, size] = [fields.u64()?, fields.u64()?].map(|word| usize::try_from(word).unwrap_or(usize::MAX));
    Some(offset..offset.saturating_add(size))
}

impl Layout {
    pub fn read(file: &Bytes) -> Result<Self, InputError> {
        if Form::of(file)? == Form::Pipe {
            return Ok(Self { records: PIPE_HEADER_SIZE..file.len(), ..Self::default() });
        }
        let mut fields = Cursor::at(file, 16);
        let (Some(entry_size), Some(attrs), Some(records), Some(_), Some(feature_bits)) =
            (fields.u64(), section(&mut fields), section(&mut fields), section(&mut fields), fields.take(32))
        else {
            return Err(InputError::Header("it has fewer than 104 bytes"));
        };
        if !(FILE_HEADER_SIZE..=file.len()).contains(&records.start) {
            return Err(InputError::Header("its records start outside the file"));
        }
        let mut layout = Self { records, ..Self::default() };
        layout.read_events(file, attrs, entry_size)?;
        if layout.records.is_empty() && file.len() > layout.records.start {
            layout.defects.push(Defect::Unfinished);
            layout.records.end = file.len();
        } else if layout.records.end > file.len() {
            layout.defects.push(Defect::Cut { offset: file.len() as u64 });
            layout.records.end = file.len();
        } else {
            layout.read_features(file, feature_bits);
        }
        Ok(layout)
    }

    fn read_events(&mut self, file: &[u8], attrs: Range<usize>, entry_size: u64) -> Result<(), InputError> {
        let entries = file.get(attrs).ok_or(InputError::Header("its events lie outside the file"))?;
        let entry_size = usize::try_from(entry_size)
            .ok()
            .filter(|&size| size >= LEAST_ATTR_SIZE + SECTION_SIZE && size <= entries.len())
            .ok_or(InputError::Header("the size of its events is impossible"))?;
        // Sound lists of IDs do not overlap, so together they are no larger than the file.
        let mut room = file.len();
        for entry in entries.chunks_exact(entry_size) {
            let (attr, ids) = entry.split_at(entry_size - SECTION_SIZE);
            let ids = section(&mut Cursor(ids)).and_then(|ids| file.get(ids)).filter(|ids| ids.len() <= room);
            let defect = Defect::Header("an event's IDs lie outside the file");
            if ids.is_none() && !self.defects.contains(&defect) {
                self.defects.push(defect);
            }
            room -= ids.map_or(0, <[u8]>::len);
            self.events.add(Event::new(attr, ids.unwrap_or_default()));
        }
        Ok(())
    }

    fn read_features(&mut self, file: &Bytes, bits: &[u8]) {
        let mut table = Cursor::at(file, self.records.end);
        let mut unreadable = 0;
        for (word, first) in words(bits).zip((0..).step_by(64)) {
            for bit in (0..64).filter(|bit| word >> bit & 1 == 1) {
                match section(&mut table).and_then(|range| file.part(range)) {
                    Some(bytes) => self.features.push((Feature(first + bit), bytes)),
                    None => unreadable += 1,
                }
            }
        }
        if unreadable > 0 {
            self.defects.push(Defect::Features { count: unreadable });
        }
    }
}
