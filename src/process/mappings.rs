//! Every mapping and memory dump of a recording, by number.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Interval, Region};
use crate::base::{Address, BuildId, Cpu, Mapping, MappingKind};
use crate::input::{Dump, MemorySpace};

/// A place in the list of all mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MappingId(pub u32);

/// What mappings of different processes can have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Likeness {
    path: Arc<[u8]>,
    build_id: Option<BuildId>,
    start: Address,
    len: u64,
    file_offset: u64,
}

/// Every mapping and memory dump of a recording, by its [`MappingId`].
#[derive(Debug, Default)]
pub(super) struct Mappings {
    /// Each with the first that is like it.
    all: Vec<(Arc<Mapping>, MappingId)>,
    firsts: FxHashMap<Likeness, MappingId>,
    dumps: FxHashMap<Cpu, Vec<(MemorySpace, MappingId)>>,
}

impl Mappings {
    pub fn add(&mut self, mapping: &Arc<Mapping>) -> MappingId {
        let id = MappingId(self.all.len() as u32);
        let Mapping { start, len, file_offset, ref path, build_id, ref kind, .. } = **mapping;
        let first = if matches!(kind, MappingKind::User) {
            *self.firsts.entry(Likeness { path: Arc::clone(path), build_id, start, len, file_offset }).or_insert(id)
        } else {
            id
        };
        self.all.push((Arc::clone(mapping), first));
        id
    }

    pub fn add_dump(&mut self, dump: &Dump) {
        let id = self.add(&dump.mapping);
        self.dumps.entry(dump.cpu).or_default().push((dump.space, id));
    }

    pub fn get(&self, id: MappingId) -> &Arc<Mapping> {
        &self.all[id.0 as usize].0
    }

    pub fn first_like(&self, id: MappingId) -> MappingId {
        self.all[id.0 as usize].1
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn dump_region(&self, cpu: Cpu, address: Address, sees: impl Fn(MemorySpace) -> bool) -> Option<Region> {
        let mut uncovered = Address(0)..Address(u64::MAX);
        for &(_, id) in self.dumps.get(&cpu)?.iter().rev().filter(|&&(space, _)| sees(space)) {
            let held = self.get(id).addresses();
            if address < held.start {
                uncovered.end = uncovered.end.min(held.start);
            } else if address >= held.end {
                uncovered.start = uncovered.start.max(held.end);
            } else {
                let addresses = uncovered.start.max(held.start)..uncovered.end.min(held.end);
                return Some(Region { mapping: id, addresses, interval: Interval::ALWAYS });
            }
        }
        None
    }
}
