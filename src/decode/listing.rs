//! Lists the packets of a fragment in the order of its bytes, whatever their source.

use std::collections::BTreeMap;

use super::frames::{self, FRAME_LEN, UNNAMED};
pub use super::protocol::PacketLine;
use super::protocol::{self, Lister};
use crate::base::TraceId;
use crate::input::{Fragment, Framing, Recording, TraceUnit};

/// A packet is listed no more than this many bytes of its stream after its start.
const LOOK_BACK: usize = 64;

/// How many bytes of a raw buffer are listed between checks for a failed write.
const RAW_STEP: usize = 4096;

/// One thing that is found in a fragment while its packets are listed.
pub enum ListingItem<'a> {
    /// The entry's offset is within the fragment. The ID is 0 in a buffer without frames.
    Packet(TraceId, PacketLine<'a>),
    /// A driver's mark for lost trace, at this offset within the fragment.
    Barrier(u64),
    /// At the end: the bytes of a source that is no known trace unit.
    Skipped { id: TraceId, bytes: u64 },
}

/// Visits the packets of the units that are `wanted`, and stops at the first error.
pub fn list<E>(
    recording: &Recording,
    fragment: &Fragment,
    wanted: impl Fn(&TraceUnit) -> bool,
    mut visit: impl FnMut(ListingItem) -> Result<(), E>,
) -> Result<(), E> {
    if let Framing::Raw(unit) = fragment.framing {
        let Some(unit) = recording.units.get(unit.0 as usize).filter(|unit| wanted(unit)) else { return Ok(()) };
        let mut lister = protocol::lister(&unit.protocol);
        let mut steps = fragment.parts.iter().flat_map(|part| part.chunks(RAW_STEP));
        return steps
            .try_for_each(|bytes| feed(&mut *lister, bytes, |entry| visit(ListingItem::Packet(TraceId(0), entry))));
    }
    let unit_of = |id| {
        let ids = recording.sinks.get(fragment.sink.0 as usize).map_or(&[][..], |sink| &sink.units);
        ids.iter().filter_map(|unit| recording.units.get(unit.0 as usize)).find(|unit| unit.trace_id == Some(id))
    };
    let (mut sources, mut id) = (BTreeMap::new(), UNNAMED);
    let frames = fragment.parts.iter().flat_map(|part| part.as_chunks::<FRAME_LEN>().0);
    for (frame, start) in frames.zip((0..).step_by(FRAME_LEN)) {
        if frames::starts_with_barrier(frame) {
            sources.retain(|_, source| matches!(source, ListedSource::Unknown { .. }));
            id = UNNAMED;
            visit(ListingItem::Barrier(start))?;
            continue;
        }
        for (owner, byte, place) in data_bytes(frame, &mut id).filter(|&(owner, ..)| owner.can_be_a_source()) {
            let source = sources.entry(owner).or_insert_with(|| match unit_of(owner) {
                Some(unit) if wanted(unit) => ListedSource::Listed(Box::new(ListedStream::new(unit))),
                Some(_) => ListedSource::Unwanted,
                None => ListedSource::Unknown { bytes: 0 },
            });
            match source {
                ListedSource::Listed(listed) => {
                    listed.push(byte, start + place, |entry| visit(ListingItem::Packet(owner, entry)))?
                }
                ListedSource::Unwanted => {}
                ListedSource::Unknown { bytes } => *bytes += 1,
            }
        }
    }
    sources.into_iter().try_for_each(|(id, source)| match source {
        ListedSource::Unknown { bytes } => visit(ListingItem::Skipped { id, bytes }),
        _ => Ok(()),
    })
}

enum ListedSource {
    Listed(Box<ListedStream>),
    Unwanted,
    Unknown { bytes: u64 },
}

/// One stream, with the places in the fragment of its last bytes.
struct ListedStream {
    lister: Box<dyn Lister>,
    places: [u64; LOOK_BACK],
    count: usize,
}

impl ListedStream {
    fn new(unit: &TraceUnit) -> Self {
        Self { lister: protocol::lister(&unit.protocol), places: [0; LOOK_BACK], count: 0 }
    }

    fn push<E>(&mut self, byte: u8, place: u64, mut visit: impl FnMut(PacketLine) -> Result<(), E>) -> Result<(), E> {
        self.places[self.count % LOOK_BACK] = place;
        self.count += 1;
        feed(&mut *self.lister, &[byte], |entry| {
            visit(PacketLine { offset: self.places[entry.offset as usize % LOOK_BACK], ..entry })
        })
    }
}

fn feed<E>(lister: &mut dyn Lister, bytes: &[u8], mut visit: impl FnMut(PacketLine) -> Result<(), E>) -> Result<(), E> {
    let mut outcome = Ok(());
    lister.feed(bytes, &mut |entry| {
        if outcome.is_ok() {
            outcome = visit(entry);
        }
    });
    outcome
}

/// Each data byte of a frame, with its ID and its place. Unlike [`frames::Deformatter`], this keeps
/// the order between IDs, and is slow.
pub fn data_bytes(frame: &[u8; FRAME_LEN], id: &mut TraceId) -> impl Iterator<Item = (TraceId, u8, u64)> {
    let pairs = (0..FRAME_LEN).step_by(2).flat_map(move |at| {
        let (flag, earlier) = (frame[FRAME_LEN - 1] >> (at / 2) & 1, *id);
        let is_id = frame[at] & 1 == 1;
        if is_id {
            *id = TraceId(frame[at] >> 1);
        }
        let even = (!is_id).then_some((*id, frame[at] | flag, at as u64));
        let odd = (at + 2 < FRAME_LEN).then_some((if flag == 1 { earlier } else { *id }, frame[at + 1], at as u64 + 1));
        [even, odd]
    });
    pairs.flatten()
}
