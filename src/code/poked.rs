//! The kernel's code as TEXT_POKE records say that it was at some time.
//!
//! Only the small spans around patches are copied, and only in the versions that the trace reaches. The code between
//! them stays the file's own memory.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::table::X86_OVERHANG;
use super::{CodeView, Program};
use crate::base::{Address, Architecture, RecordTime, SharedBytes};
use crate::image::{Code, LoadedImage};
use crate::input::Recording;
use crate::process::{History, Interval, MappingId, PokeLookup, PokedByte, PokedSpan, Region, SpanVersion, TextPokes};

/// A span's bytes, with `None` where they are not known.
type SpanBytes = Vec<Option<u8>>;

/// The records, and the copies that have been made by them.
#[derive(Default)]
pub(super) struct PokedCode {
    pokes: TextPokes,
    copies: RwLock<SpanCopies>,
}

/// The readable parts of each version. Equal versions are the same memory, and so share their block tables.
#[derive(Default)]
struct SpanCopies {
    by_version: FxHashMap<(MappingId, Address, SpanVersion), Arc<[Code]>>,
    by_content: FxHashMap<(MappingId, Address, SpanBytes), Arc<[Code]>>,
}

impl PokedCode {
    /// Only x86 kernels write such records.
    pub fn new(recording: &Recording, history: &History) -> Self {
        if recording.architecture() == Architecture::Arm {
            return Self::default();
        }
        Self { pokes: TextPokes::new(recording, history, X86_OVERHANG), copies: RwLock::default() }
    }

    fn copy(&self, mapping: MappingId, image: &LoadedImage, span: &PokedSpan, version: SpanVersion) -> Arc<[Code]> {
        let start = span.addresses().start;
        let key = (mapping, start, version);
        if let Some(parts) = self.copies.read().unwrap_or_else(PoisonError::into_inner).by_version.get(&key) {
            return Arc::clone(parts);
        }
        let mut bytes = saved_bytes(image, span.reach());
        for (address, byte) in span.bytes(version) {
            bytes[address.offset_from(start) as usize] = match byte {
                PokedByte::Known(value) => Some(value),
                PokedByte::Unknown => None,
            };
        }
        let mut copies = self.copies.write().unwrap_or_else(PoisonError::into_inner);
        let shared = copies.by_content.entry((mapping, start, bytes));
        let parts = Arc::clone(shared.or_insert_with_key(|(.., bytes)| readable_parts(start, bytes)));
        copies.by_version.insert(key, Arc::clone(&parts));
        parts
    }
}

/// What kcore, or else the file, holds at some addresses.
fn saved_bytes(image: &LoadedImage, addresses: Range<Address>) -> SpanBytes {
    let (mut bytes, len) = (Vec::new(), addresses.end.offset_from(addresses.start));
    while (bytes.len() as u64) < len {
        let (next, left) = (addresses.start.plus(bytes.len() as u64), len - bytes.len() as u64);
        let saved = image.code_at(next).and_then(|code| code.bytes.at_most(next.offset_from(code.start), left));
        match saved.filter(|saved| !saved.is_empty()) {
            Some(saved) => bytes.extend(saved.iter().copied().map(Some)),
            None => bytes.push(None),
        }
    }
    bytes
}

fn readable_parts(mut start: Address, bytes: &[Option<u8>]) -> Arc<[Code]> {
    let mut parts = Vec::new();
    for run in bytes.split(Option::is_none) {
        if !run.is_empty() {
            parts.push(Code { start, bytes: SharedBytes::new(run.iter().flatten().copied().collect::<Vec<_>>()) });
        }
        start = start.plus(run.len() as u64 + 1);
    }
    parts.into()
}

impl Program {
    /// Whether any code changes without an event in the trace, so that only the time tells which ran.
    #[inline]
    pub fn has_pokes(&self) -> bool {
        !self.poked.pokes.is_empty()
    }

    /// Whether TEXT_POKE records change a mapping's code, so that only [`Self::poked_code`] gives it as it ran.
    #[inline]
    pub fn is_poked(&self, mapping: MappingId) -> bool {
        self.poked.pokes.touch(mapping)
    }

    /// The code around an address at a moment, or without one the code that never changed. `region` is narrowed to
    /// where and when that code holds.
    pub fn poked_code(&self, region: &mut Region, address: Address, moment: Option<RecordTime>) -> Option<Code> {
        let image = self.loaded_image(region.mapping);
        match self.poked.pokes.find(region.mapping, address) {
            PokeLookup::Untouched(addresses) => {
                region.narrow(&addresses, Interval::ALWAYS);
                image.code_at(address)
            }
            PokeLookup::Poked(span) => {
                let (version, interval) = span.version_at(moment);
                region.narrow(&span.addresses(), interval);
                let parts = self.poked.copy(region.mapping, image, span, version);
                parts.iter().find_map(|part| part.clone().holding(address))
            }
        }
    }

    /// All the code around a view as its file has it, for listing what never ran. Patches cut that into many views.
    pub fn uncut_view<'p>(&'p self, view: &'p CodeView) -> &'p CodeView {
        let uncut = || {
            let everywhere = Address(0)..Address(u64::MAX);
            let region = Region { mapping: view.mapping, addresses: everywhere, interval: Interval::ALWAYS };
            self.view_of(&view.loaded_image.code_at(view.start)?, &region, view.start, view.table.options())
        };
        self.is_poked(view.mapping).then(uncut).flatten().unwrap_or(view)
    }
}
