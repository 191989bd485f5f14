//! Where a branch lands, and in which function.

use crate::base::{Address, RecordTime};
use crate::code::{BlockMap, InstructionRef, Program};
use crate::image::Symbol;
use crate::process::{MappingId, ProcessId};

/// The target of a branch.
#[derive(Clone, Copy)]
pub enum BranchTarget<'p> {
    /// The first instruction of a range.
    Ran(InstructionRef<'p>),
    /// An exception came before the instruction there could run.
    Interrupted { address: Address, mapping: Option<MappingId> },
}

impl BranchTarget<'_> {
    #[inline]
    pub fn address(&self) -> Address {
        match *self {
            Self::Ran(site) => site.address(),
            Self::Interrupted { address, .. } => address,
        }
    }

    pub fn mapping(&self) -> Option<MappingId> {
        match *self {
            Self::Ran(site) => Some(site.view.mapping),
            Self::Interrupted { mapping, .. } => mapping,
        }
    }
}

/// A function, together with the cold parts that a compiler split from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Function<'p> {
    mapping: MappingId,
    name: &'p str,
}

/// How an address lies among the symbols.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spot {
    Entry,
    Inside,
    Unnamed,
}

/// What is around the start of a block.
#[derive(Clone, Copy)]
struct Extent {
    spot: Spot,
    before: u32,
    len: u32,
}

pub(super) struct Functions<'p> {
    program: &'p Program,
    extents: BlockMap<Option<Extent>>,
}

fn without_cold_suffix(name: &str) -> &str {
    name.split_once(".cold").map_or(name, |(whole, _)| whole.trim_end_matches(" [clone ").trim_end_matches(" ("))
}

impl<'p> Functions<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, extents: BlockMap::default() }
    }

    /// The landing at an exception's return address, which was reached from `last`.
    pub fn interrupted_at(&self, address: Address, last: InstructionRef<'p>, process: ProcessId) -> BranchTarget<'p> {
        let (history, latest) = (&self.program.history, RecordTime::LAST);
        let mapping = last.view.offset_of(address).map(|_| last.view.mapping).or_else(|| {
            let region =
                history.user_region(process, address, latest).or_else(|| history.kernel_region(address, latest));
            region.map(|region| region.mapping)
        });
        BranchTarget::Interrupted { address, mapping }
    }

    fn symbol(&self, landing: &BranchTarget<'p>) -> Option<(MappingId, Symbol<'p>)> {
        let mapping = landing.mapping()?;
        Some((mapping, self.program.loaded_image(mapping).symbol(landing.address())?))
    }

    pub fn around(&self, landing: &BranchTarget<'p>) -> Option<Function<'p>> {
        self.symbol(landing).map(|(mapping, symbol)| Function { mapping, name: without_cold_suffix(symbol.name) })
    }

    pub fn spot(&mut self, landing: &BranchTarget<'p>) -> Spot {
        self.extent(landing).spot
    }

    #[inline]
    pub fn is_tail_call(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        let Extent { spot, len, .. } = self.extent(to);
        spot == Spot::Entry && from.address().offset_from(to.address()) >= u64::from(len)
    }

    /// Whether a jump goes to the start of a function, or stays within its own.
    #[inline]
    pub fn is_plain_jump(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        let Extent { spot, before, len } = self.extent(to);
        spot == Spot::Entry
            || from.address().plus(before.into()).offset_from(to.address()) < u64::from(len)
            || spot == Spot::Inside && self.around(&BranchTarget::Ran(from)) == self.around(to)
    }

    #[inline]
    fn extent(&mut self, landing: &BranchTarget<'p>) -> Extent {
        let BranchTarget::Ran(site) = landing else { return self.measure(landing) };
        if let Some(known) = *self.extents.entry(site.view, site.block) {
            return known;
        }
        let extent = self.measure(landing);
        *self.extents.entry(site.view, site.block).insert(extent)
    }

    #[cold]
    fn measure(&self, landing: &BranchTarget<'p>) -> Extent {
        let Some((_, Symbol { name, start, end })) = self.symbol(landing) else {
            return Extent { spot: Spot::Unnamed, before: 0, len: 0 };
        };
        let narrow = |bytes| u32::try_from(bytes).unwrap_or(u32::MAX);
        let is_entry = start == landing.address() && without_cold_suffix(name) == name;
        Extent {
            spot: if is_entry { Spot::Entry } else { Spot::Inside },
            before: narrow(landing.address().offset_from(start)),
            len: narrow(end.offset_from(start)),
        }
    }
}
