//! Finds the mapping that an address had at some moment.

use super::History;
use crate::base::{Address, Cpu, Mapping, MappingKind, RecordTime};
use crate::input::MemorySpace;
use crate::process::inherited::{inherited, overlap};
use crate::process::space::{AddressLookup, MappedAt};
use crate::process::{Interval, MappingId, ProcessId, Region};

/// How many forks back a process is searched for the JIT code that it inherited.
const MOST_JIT_ANCESTORS: usize = 16;

impl History {
    /// The mapping at an address of a process. Where there was none yet, the first to come is
    /// taken, since a record can be a little later than the trace that needs it.
    pub fn user_region(&self, process: ProcessId, address: Address, moment: RecordTime) -> Option<Region> {
        let mapped = self.mapped_region(process, address, moment);
        if self.compiled.is_empty() || mapped.as_ref().is_some_and(|it| !self.mapping(it.mapping).is_anonymous()) {
            return mapped;
        }
        self.compiled_region(process, address, moment).or(mapped)
    }

    /// The function that a JIT compiler logged at an address, in a process or before it was forked.
    fn compiled_region(&self, process: ProcessId, address: Address, moment: RecordTime) -> Option<Region> {
        let parent = |&(process, _): &(ProcessId, RecordTime)| self.processes[process.0 as usize].inherits;
        let ancestry = std::iter::successors(Some((process, moment)), parent).take(MOST_JIT_ANCESTORS);
        let mut interval = None;
        for (process, moment) in ancestry {
            let Some(lookup) = self.compiled.get(&process).map(|space| space.find(address, moment)) else {
                interval.get_or_insert(Interval::ALWAYS);
                continue;
            };
            let interval = *interval.get_or_insert(lookup.interval);
            if let MappedAt::Mapped(mapping) | MappedAt::Later(mapping) = lookup.mapping {
                return Some(Region { mapping, addresses: lookup.addresses, interval });
            }
        }
        None
    }

    fn mapped_region(&self, process: ProcessId, address: Address, moment: RecordTime) -> Option<Region> {
        let process = &self.processes[process.0 as usize];
        let AddressLookup { mapping, addresses, interval } = process.space.find(address, moment);
        let later = match mapping {
            MappedAt::Mapped(mapping) => return Some(Region { mapping, addresses, interval }),
            MappedAt::Later(mapping) => Some(mapping),
            MappedAt::Never => None,
        };
        let inherited = inherited(&self.processes, process, address);
        let addresses = overlap(&addresses, &inherited.addresses);
        inherited.mapping.or(later).map(|mapping| Region { mapping, addresses, interval })
    }

    /// The last of a core's dumps that holds the address, among those in a space that it `sees`.
    pub fn dump_region(&self, cpu: Cpu, address: Address, sees: impl Fn(MemorySpace) -> bool) -> Option<Region> {
        self.mappings.dump_region(cpu, address, sees)
    }

    pub fn kernel_mapping(&self) -> Option<MappingId> {
        self.kernel_mapping
    }

    /// The kernel's own mapping, stretched over an address that no record gives to anything in particular.
    pub fn unmapped_kernel_region(&self, address: Address, moment: RecordTime) -> Option<Region> {
        let lookup = self.kernel.find(address, moment);
        if let MappedAt::Mapped(id) | MappedAt::Later(id) = lookup.mapping
            // simpleperf's mapping for BPF programs starts at 0, and lies under all others.
            && !matches!(**self.mapping(id), Mapping { kind: MappingKind::Generated, start: Address(0), .. })
        {
            return None;
        }
        Some(Region { mapping: self.kernel_mapping?, addresses: lookup.addresses, interval: lookup.interval })
    }

    pub fn kernel_region(&self, address: Address, moment: RecordTime) -> Option<Region> {
        let lookup = self.kernel.find(address, moment);
        let (MappedAt::Mapped(mapping) | MappedAt::Later(mapping)) = lookup.mapping else { return None };
        Some(Region { mapping, addresses: lookup.addresses, interval: lookup.interval })
    }
}
