//! Writes what goes around the records: a file's header and sections, or the records that a pipe has instead.
//!
//! ```text
//! file:  header | each event's IDs | each event's attribute | records | table of features | feature sections
//! pipe:  header | an ATTR record for each event | a record for each feature | records
//! ```

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};

use super::encode::{PATH_ROOM, pair, push_record, push_string, push_words};
use super::records::UntypedRecord;
use crate::perf_data::abi::{
    FEATURE_BITMAP_SIZE, FILE_HEADER_SIZE, FileForm, LARGEST_ATTR_SIZE, MAGIC, PIPE_HEADER_SIZE, RECORD_HEADER_SIZE,
    SECTION_SIZE,
};
use crate::perf_data::event::PerfEvent;
use crate::perf_data::features::Feature;
use crate::perf_data::record::{BuildIdRecord, RecordKind};

/// The size of `perf_event_attr` in Linux 4.1, which is as new as every reader knows.
const COMMON_ATTR_SIZE: usize = 112;

/// The feature sections that a [`PerfWriter`] is to write. It adds the descriptions of the events itself.
#[derive(Clone, Debug, Default)]
pub struct NewFeatures(BTreeMap<Feature, Vec<u8>>);

impl NewFeatures {
    /// Sets a section from its bytes.
    pub fn set(&mut self, feature: Feature, section: &[u8]) {
        self.0.insert(feature, section.to_vec());
    }

    pub fn set_cpu_counts(&mut self, available: u32, online: u32) {
        self.set(Feature::NR_CPUS, &pair(available, online).to_le_bytes());
    }

    pub fn add_build_id(&mut self, record: &BuildIdRecord<'_>) {
        push_record(self.0.entry(Feature::BUILD_ID).or_default(), record);
    }

    fn describe_events(&mut self, events: &[PerfEvent], attr_size: usize) {
        let mut section = Vec::new();
        push_words(&mut section, [pair(events.len() as u32, attr_size as u32)]);
        for event in events {
            let mut name = Vec::new();
            push_string(&mut name, event.name.as_deref().unwrap_or_default(), PATH_ROOM);
            section.extend(event.encode_attr(attr_size));
            push_words(&mut section, [pair(event.ids.len() as u32, name.len() as u32)]);
            section.extend(name);
            section.extend(id_bytes(event));
        }
        self.0.insert(Feature::EVENT_DESC, section);
    }
}

/// Writes one perf.data file or pipe to an output that does its own buffering. A file is not whole
/// until [`PerfWriter::finish`].
pub struct PerfWriter<W> {
    out: W,
    /// `None` for a pipe, which has everything but the records at its start.
    pending: Option<PendingHeader>,
}

/// What a file's header and ending need, which are written after the records.
struct PendingHeader {
    entry_size: u64,
    entries_at: u64,
    records_at: u64,
    features: NewFeatures,
}

impl<W: Write + Seek> PerfWriter<W> {
    /// Writes all that comes before the records. `out` is at its start, and a pipe never seeks in it.
    pub fn start(mut out: W, form: FileForm, events: &[PerfEvent], mut features: NewFeatures) -> io::Result<Self> {
        // All attributes of a file have one size.
        let largest = events.iter().map(|event| event.attr.len()).max().unwrap_or(0);
        let attr_size = largest.clamp(COMMON_ATTR_SIZE, LARGEST_ATTR_SIZE).next_multiple_of(8);
        features.describe_events(events, attr_size);
        let mut start = Vec::new();
        let pending = match form {
            FileForm::File => Some(start_file(&mut start, events, attr_size, features)),
            FileForm::Pipe => {
                start_pipe(&mut start, events, attr_size, &features);
                None
            }
        };
        out.write_all(&start)?;
        Ok(Self { out, pending })
    }

    /// Writes whole, encoded records.
    pub fn write_records(&mut self, records: &[u8]) -> io::Result<()> {
        self.out.write_all(records)
    }

    /// Writes a file's feature sections and its header.
    pub fn finish(mut self) -> io::Result<()> {
        let Some(PendingHeader { entry_size, entries_at, records_at, features }) = self.pending else {
            return self.out.flush();
        };
        let records_end = self.out.stream_position()?;
        let mut ending = Vec::new();
        let mut bitmap = [0_u8; FEATURE_BITMAP_SIZE];
        let mut section_at = records_end + (SECTION_SIZE * features.0.len()) as u64;
        for (feature, section) in &features.0 {
            push_words(&mut ending, [section_at, section.len() as u64]);
            section_at += section.len() as u64;
            bitmap[feature.0 as usize / 8] |= 1 << (feature.0 % 8);
        }
        ending.extend(features.0.values().flatten());
        self.out.write_all(&ending)?;

        let mut header = MAGIC.to_vec();
        push_words(&mut header, [FILE_HEADER_SIZE as u64, entry_size]);
        push_words(&mut header, [entries_at, records_at - entries_at]);
        push_words(&mut header, [records_at, records_end - records_at]);
        // The section of event types is no longer used.
        header.extend([0; SECTION_SIZE]);
        header.extend(bitmap);
        self.out.rewind()?;
        self.out.write_all(&header)?;
        self.out.flush()
    }
}

fn id_bytes(event: &PerfEvent) -> impl Iterator<Item = u8> {
    event.ids.iter().flat_map(|id| id.to_le_bytes())
}

fn start_file(out: &mut Vec<u8>, events: &[PerfEvent], attr_size: usize, features: NewFeatures) -> PendingHeader {
    out.resize(FILE_HEADER_SIZE, 0);
    out.extend(events.iter().flat_map(id_bytes));
    let entries_at = out.len() as u64;
    let mut ids_at = FILE_HEADER_SIZE as u64;
    for event in events {
        let ids_size = size_of_val(&event.ids[..]) as u64;
        out.extend(event.encode_attr(attr_size));
        push_words(out, [ids_at, ids_size]);
        ids_at += ids_size;
    }
    PendingHeader { entry_size: (attr_size + SECTION_SIZE) as u64, entries_at, records_at: out.len() as u64, features }
}

/// A section that is too large for a record is left out, as perf leaves it out.
fn start_pipe(out: &mut Vec<u8>, events: &[PerfEvent], attr_size: usize, NewFeatures(sections): &NewFeatures) {
    out.extend(MAGIC);
    push_words(out, [PIPE_HEADER_SIZE as u64]);
    let mut push = |kind, parts: &[&[u8]]| push_record(out, &UntypedRecord { kind, misc: 0, parts });
    let most_ids = (usize::from(u16::MAX) - RECORD_HEADER_SIZE - attr_size) / 8;
    for event in events {
        let ids: Vec<u8> = id_bytes(event).take(8 * most_ids).collect();
        push(RecordKind::ATTR, &[&event.encode_attr(attr_size), &ids]);
    }
    for (&feature, section) in sections {
        // Two have records of their own. The topology's length tells its version, so it cannot be padded.
        if !matches!(feature, Feature::TRACING_DATA | Feature::BUILD_ID | Feature::CPU_TOPOLOGY) {
            push(RecordKind::FEATURE, &[&u64::from(feature.0).to_le_bytes(), section]);
        }
    }
    if let Some(formats) = sections.get(&Feature::TRACING_DATA) {
        let size = formats.len().next_multiple_of(8);
        push(RecordKind::TRACING_DATA, &[&(size as u32).to_le_bytes()]);
        out.extend(formats);
        out.resize(out.len() + size - formats.len(), 0);
    }
    out.extend(sections.get(&Feature::BUILD_ID).into_iter().flatten());
}
