//! All the code of a recording, opened as it is needed and shared by all threads.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use rustc_hash::{FxHashMap, FxHashSet};

#[cfg(feature = "files")]
use super::archived::with_archive;
#[cfg(feature = "files")]
use super::hints::hints;
use super::memory::SuppliedCode;
use super::poked::PokedCode;
use super::table::{WIDEST_TABLE, X86_OVERHANG};
#[cfg(feature = "files")]
use super::unrecorded::add_unrecorded_code;
use super::{BlockTable, CodeId, CodeView, Memory, TableOptions, ViewId};
use crate::base::{Address, Architecture, RecordTime, Tid};
use crate::image::{Code, Images, LoadedImage, SearchOptions};
#[cfg(not(feature = "files"))]
use crate::image::{add_unrecorded_code, hints, with_archive};
use crate::input::{Recording, SideBand};
use crate::process::{History, MappingId, Region};

/// The traced program: its threads and mappings, its binaries, and their block tables.
pub struct Program {
    pub history: History,
    pub architecture: Architecture,
    images: Images,
    pub(super) poked: PokedCode,
    /// If there is this, it has all the code.
    supplied: Option<Mutex<SuppliedCode>>,
    loaded_images: Vec<OnceLock<Arc<LoadedImage>>>,
    views: boxcar::Vec<CodeView>,
    index: RwLock<ViewIndex>,
}

/// Equal code is the same memory, so its address and length identify it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TableKey {
    /// Where the bytes are in our own memory.
    memory_address: usize,
    len: usize,
    /// How many more bytes its last instruction may take.
    overhang: usize,
    /// The traced address modulo 4.
    misalignment: u64,
    options: TableOptions,
}

#[derive(Default)]
struct ViewIndex {
    views: FxHashMap<(MappingId, Address, TableKey), ViewId>,
    tables: FxHashMap<TableKey, Arc<BlockTable>>,
    code_ids: FxHashMap<(TableKey, String, Option<Address>), CodeId>,
}

impl Program {
    pub fn new(recording: &Recording, search: SearchOptions) -> Self {
        let (mut history, images) =
            (History::new(recording), Images::new(with_archive(search, recording), hints(recording)));
        add_unrecorded_code(&mut history, recording, &images);
        Self { poked: PokedCode::new(recording, &history), ..Self::of(history, recording.architecture(), images) }
    }

    /// Drops the recording's side-band, which a live pipe delivers again among the records that follow.
    pub fn live(recording: &mut Recording, search: SearchOptions) -> Self {
        let images = Images::new(with_archive(search, recording), hints(recording));
        recording.side_band.clear();
        Self::of(History::new(recording), recording.architecture(), images)
    }

    fn of(history: History, architecture: Architecture, images: Images) -> Self {
        let loaded_images = (0..history.mapping_count()).map(|_| OnceLock::new()).collect();
        Self {
            history,
            architecture,
            images,
            poked: PokedCode::default(),
            supplied: None,
            loaded_images,
            views: boxcar::Vec::new(),
            index: RwLock::default(),
        }
    }

    /// A program whose code is given to [`Self::view_of`].
    pub fn without_files(recording: &Recording) -> Self {
        Self::new(recording, SearchOptions::default())
    }

    /// A program whose code comes from `memory`.
    pub fn in_memory(recording: &Recording, memory: impl Memory) -> Self {
        Self { supplied: Some(Mutex::new(SuppliedCode::new(memory))), ..Self::without_files(recording) }
    }

    /// Adds a record of a live pipe.
    pub fn apply(&mut self, record: &SideBand) {
        self.history.apply(record);
        self.loaded_images.resize_with(self.history.mapping_count(), OnceLock::new);
    }

    /// Starts a live pipe's history afresh with these records. All IDs of threads and mappings become void.
    pub fn restart(&mut self, records: &[SideBand]) {
        self.history = self.history.emptied();
        self.loaded_images.clear();
        records.iter().for_each(|record| self.apply(record));
    }

    pub fn loaded_image(&self, mapping: MappingId) -> &Arc<LoadedImage> {
        self.loaded_images[mapping.0 as usize]
            .get_or_init(|| Arc::new(self.images.place(self.history.mapping(mapping))))
    }

