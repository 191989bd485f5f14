//! What each byte of the kernel's code was at which time, going by the TEXT_POKE records.
//!
//! A record has the old bytes as well as the new, so it does not matter when kcore was saved:
//!
//! ```text
//! records        A -> B        B -> C        D -> E
//! the byte    A    |      B      |   unknown   |    E        unknown: a record between C and D was lost
//! ```
//!
//! x86 patches live code behind an `int3`, and writes the record while that is in place. The trace shows the trap as an
//! interrupt before the site, so neither form is read until the site runs again.
//!
//! Addresses are cut into small *spans*. A span has a version for each record that touches it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{History, Interval, MappingId};
use crate::base::{Address, RecordTime};
use crate::input::{Recording, TextPoke};

/// Each version of a span that runs gets a block table, so this bounds the memory that one record can cost.
const SPAN_LEN: u64 = 256;

/// The spans that the kernel patched, by mapping. Records of one mapping say nothing of another at the same address.
#[derive(Default)]
pub struct TextPokes {
    spans: BTreeMap<(MappingId, Address), PokedSpan>,
}

/// A span, and the records that touch it or the bytes that its last instruction can reach.
pub struct PokedSpan {
    start: Address,
    /// How many bytes from `start` on it describes.
    reach: u64,
    /// In the order of time.
    pokes: Vec<Arc<TextPoke>>,
    /// For each patched byte, the places in `pokes` of its records. Only the spans that run need it.
    by_byte: OnceLock<BTreeMap<Address, Vec<u32>>>,
}

/// One state of a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SpanVersion {
    /// After so many of its records.
    After(usize),
    /// What holds throughout, for trace that has no time.
    Undated,
}

/// What the records say of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PokedByte {
    Known(u8),
    Unknown,
}

/// Where an address lies among the patched spans of its mapping.
pub enum PokeLookup<'a> {
    Poked(&'a PokedSpan),
    /// In these addresses, which no record touches.
    Untouched(Range<Address>),
}

impl TextPokes {
    /// `overhang` is how far an instruction can reach past the span in which it starts.
    pub fn new(recording: &Recording, history: &History, overhang: u64) -> Self {
        let mut spans = BTreeMap::new();
        for poke in &recording.text_pokes {
            let Some(mapping) = patched_mapping(poke, history, &recording.freed_code) else { continue };
            let Range { start, end } = poke.addresses();
            for start in (span_start(start.0.saturating_sub(overhang))..end.0).step_by(SPAN_LEN as usize).map(Address) {
                let new =
                    || PokedSpan { start, reach: SPAN_LEN + overhang, pokes: Vec::new(), by_byte: OnceLock::new() };
                spans.entry((mapping, start)).or_insert_with(new).pokes.push(Arc::clone(poke));
            }
        }
        Self { spans }
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Whether any record patches a mapping.
    #[inline]
    pub fn touch(&self, mapping: MappingId) -> bool {
        !self.is_empty() && self.spans.range((mapping, Address(0))..=(mapping, Address(u64::MAX))).next().is_some()
    }

    pub fn find(&self, mapping: MappingId, address: Address) -> PokeLookup<'_> {
        let before = self.spans.range((mapping, Address(0))..=(mapping, address)).next_back().map(|(_, span)| span);
        if let Some(span) = before.filter(|span| span.start.0 == span_start(address.0)) {
            return PokeLookup::Poked(span);
        }
        let after = self.spans.range((mapping, address)..=(mapping, Address(u64::MAX))).next();
        let start = before.map_or(Address(0), |span| span.addresses().end);
        PokeLookup::Untouched(start..after.map_or(Address(u64::MAX), |(_, span)| span.start))
    }
}

fn span_start(address: u64) -> u64 {
    address / SPAN_LEN * SPAN_LEN
}

