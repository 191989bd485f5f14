//! Code that a user of the library supplies, in the place of files.

use std::collections::BTreeMap;
use std::fmt;

use crate::base::{Address, SharedBytes, Tid};
use crate::image::Code;

/// Gives the decoder the code that was traced.
///
/// Each region is asked for once, so code must not change while it is traced. A closure with the
/// arguments of [`Memory::region_at`] is a `Memory`, and so is a lone [`MemoryRegion`].
pub trait Memory: Send + 'static {
    /// The region that holds `address`, or `None` if that cannot be read, which is reported as a loss.
    /// `context_id` is the last that the trace gave, if the unit traces them.
    ///
    /// A range of instructions ends where its region does, and no instruction may lie across two.
    fn region_at(&mut self, address: Address, context_id: Option<u32>) -> Option<MemoryRegion>;
}

impl<F: FnMut(Address, Option<u32>) -> Option<MemoryRegion> + Send + 'static> Memory for F {
    fn region_at(&mut self, address: Address, context_id: Option<u32>) -> Option<MemoryRegion> {
        self(address, context_id)
    }
}

impl Memory for MemoryRegion {
    fn region_at(&mut self, address: Address, _context_id: Option<u32>) -> Option<MemoryRegion> {
        self.contains(address).then(|| self.clone())
    }
}

/// Bytes at an address, such as a segment of a program. It is cheap to clone.
#[derive(Clone)]
pub struct MemoryRegion(Code);

impl MemoryRegion {
    /// `bytes` lie at `start`.
    pub fn new(start: Address, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Code { start, bytes: SharedBytes::new(bytes) })
    }

    /// Whether `address` is within it.
    pub fn contains(&self, address: Address) -> bool {
        address.offset_from(self.0.start) < self.0.bytes.len() as u64
    }
}

impl fmt::Debug for MemoryRegion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryRegion({} bytes at {:#x})", self.0.bytes.len(), self.0.start)
    }
}

/// Keeps every answer, since a block table belongs to the very bytes that it was made from.
pub(super) struct SuppliedCode {
    memory: Box<dyn Memory>,
    /// By their last address.
    regions: BTreeMap<(Tid, Address), MemoryRegion>,
}

impl SuppliedCode {
    pub fn new(memory: impl Memory) -> Self {
        Self { memory: Box::new(memory), regions: BTreeMap::new() }
    }

    pub fn code_at(&mut self, address: Address, tid: Tid) -> Option<Code> {
        let mut later = self.regions.range((tid, address)..=(tid, Address(u64::MAX))).map(|(_, region)| region);
        if let Some(known) = later.find(|region| region.contains(address)) {
            return Some(known.0.clone());
        }
        let context_id = (tid != Tid::NONE).then_some(tid.0.cast_unsigned());
        let region = self.memory.region_at(address, context_id).filter(|region| region.contains(address))?;
        let last = Address(region.0.start.0.saturating_add(region.0.bytes.len() as u64 - 1));
        self.regions.insert((tid, last), region.clone());
        Some(region.0)
    }
}
