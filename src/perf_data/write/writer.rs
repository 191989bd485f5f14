//! Writes what goes around the records: a file's header and sections, or the records that a pipe has instead.
//!
//! ```text
//! file:  header | each event's IDs | each event's attribute | records | table of features | feature sections
//! pipe:  header | an ATTR record for each event | a record for each feature | records
//! ```

use std::io::{self, Seek, Write};
use std::ops::Range;

use super::encode::{push_record, push_words};
use super::features::{NewFeatures, id_bytes};
use super::records::UntypedRecord;
use crate::perf_data::abi::{
    FEATURE_BITMAP_SIZE, FILE_HEADER_SIZE, FileForm, LARGEST_ATTR_SIZE, MAGIC, PIPE_HEADER_SIZE, RECORD_HEADER_SIZE,
    SECTION_SIZE,
};
use crate::perf_data::event::PerfEvent;
use crate::perf_data::features::Feature;
use crate::perf_data::record::{AuxTraceRecord, RecordKind};

/// The size of `perf_event_attr` in Linux 4.1, which is as new as every reader knows.
const COMMON_ATTR_SIZE: usize = 112;

/// Writes one perf.data file or pipe to an output that does its own buffering. A file is not whole
/// until [`PerfWriter::finish`].
pub struct PerfWriter<W> {
    out: W,
    written: u64,
    /// `None` for a pipe, which has everything but the records at its start.
    pending: Option<PendingHeader>,
}

/// What a file's header and ending need, which are written after the records.
struct PendingHeader {
    entry_size: u64,
    entries: Range<u64>,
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
        Ok(Self { out, written: start.len() as u64, pending })
    }

    /// Writes whole, encoded records.
    pub fn write_records(&mut self, records: &[u8]) -> io::Result<()> {
        self.written += records.len() as u64;
        self.out.write_all(records)
    }

    /// Writes an AUXTRACE record, whose size it sets, and its trace.
    pub fn write_trace(&mut self, record: AuxTraceRecord, trace: &[u8]) -> io::Result<()> {
        let (mut encoded, size) = (Vec::new(), trace.len().next_multiple_of(8));
        push_record(&mut encoded, &AuxTraceRecord { size: size as u64, ..record });
        if let Some(pending) = &mut self.pending {
            pending.features.add_to_index(self.written, encoded.len() as u64);
        }
        [&encoded, trace, &[0; 8][..size - trace.len()]].into_iter().try_for_each(|bytes| self.write_records(bytes))
    }

    /// Puts a file's features before its records too, as a pipe has them, so that they can be read even if the file is never
    /// finished. A finished file's header passes over them.
    pub fn write_features_early(&mut self) -> io::Result<()> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        let mut records = Vec::new();
        push_features(&mut records, pending.features.0.iter());
        pending.records_at += records.len() as u64;
        self.write_records(&records)
    }

    /// The sections that a file will end with. A pipe has had its own.
    pub fn features(&mut self) -> Option<&mut NewFeatures> {
        self.pending.as_mut().map(|pending| &mut pending.features)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Writes a file's feature sections and its header.
    pub fn finish(mut self) -> io::Result<()> {
        let Some(PendingHeader { entry_size, entries, records_at, features }) = self.pending else {
            return self.out.flush();
        };
        let records_end = self.written;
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

        let header = file_header(entry_size, entries, records_at..records_end, bitmap);
        self.out.rewind()?;
        self.out.write_all(&header)?;
        self.out.flush()
    }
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
    let (entry_size, records_at) = ((attr_size + SECTION_SIZE) as u64, out.len() as u64);
    // Until the file is finished, its header says that it has no records.
    let header = file_header(entry_size, entries_at..records_at, records_at..records_at, [0; FEATURE_BITMAP_SIZE]);
    out[..FILE_HEADER_SIZE].copy_from_slice(&header);
    PendingHeader { entry_size, entries: entries_at..records_at, records_at, features }
}

fn file_header(
    entry_size: u64,
    entries: Range<u64>,
    records: Range<u64>,
    features: [u8; FEATURE_BITMAP_SIZE],
) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    push_words(&mut header, [FILE_HEADER_SIZE as u64, entry_size]);
    push_words(&mut header, [entries.start, entries.end - entries.start, records.start, records.end - records.start]);
    // The section of event types is no longer used.
    header.extend([0; SECTION_SIZE]);
    header.extend(features);
    header
}

fn start_pipe(out: &mut Vec<u8>, events: &[PerfEvent], attr_size: usize, features: &NewFeatures) {
    out.extend(MAGIC);
    push_words(out, [PIPE_HEADER_SIZE as u64]);
    let most_ids = (usize::from(u16::MAX) - RECORD_HEADER_SIZE - attr_size) / 8;
    for event in events {
        let ids: Vec<u8> = id_bytes(event).take(8 * most_ids).collect();
        push_record(
            out,
            &UntypedRecord { kind: RecordKind::ATTR, misc: 0, parts: &[&event.encode_attr(attr_size), &ids] },
        );
    }
    // In a pipe, perf refuses a section that it does not know.
    push_features(out, features.0.iter().filter(|(feature, _)| **feature != Feature::VDSO_IMAGE));
}

/// Appends sections as records. One that is too large for a record is left out, as perf leaves it out.
fn push_features<'f>(out: &mut Vec<u8>, sections: impl Iterator<Item = (&'f Feature, &'f Vec<u8>)> + Clone) {
    let section = |wanted| sections.clone().find(|(feature, _)| **feature == wanted).map(|(_, section)| section);
    let mut push = |kind, parts: &[&[u8]]| push_record(out, &UntypedRecord { kind, misc: 0, parts });
    for (&feature, section) in sections.clone() {
        // Two have records of their own. The topology's length tells its version, so it cannot be padded.
        if !matches!(feature, Feature::TRACING_DATA | Feature::BUILD_ID | Feature::CPU_TOPOLOGY) {
            push(RecordKind::FEATURE, &[&u64::from(feature.0).to_le_bytes(), section]);
        }
    }
    if let Some(formats) = section(Feature::TRACING_DATA) {
        let size = formats.len().next_multiple_of(8);
        push(RecordKind::TRACING_DATA, &[&(size as u32).to_le_bytes()]);
        out.extend(formats);
        out.resize(out.len() + size - formats.len(), 0);
    }
    out.extend(section(Feature::BUILD_ID).into_iter().flatten());
}