    /// The mapping at an address in the kernel. What no record maps is the kernel's own, if its files hold code there.
    pub fn kernel_region(&self, address: Address, moment: RecordTime) -> Option<Region> {
        let has_code = |region: &Region| self.poked_code(&mut region.clone(), address, Some(moment)).is_some();
        let unmapped = self.history.unmapped_kernel_region(address, moment).filter(has_code);
        unmapped.or_else(|| self.history.kernel_region(address, moment))
    }

    #[inline]
    pub fn view(&self, id: ViewId) -> &CodeView {
        &self.views[id.0 as usize]
    }

    /// The view of the code around an address in a region, if it can be read.
    pub fn view_at(&self, tid: Tid, region: &Region, address: Address, options: TableOptions) -> Option<&CodeView> {
        let code = match &self.supplied {
            Some(supplied) => supplied.lock().unwrap_or_else(PoisonError::into_inner).code_at(address, tid),
            None => self.loaded_image(self.history.first_like(region.mapping)).code_at(address),
        };
        self.view_of(&code?, region, address, options)
    }

    /// The view of the part of `code` that lies around an address in a region.
    pub fn view_of(&self, code: &Code, region: &Region, address: Address, options: TableOptions) -> Option<&CodeView> {
        // Processes that share a view share what is cached about its paths.
        let mapping = self.history.first_like(region.mapping);
        let loaded_image = self.loaded_image(mapping);
        let (start, len) = readable_part(code, region, address)?;
        let most_overhang = if options.isa.is_x86() { X86_OVERHANG } else { 0 };
        let code = code.bytes.at_most(start.offset_from(code.start), len as u64 + most_overhang)?;
        let (memory_address, overhang) = (code.as_ptr().addr(), code.len() - len);
        let table_key = TableKey { memory_address, len, overhang, misalignment: start.0 % 4, options };
        let view_key = (mapping, start, table_key);
        if let Some(&id) = self.index.read().unwrap_or_else(PoisonError::into_inner).views.get(&view_key) {
            return Some(self.view(id));
        }

        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        let ViewIndex { views, tables, code_ids } = &mut *index;
        if let Some(&id) = views.get(&view_key) {
            return Some(self.view(id));
        }
        let len = len as u32;
        let table = Arc::clone(match tables.entry(table_key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Arc::new(BlockTable::new(code, len, table_key.misalignment, options)?)),
        });
        // Supplied code has no file, so its address is all that tells two copies of it apart.
        let supplied_at = self.supplied.is_some().then_some(start);
        let next_code_id = CodeId(code_ids.len() as u32);
        let code_id = *code_ids.entry((table_key, loaded_image.name().to_owned(), supplied_at)).or_insert(next_code_id);
        let id = ViewId(self.views.count() as u32);
        self.views.push(CodeView {
            id,
            start,
            len,
            isa: options.isa,
            table,
            code_id,
            mapping,
            loaded_image: Arc::clone(loaded_image),
        });
        views.insert(view_key, id);
        Some(self.view(id))
    }

    /// Drops every table that is not of the `kept` code, and every view, since views are cheap to
    /// make again. All view IDs and code IDs become void, except `in_use`, which is renumbered.
    pub fn keep_only<'c>(&mut self, kept: impl Iterator<Item = &'c Code>, in_use: Option<&mut ViewId>) {
        let table_starts: FxHashSet<_> =
            kept.flat_map(|code| code.bytes.chunks(WIDEST_TABLE as usize)).map(|part| part.as_ptr().addr()).collect();
        let index = self.index.get_mut().unwrap_or_else(PoisonError::into_inner);
        index.tables.retain(|key, _| table_starts.contains(&key.memory_address));
        index.views.clear();
        index.code_ids.clear();
        let old_views = std::mem::take(&mut self.views);
        if let Some(id) = in_use {
            self.views.push(CodeView { id: ViewId::FIRST, ..old_views[id.0 as usize].clone() });
            *id = ViewId::FIRST;
        }
    }
}

/// The start and the length of the code around an address that lies in the region and fits in one table.
fn readable_part(code: &Code, region: &Region, address: Address) -> Option<(Address, usize)> {
    let table_start = address.offset_from(code.start) / WIDEST_TABLE * WIDEST_TABLE;
    let from = table_start.max(region.addresses.start.0.saturating_sub(code.start.0));
    let to =
        (table_start + WIDEST_TABLE).min(code.bytes.len() as u64).min(region.addresses.end.offset_from(code.start));
    Some((code.start.plus(from), to.checked_sub(from)? as usize))
}
