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
pub(super) enum SymbolPosition {
    Entry,
    Inside,
    Unnamed,
}

/// What is around the start of a block.
#[derive(Clone, Copy)]
struct FunctionExtent {
    position: SymbolPosition,
    before: u32,
    len: u32,
}

pub(super) struct Functions<'p> {
    program: &'p Program,
    extents: BlockMap<Option<FunctionExtent>>,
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

    fn symbol(&self, target: &BranchTarget<'p>) -> Option<(MappingId, Symbol<'p>)> {
        let mapping = target.mapping()?;
        Some((mapping, self.program.loaded_image(mapping).symbol(target.address())?))
    }

    pub fn around(&self, target: &BranchTarget<'p>) -> Option<Function<'p>> {
        self.symbol(target).map(|(mapping, symbol)| Function { mapping, name: without_cold_suffix(symbol.name) })
    }

    pub fn position(&mut self, target: &BranchTarget<'p>) -> SymbolPosition {
        self.extent(target).position
    }

    #[inline]
    pub fn is_tail_call(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        let FunctionExtent { position, len, .. } = self.extent(to);
        position == SymbolPosition::Entry && from.address().offset_from(to.address()) >= u64::from(len)
    }

    /// Whether a jump goes to the start of a function, or stays within its own.
    #[inline]
    pub fn is_plain_jump(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        let FunctionExtent { position, before, len } = self.extent(to);
        position == SymbolPosition::Entry
            || from.address().plus(before.into()).offset_from(to.address()) < u64::from(len)
            || position == SymbolPosition::Inside && self.around(&BranchTarget::Ran(from)) == self.around(to)
    }

    #[inline]
    fn extent(&mut self, target: &BranchTarget<'p>) -> FunctionExtent {
        let BranchTarget::Ran(site) = target else { return self.measure(target) };
        if let Some(known) = *self.extents.entry(site.view, site.block) {
            return known;
        }
        let extent = self.measure(target);
        *self.extents.entry(site.view, site.block).insert(extent)
    }

    #[cold]
    fn measure(&self, target: &BranchTarget<'p>) -> FunctionExtent {
        let Some((_, Symbol { name, start, end, .. })) = self.symbol(target) else {
            return FunctionExtent { position: SymbolPosition::Unnamed, before: 0, len: 0 };
        };
        let narrow = |bytes| u32::try_from(bytes).unwrap_or(u32::MAX);
        let is_entry = start == target.address() && without_cold_suffix(name) == name;
        FunctionExtent {
            position: if is_entry { SymbolPosition::Entry } else { SymbolPosition::Inside },
            before: narrow(target.address().offset_from(start)),
            len: narrow(end.offset_from(start)),
        }
    }
}