/// The mapping whose code a record changes.
fn patched_mapping(poke: &TextPoke, history: &History, freed: &BTreeSet<(Address, RecordTime)>) -> Option<MappingId> {
    let region_at = |moment| {
        history.unmapped_kernel_region(poke.address, moment).or_else(|| history.kernel_region(poke.address, moment))
    };
    let region = region_at(poke.moment)?;
    // A BPF program is patched before it is announced, and may lie where another has been freed.
    let start = history.mapping(region.mapping).start;
    let is_freed = freed.range((start, region.interval.first)..=(start, poke.moment)).next().is_some();
    let successor = region.interval.last.0.checked_add(1).filter(|_| is_freed).map(RecordTime).and_then(region_at);
    Some(successor.unwrap_or(region).mapping)
}

impl PokedSpan {
    /// Where its instructions start.
    pub fn addresses(&self) -> Range<Address> {
        self.start..Address(self.start.0.saturating_add(SPAN_LEN))
    }

    /// Where its instructions lie, which is a little further.
    pub fn reach(&self) -> Range<Address> {
        self.start..Address(self.start.0.saturating_add(self.reach))
    }

    /// Its version at a moment, if that is known, and how long the version lasts.
    pub fn version_at(&self, moment: Option<RecordTime>) -> (SpanVersion, Interval) {
        let Some(moment) = moment else { return (SpanVersion::Undated, Interval::ALWAYS) };
        let (earlier, later) = self.pokes.split_at(self.pokes.partition_point(|poke| poke.moment <= moment));
        let (since, until) = (earlier.last().map(|poke| poke.moment), later.first().map(|poke| poke.moment));
        (SpanVersion::After(earlier.len()), Interval::between(since, until))
    }

    /// The bytes within its reach of which the records say anything.
    pub fn bytes(&self, version: SpanVersion) -> impl Iterator<Item = (Address, PokedByte)> {
        self.by_byte.get_or_init(|| self.index_bytes()).iter().filter_map(move |(&address, places)| {
            let byte = match version {
                SpanVersion::After(count) => self.byte_after(count, address, places),
                SpanVersion::Undated => self.undated_byte(address, places),
            };
            Some((address, byte?))
        })
    }

    fn index_bytes(&self) -> BTreeMap<Address, Vec<u32>> {
        let (mut by_byte, reach) = (BTreeMap::<_, Vec<_>>::new(), self.reach());
        for (place, poke) in (0..).zip(&self.pokes) {
            let patched = poke.addresses();
            for address in patched.start.max(reach.start).0..patched.end.min(reach.end).0 {
                by_byte.entry(Address(address)).or_default().push(place);
            }
        }
        by_byte
    }

    /// `None` once the byte is freed for good.
    fn byte_after(&self, count: usize, address: Address, places: &[u32]) -> Option<PokedByte> {
        let (earlier, later) = places.split_at(places.partition_point(|&place| (place as usize) < count));
        let poke_at = |&place: &u32| &self.pokes[place as usize];
        let (previous, next) = (earlier.last().map(poke_at), later.first().map(poke_at));
        let written = previous.and_then(|poke| poke.new_byte(address));
        let found = next.and_then(|poke| poke.old_byte(address));
        // The trace's time lags a little, so code that is about to be made counts as there.
        agreed(written.into_iter().chain(found)).or_else(|| next?.new_byte(address).map(PokedByte::Known))
    }

    fn undated_byte(&self, address: Address, places: &[u32]) -> Option<PokedByte> {
        let pokes = places.iter().map(|&place| &self.pokes[place as usize]);
        agreed(pokes.flat_map(|poke| [poke.old_byte(address), poke.new_byte(address)]).flatten())
    }
}

/// The value that all the records state, if there are any.
fn agreed(mut values: impl Iterator<Item = u8>) -> Option<PokedByte> {
    let first = values.next()?;
    Some(if values.all(|value| value == first) { PokedByte::Known(first) } else { PokedByte::Unknown })
}
