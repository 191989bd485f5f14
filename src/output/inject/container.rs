//! What goes around the records: a file's header and sections, or the records that a pipe has instead.

use crate::output::Destination;
use std::io::{self, BufWriter, Seek, Write};

use super::events::OutputEvent;
use super::features::Sections;
use super::record::{pair, push_record, push_words};
use crate::output::OutBuf;
use crate::perf_data::{Feature, RECORD_HEADER_SIZE, RecordKind};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const FILE_HEADER_SIZE: u64 = 104;
const PIPE_HEADER_SIZE: u64 = 16;
const SECTION_SIZE: u64 = 16;
const CPU_TOPOLOGY: Feature = Feature(13);
const BUFFER_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileForm {
    /// Its header is written last, so it needs a file that can seek.
    File,
    Pipe,
}

pub struct Container<'f> {
    out: BufWriter<&'f mut Destination>,
    unfinished: Option<FileLayout>,
}

struct FileLayout {
    entry_size: u64,
    entries_at: u64,
    records_at: u64,
    features: Sections,
}

impl<'f> Container<'f> {
    pub fn start(
        file: &'f mut Destination,
        form: FileForm,
        events: &[OutputEvent],
        features: Sections,
    ) -> io::Result<Self> {
        let mut start = OutBuf::default();
        let unfinished = match form {
            FileForm::File => Some(start_file(&mut start, events, features)),
            FileForm::Pipe => {
                start_pipe(&mut start, events, &features);
                None
            }
        };
        let mut out = BufWriter::with_capacity(BUFFER_SIZE, file);
        out.write_all(start.bytes())?;
        Ok(Self { out, unfinished })
    }

    pub fn records(&mut self) -> &mut impl Write {
        &mut self.out
    }

    pub fn finish(mut self) -> io::Result<()> {
        let Some(FileLayout { entry_size, entries_at, records_at, features }) = self.unfinished else {
            return self.out.flush();
        };
        let records_end = self.out.stream_position()?;
        let (mut text, mut feature_bits) = (OutBuf::default(), 0);
        let mut section_at = records_end + SECTION_SIZE * features.len() as u64;
        for (feature, section) in &features {
            push_words(&mut text, [section_at, section.len() as u64]);
            section_at += section.len() as u64;
            feature_bits |= 1 << feature.0;
        }
        features.values().for_each(|section| text.push(section));
        self.out.write_all(text.bytes())?;

        text.clear();
        push_words(&mut text, [MAGIC, FILE_HEADER_SIZE, entry_size, entries_at, records_at - entries_at]);
        push_words(&mut text, [records_at, records_end - records_at, 0, 0, feature_bits, 0, 0, 0]);
        self.out.rewind()?;
        self.out.write_all(text.bytes())?;
        self.out.flush()
    }
}

fn start_file(out: &mut OutBuf, events: &[OutputEvent], features: Sections) -> FileLayout {
    out.fill(0, FILE_HEADER_SIZE as usize);
    events.iter().flat_map(|event| &event.ids).for_each(|&id| push_words(out, [id]));
    let (entries_at, mut ids_at) = (out.len() as u64, FILE_HEADER_SIZE);
    for event in events {
        let ids_size = size_of_val(&event.ids[..]) as u64;
        out.push(&event.attr);
        push_words(out, [ids_at, ids_size]);
        ids_at += ids_size;
    }
    let entry_size = events[0].attr.len() as u64 + SECTION_SIZE;
    FileLayout { entry_size, entries_at, records_at: out.len() as u64, features }
}

/// A section that is too large for a record is left out, as perf leaves it out.
fn start_pipe(out: &mut OutBuf, events: &[OutputEvent], features: &Sections) {
    push_words(out, [MAGIC, PIPE_HEADER_SIZE]);
    for event in events {
        let room = (usize::from(u16::MAX) - RECORD_HEADER_SIZE - event.attr.len()) / 8;
        let ids = event.ids.iter().take(room).flat_map(|id| id.to_le_bytes());
        push_record(out, RecordKind::ATTR, 0, &event.attr.iter().copied().chain(ids).collect::<Vec<_>>());
    }
    // Two have records of their own. The topology's length tells its version, so it cannot be padded.
    let is_plain = |feature| !matches!(feature, Feature::TRACING_DATA | Feature::BUILD_ID | CPU_TOPOLOGY);
    for (feature, section) in features.iter().filter(|&(&feature, _)| is_plain(feature)) {
        push_record(out, RecordKind::FEATURE, 0, &[&u64::from(feature.0).to_le_bytes(), &section[..]].concat());
    }
    if let Some(formats) = features.get(&Feature::TRACING_DATA) {
        let size = formats.len().next_multiple_of(8);
        push_record(out, RecordKind::TRACING_DATA, 0, &pair(size as u32, 0).to_le_bytes());
        out.push(formats);
        out.fill(0, size - formats.len());
    }
    out.push(features.get(&Feature::BUILD_ID).map_or(&[][..], Vec::as_slice));
}
