//! All the code of a recording, opened as it is needed and shared by all threads.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::hints::hints;
use super::memory::SuppliedCode;
use super::table::WIDEST_TABLE;
use super::{BlockTable, CodeView, Memory, TableOptions, ViewId};
use crate::base::{Address, SharedBytes, Tid};
use crate::image::{Code, Images, LoadedImage, SearchOptions};
use crate::input::{Recording, SideBand};
use crate::process::{History, MappingId, Region};

pub struct Program {
    pub history: History,
    images: Images,
    /// If there is this, it has all the code.
    supplied: Option<Mutex<SuppliedCode>>,
    placements: Vec<OnceLock<Arc<LoadedImage>>>,
    views: boxcar::Vec<CodeView>,
    index: RwLock<Index>,
}

/// Equal code is the same memory, so its address and length identify it.
type TableKey = (usize, usize, u64, TableOptions);

#[derive(Default)]
struct Index {
    views: FxHashMap<(MappingId, Address, TableKey), ViewId>,
    tables: FxHashMap<TableKey, Arc<BlockTable>>,
    families: FxHashMap<(TableKey, String), usize>,
}

impl Program {
    pub fn new(recording: &Recording, search: SearchOptions) -> Self {
        Self::of(History::new(recording), Images::new(search, hints(recording)))
    }

    /// Drops the recording's side-band, which a live pipe delivers again among the records that follow.
    pub fn live(recording: &mut Recording, search: SearchOptions) -> Self {
        let images = Images::new(search, hints(recording));
        recording.side_band.clear();
        Self::of(History::new(recording), images)
    }

    fn of(history: History, images: Images) -> Self {
        let placements = (0..history.mapping_count()).map(|_| OnceLock::new()).collect();
        Self { history, images, supplied: None, placements, views: boxcar::Vec::new(), index: RwLock::default() }
    }

    pub fn in_memory(recording: &Recording, memory: impl Memory) -> Self {
        Self { supplied: Some(Mutex::new(SuppliedCode::new(memory))), ..Self::new(recording, SearchOptions::default()) }
    }

    /// Adds a record of a live pipe.
    pub fn apply(&mut self, record: &SideBand) {
        self.history.apply(record);
        self.placements.resize_with(self.history.mapping_count(), OnceLock::new);
    }

    pub fn loaded_image(&self, mapping: MappingId) -> &Arc<LoadedImage> {
        self.placements[mapping.0 as usize].get_or_init(|| Arc::new(self.images.place(self.history.mapping(mapping))))
    }

    #[inline]
    pub fn view(&self, id: ViewId) -> &CodeView {
        &self.views[id.0 as usize]
    }

    /// The view of the code around an address in a region, if it can be read.
    pub fn view_at(&self, tid: Tid, region: &Region, address: Address, options: TableOptions) -> Option<&CodeView> {
        // Processes that share a view share what is cached about its paths.
        let mapping = self.history.first_like(region.mapping);
        let loaded_image = self.loaded_image(mapping);
        let code = match &self.supplied {
            Some(supplied) => supplied.lock().unwrap_or_else(PoisonError::into_inner).code_at(address, tid),
            None => loaded_image.code_at(address),
        };
        let (start, code) = readable_part(&code?, region, address)?;
        let table_key = (code.as_ptr().addr(), code.len(), start.0 % 4, options);
        let view_key = (mapping, start, table_key);
        if let Some(&id) = self.index.read().unwrap_or_else(PoisonError::into_inner).views.get(&view_key) {
            return Some(self.view(id));
        }

        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        let Index { views, tables, families } = &mut *index;
        if let Some(&id) = views.get(&view_key) {
            return Some(self.view(id));
        }
        let len = code.len() as u32;
        let table = Arc::clone(match tables.entry(table_key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Arc::new(BlockTable::new(code, start.0 % 4, options)?)),
        });
        let next_family = families.len();
        let family = *families.entry((table_key, loaded_image.name().to_owned())).or_insert(next_family);
        let id = ViewId(views.len() as u32);
        self.views.push(CodeView {
            id,
            start,
            len,
            isa: options.isa,
            table,
            family,
            mapping,
            loaded_image: Arc::clone(loaded_image),
        });
        views.insert(view_key, id);
        Some(self.view(id))
    }
}

/// The code around an address that lies in the region and fits in one table.
fn readable_part(code: &Code, region: &Region, address: Address) -> Option<(Address, SharedBytes)> {
    let table_start = address.offset_from(code.start) / WIDEST_TABLE * WIDEST_TABLE;
    let from = table_start.max(region.addresses.start.0.saturating_sub(code.start.0));
    let to =
        (table_start + WIDEST_TABLE).min(code.bytes.len() as u64).min(region.addresses.end.offset_from(code.start));
    Some((code.start.plus(from), code.bytes.part(usize::try_from(from).ok()?..usize::try_from(to).ok()?)?))
}
