//! One address space, with everything that was ever mapped into it.
//!
//! The addresses are cut into cells at the edges of mappings. Each cell has a pile of layers, the
//! newest on top. Piles share their lower layers, so cutting a cell in two copies nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use super::inherited::overlap;
use super::{Interval, MappingId};
use crate::base::{Address, RecordTime};

/// A mapping that covers more cells than this forgets what they held, which keeps time linear.
const MOST_COVERED_CELLS: usize = 256;

/// Addresses that one mapping held throughout an interval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub mapping: MappingId,
    pub addresses: Range<Address>,
    pub interval: Interval,
}

impl Region {
    /// Keeps only what lies within these addresses and this interval.
    pub fn narrow(&mut self, addresses: &Range<Address>, interval: Interval) {
        self.addresses = overlap(&self.addresses, addresses);
        self.interval = self.interval.within(interval);
    }
}

/// What was mapped at an address and time, with the addresses and the interval for which the same answer holds.
pub struct AddressLookup {
    pub mapping: MappedAt,
    pub addresses: Range<Address>,
    pub interval: Interval,
}

/// Which mapping an address had at some time.
pub enum MappedAt {
    Mapped(MappingId),
    /// Nothing was there yet. This came first, afterwards.
    Later(MappingId),
    Never,
}

/// The mappings that one process, or the kernel, had at each address and time.
#[derive(Debug, Default)]
pub struct AddressSpace {
    cells: BTreeMap<Address, Cell>,
    layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    end: Address,
    top: usize,
}

/// The bottom layer of a pile lies on itself.
#[derive(Clone, Copy, Debug)]
struct Layer {
    mapping: MappingId,
    since: RecordTime,
    depth: usize,
    below: usize,
    /// A layer further down, spaced so that any layer is reached in logarithmic time.
    far_below: usize,
}

impl AddressSpace {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Adds a mapping no older than any before it, and tells whether it covers one.
    pub fn map(&mut self, addresses: Range<Address>, mapping: MappingId, since: RecordTime) -> bool {
        if addresses.is_empty() {
            return false;
        }
        self.cut_at(addresses.start);
        self.cut_at(addresses.end);
        let mut covered: Vec<_> = self.cells.range(addresses.clone()).map(|(&start, &cell)| (start, cell)).collect();
        let covers = !covered.is_empty();
        if covered.len() > MOST_COVERED_CELLS {
            for (start, _) in covered.drain(..) {
                self.cells.remove(&start);
            }
        }
        let mut next = addresses.start;
        for (start, cell) in covered {
            self.lay(next..start, None, mapping, since);
            self.lay(start..cell.end, Some(cell.top), mapping, since);
            next = cell.end;
        }
        self.lay(next..addresses.end, None, mapping, since);
        covers
    }

    fn cut_at(&mut self, address: Address) {
        if let Some((_, cell)) = self.cells.range_mut(..address).next_back()
            && cell.end > address
        {
            let upper = *cell;
            cell.end = address;
            self.cells.insert(address, upper);
        }
    }

    fn lay(&mut self, addresses: Range<Address>, below: Option<usize>, mapping: MappingId, since: RecordTime) {
        if addresses.is_empty() {
            return;
        }
        let top = self.layers.len();
        let (depth, below, far_below) = below.map_or((0, top, top), |below| {
            let near = self.layers[below];
            let far = self.layers[near.far_below];
            let doubles = near.depth - far.depth == far.depth - self.layers[far.far_below].depth;
            (near.depth + 1, below, if doubles { far.far_below } else { below })
        });
        self.layers.push(Layer { mapping, since, depth, below, far_below });
        self.cells.insert(addresses.start, Cell { end: addresses.end, top });
    }

    /// The mappings that held any address at a time. One may come up several times.
    pub fn mappings_at(&self, time: RecordTime) -> impl Iterator<Item = MappingId> {
        self.cells.keys().filter_map(move |&start| match self.find(start, time).mapping {
            MappedAt::Mapped(mapping) => Some(mapping),
            MappedAt::Later(_) | MappedAt::Never => None,
        })
    }

    pub fn find(&self, address: Address, moment: RecordTime) -> AddressLookup {
        let before = self.cells.range(..=address).next_back();
        let Some((&start, cell)) = before.filter(|(_, cell)| address < cell.end) else {
            let start = before.map_or(Address(0), |(_, cell)| cell.end);
            let end = self.cells.range(address..).next().map_or(Address(u64::MAX), |(&start, _)| start);
            return AddressLookup { mapping: MappedAt::Never, addresses: start..end, interval: Interval::ALWAYS };
        };
        let (mut layer, mut until) = (self.layers[cell.top], None);
        while layer.since > moment && layer.depth > 0 {
            until = Some(layer.since);
            let far = self.layers[layer.far_below];
            layer = if far.since > moment { far } else { self.layers[layer.below] };
        }
        let (mapping, interval) = if layer.since > moment {
            (MappedAt::Later(layer.mapping), Interval::between(None, Some(layer.since)))
        } else {
            (MappedAt::Mapped(layer.mapping), Interval::between(Some(layer.since), until))
        };
        AddressLookup { mapping, addresses: start..cell.end, interval }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_address_holds_the_newest_mapping_that_is_old_enough(
            spans in prop::collection::vec((0..12u64, 1..8u64), 1..60),
            address in 0..20u64,
            moment in 0..62u64,
        ) {
            let mut space = AddressSpace::default();
            for (n, &(start, len)) in (1..).zip(&spans) {
                space.map(Address(start)..Address(start + len), MappingId(n), RecordTime(n.into()));
            }
            let holder = |address: u64, moment: u64| {
                let old_enough = (1..).zip(&spans).take(usize::try_from(moment).unwrap_or(usize::MAX));
                old_enough.filter(|(_, (start, len))| (*start..start + len).contains(&address)).last().map(|(n, _)| n)
            };
            let lookup = space.find(Address(address), RecordTime(moment));
            let found = if let MappedAt::Mapped(id) = lookup.mapping { Some(id.0) } else { None };
            prop_assert!(lookup.addresses.contains(&Address(address)) && lookup.interval.contains(RecordTime(moment)));
            for address in [lookup.addresses.start.0, address, lookup.addresses.end.0 - 1] {
                for moment in [lookup.interval.first.0, moment, lookup.interval.last.0] {
                    prop_assert_eq!(found, holder(address, moment));
                }
            }
        }
    }
}
