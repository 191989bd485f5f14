//! The listing of `perf report -D`: each record with its bytes, and each buffer's packets after its AUXTRACE record.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{records, write_packet};
use crate::base::{Escaped, Protocol};
use crate::decode::listing::{self, ListingItem};
use crate::input::{Fragment, PerfData, Recording};
use crate::perf_data::{RawRecord, RecordBody};

const BYTES_PER_LINE: usize = 16;

/// The trace that follows an AUXTRACE record.
#[derive(Clone, Copy)]
struct AuxPayload {
    /// Where its bytes are in our memory. Fragments borrow the same bytes.
    address: usize,
    len: usize,
    ring: i32,
    /// The offset of its first byte in its ring, which is where `Idx` starts.
    offset: u64,
}

impl AuxPayload {
    fn of(record: &RawRecord<'_>) -> Option<Self> {
        let RecordBody::AuxTrace(trace) = record.body()? else { return None };
        let bytes = record.payload;
        Some(Self { address: bytes.as_ptr().addr(), len: bytes.len(), ring: trace.index, offset: trace.offset })
    }

    fn end(&self) -> u64 {
        self.offset.saturating_add(self.len as u64)
    }
}

/// All buffers of a recording.
struct Buffers {
    by_address: BTreeMap<usize, AuxPayload>,
    by_ring_and_end: BTreeMap<(i32, u64), AuxPayload>,
}

impl Buffers {
    fn of(perf: &PerfData) -> Self {
        let all: Vec<_> = perf.records().filter_map(|record| AuxPayload::of(&record.raw)).collect();
        Self {
            by_address: all.iter().map(|&buffer| (buffer.address, buffer)).collect(),
            by_ring_and_end: all.iter().map(|&buffer| ((buffer.ring, buffer.end()), buffer)).collect(),
        }
    }

    /// The address of the first buffer that holds some bytes, and their index. Snapshots can overlap.
    fn find(&self, bytes: &[u8]) -> Option<(usize, u64)> {
        let address = bytes.as_ptr().addr();
        let (_, own) = self.by_address.range(..=address).next_back()?;
        let skipped = Some(address - own.address).filter(|&skipped| skipped < own.len)?;
        let index = own.offset.saturating_add(skipped as u64);
        let next_to_end = self.by_ring_and_end.range((own.ring, index.saturating_add(1))..).next();
        let holds_it_earlier =
            |other: &&AuxPayload| other.ring == own.ring && other.offset <= index && other.end() < own.end();
        let first = next_to_end.map(|(_, other)| other).filter(holds_it_earlier).unwrap_or(own);
        Some((first.address, index))
    }
}

/// `name` is the recording's path. Returns how many places of lost trace it wrote of.
pub fn write(recording: &Recording, perf: &PerfData, name: &[u8], out: &mut impl Write) -> io::Result<u64> {
    let buffers = Buffers::of(perf);
    let mut fragments = BTreeMap::<_, Vec<&Fragment>>::new();
    for fragment in &recording.fragments {
        let buffer = fragment.parts.first().and_then(|part| buffers.find(part));
        fragments.entry(buffer.map(|(key, _)| key)).or_default().push(fragment);
    }
    let mut holes = 0;
    let mut kinds = BTreeMap::<_, (_, u64)>::new();
    for record in perf.records() {
        let raw = &record.raw;
        kinds.entry(raw.kind.0).or_insert((raw.kind.name().unwrap_or("UNKNOWN"), 0)).1 += 1;
        writeln!(out, "\n{:#x}@{} [{:#x}]: event: {}", raw.offset, Escaped(name), raw.bytes.len(), raw.kind.0)?;
        write_bytes(raw.bytes, out)?;
        // Scripts count on these two columns, so they are 0 where the record has neither.
        write!(out, "{} {} ", record.sample_id.cpu.unwrap_or_default().0, record.sample_id.time.unwrap_or(0))?;
        records::write_line(raw, out)?;
        let own = AuxPayload::of(raw).and_then(|buffer| fragments.remove(&Some(buffer.address)));
        for fragment in own.unwrap_or_default() {
            holes += write_fragment(recording, fragment, &buffers, out)?;
        }
    }
    // Trace whose padding was taken out is no longer where its record had it.
    for fragment in fragments.into_values().flatten() {
        holes += write_fragment(recording, fragment, &buffers, out)?;
    }
    let total: u64 = kinds.values().map(|(_, count)| count).sum();
    writeln!(out, "\nAggregated stats:\n{:>20} events: {total:10}", "TOTAL")?;
    for (name, count) in kinds.values() {
        writeln!(out, "{name:>20} events: {count:10}  ({:4.1}%)", 100.0 * *count as f64 / total as f64)?;
    }
    Ok(holes)
}

fn write_bytes(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, ".\n. ... raw event: size {} bytes", bytes.len())?;
    for (line, offset) in bytes.chunks(BYTES_PER_LINE).zip((0..).step_by(BYTES_PER_LINE)) {
        write!(out, ".  {offset:04x}: ")?;
        line.iter().try_for_each(|byte| write!(out, " {byte:02x}"))?;
        let letter = |&byte: &u8| if byte.is_ascii_graphic() || byte == b' ' { char::from(byte) } else { '.' };
        let letters: String = line.iter().map(letter).collect();
        writeln!(out, "{:1$}  {letters:BYTES_PER_LINE$}", "", 3 * (BYTES_PER_LINE - line.len()))?;
    }
    writeln!(out)
}

fn write_fragment(
    recording: &Recording,
    fragment: &Fragment,
    buffers: &Buffers,
    out: &mut impl Write,
) -> io::Result<u64> {
    let protocol = recording.units.first().map(|unit| perf_name(&unit.protocol)).unwrap_or_default();
    writeln!(out, "\n. ... {protocol} Trace data: size {:#x} bytes", fragment.len())?;
    // Each part's offset in the fragment, and the index of its first byte.
    let mut starts = Vec::new();
    let mut offset = 0;
    for part in &fragment.parts {
        starts.push((offset, buffers.find(part).map_or(fragment.offset.wrapping_add(offset), |(_, index)| index)));
        offset += part.len() as u64;
    }
    let index_of = |offset: u64| {
        let (start, index) = starts[starts.partition_point(|&(start, _)| start <= offset) - 1];
        index.wrapping_add(offset - start)
    };
    let mut holes = u64::from(fragment.gap_before) + u64::from(fragment.gap_after);
    let visit = |item: ListingItem| match item {
        ListingItem::Packet(id, entry) => {
            holes += u64::from(entry.is_loss);
            out.write_all(b"\t")?;
            write_packet(index_of(entry.offset), id, &entry, out)
        }
        ListingItem::Barrier(offset) => {
            holes += 1;
            writeln!(out, "\tBarrier at {}: trace was lost", index_of(offset))
        }
        ListingItem::Skipped { .. } => Ok(()),
    };
    listing::list(recording, fragment, |_| true, visit)?;
    Ok(holes)
}

fn perf_name(protocol: &Protocol) -> String {
    if matches!(protocol, Protocol::Etm4(_)) {
        "CoreSight ETMV4I".into()
    } else if matches!(protocol, Protocol::Etm3(_) | Protocol::Ptm(_) | Protocol::Ete(_)) {
        format!("CoreSight {}", protocol.name().to_uppercase())
    } else {
        protocol.name().into()
    }
}
