//! Code that a user of the library supplies, in the place of files.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, RangeBounds};

use crate::base::{Address, SharedBytes, Tid};
use crate::image::Code;

/// Gives a `Recording` of bare trace the code that was traced.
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
pub struct MemoryRegion {
    code: Code,
    is_global: bool,
}

impl MemoryRegion {
    /// `bytes` lie at `start`.
    pub fn new(start: Address, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { code: Code { start, bytes: SharedBytes::new(bytes) }, is_global: false }
    }

    /// Says that every context sees these bytes at this address, so that they are asked for only
    /// once. A fuzzer whose target has a new context ID in each run needs this.
    #[must_use]
    pub fn global(self) -> Self {
        Self { is_global: true, ..self }
    }

    /// Whether `address` is within it.
    pub fn contains(&self, address: Address) -> bool {
        address.offset_from(self.code.start) < self.code.bytes.len() as u64
    }
}

impl fmt::Debug for MemoryRegion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryRegion({} bytes at {:#x})", self.code.bytes.len(), self.code.start)
    }
}

/// The regions that a user has supplied, for each address space `S`. Every answer is kept, since a
/// block table belongs to the very bytes that it was made from.
pub struct RegionCache<S> {
    /// By their space, which is `None` for global regions, and by their last address.
    regions: BTreeMap<(Option<S>, Address), Code>,
}

impl<S> Default for RegionCache<S> {
    fn default() -> Self {
        Self { regions: BTreeMap::new() }
    }
}

impl<S: Copy + Ord> RegionCache<S> {
    /// The code around an address. It calls `read` only if no known region holds it.
    pub fn code_at(&mut self, address: Address, space: S, read: impl FnOnce() -> Option<MemoryRegion>) -> Option<Code> {
        if let Some(known) = self.find(Some(space), address).or_else(|| self.find(None, address)) {
            return Some(known.clone());
        }
        let MemoryRegion { code, is_global } = read().filter(|region| region.contains(address))?;
        let last = Address(code.start.0.saturating_add(code.bytes.len() as u64 - 1));
        self.regions.insert(((!is_global).then_some(space), last), code.clone());
        Some(code)
    }

    fn find(&self, space: Option<S>, address: Address) -> Option<&Code> {
        let later = self.regions.range((space, address)..=(space, Address(u64::MAX)));
        later.map(|(_, code)| code).find(|code| code.start <= address)
    }

    /// Drops the regions that overlap `addresses`, and tells whether there were any.
    pub fn forget(&mut self, addresses: &impl RangeBounds<Address>) -> bool {
        let lowest = match addresses.start_bound() {
            Bound::Included(start) => Some(start.0),
            Bound::Excluded(start) => start.0.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let Some(lowest) = lowest.map(Address) else { return false };
        let count = self.regions.len();
        self.regions.retain(|&(_, last), code| last < lowest || !addresses.contains(&code.start.max(lowest)));
        self.regions.len() < count
    }

    /// The code of every region.
    pub fn code(&self) -> impl Iterator<Item = &Code> {
        self.regions.values()
    }
}

/// A [`Memory`], and the answers that it has given for each context ID.
pub(super) struct SuppliedCode {
    memory: Box<dyn Memory>,
    regions: RegionCache<Tid>,
}

impl SuppliedCode {
    pub fn new(memory: impl Memory) -> Self {
        Self { memory: Box::new(memory), regions: RegionCache::default() }
    }

    pub fn code_at(&mut self, address: Address, tid: Tid) -> Option<Code> {
        let context_id = (tid != Tid::NONE).then_some(tid.0.cast_unsigned());
        self.regions.code_at(address, tid, || self.memory.region_at(address, context_id))
    }
}
