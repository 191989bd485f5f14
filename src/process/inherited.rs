//! Finds the mappings that a process has from its ancestors.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::space::{AddressSpace, MappedAt};
use super::{MappingId, ProcessId};
use crate::base::{Address, RecordTime};

/// A search through ancestors leaves its answer with one in this many, so that a long chain of forks is walked once.
const REMEMBERED_EVERY: usize = 32;

/// The mappings of one process, its own and those that it inherited.
#[derive(Debug, Default)]
pub(super) struct ProcessMemory {
    pub space: AddressSpace,
    /// The process that it was forked from, and when.
    pub inherits: Option<(ProcessId, RecordTime)>,
    /// Answers of [`inherited`], by their first address.
    remembered: Mutex<BTreeMap<Address, Inherited>>,
}

/// What a process got at its fork, throughout some addresses.
#[derive(Clone, Debug)]
pub(super) struct Inherited {
    pub mapping: Option<MappingId>,
    pub addresses: Range<Address>,
}

impl ProcessMemory {
    pub fn forked_from(inherits: Option<(ProcessId, RecordTime)>) -> Self {
        Self { inherits, ..Self::default() }
    }

    fn recall(&self, address: Address) -> Option<Inherited> {
        let remembered = self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        remembered.range(..=address).next_back().map(|(_, it)| it.clone()).filter(|it| it.addresses.contains(&address))
    }
}

pub(super) fn overlap(one: &Range<Address>, other: &Range<Address>) -> Range<Address> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// What `process` inherited at an address.
pub(super) fn inherited(processes: &[ProcessMemory], process: &ProcessMemory, address: Address) -> Inherited {
    let mut answer = Inherited { mapping: None, addresses: Address(0)..Address(u64::MAX) };
    // Each descendant on the way, with the addresses for which its parent's own space gives one answer.
    let mut descendants = Vec::new();
    let mut child = process;
    while let Some((parent, forked)) = child.inherits {
        if let Some(known) = child.recall(address) {
            answer = known;
            break;
        }
        let parent = &processes[parent.0 as usize];
        let lookup = parent.space.find(address, forked);
        descendants.push((child, lookup.addresses));
        if let MappedAt::Mapped(mapping) = lookup.mapping {
            answer.mapping = Some(mapping);
            break;
        }
        child = parent;
    }
    for (generation, (child, addresses)) in (1..).zip(descendants.into_iter().rev()) {
        answer.addresses = overlap(&answer.addresses, &addresses);
        if generation % REMEMBERED_EVERY == 0 {
            let mut remembered = child.remembered.lock().unwrap_or_else(PoisonError::into_inner);
            remembered.insert(answer.addresses.start, answer.clone());
        }
    }
    answer
}
