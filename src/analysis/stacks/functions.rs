//! What the stack rules know of the function that an address lies in.

use super::BranchTarget;
use crate::base::{Address, RecordTime};
use crate::code::{BlockMap, CodeView, InstructionRef, Program};
use crate::isa::Kind;
use crate::process::{MappingId, ProcessId};
use crate::queue::Range;

/// A function, together with the cold parts that a compiler split from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum FunctionKey<'p> {
    Named(MappingId, &'p str),
    StartingAt(Address),
}

/// How an address lies in its function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FunctionPosition {
    Entry,
    Inside,
    /// Neither a symbol nor an unwind table says where the function ends.
    Unknown,
}

/// What a function does to stacks that its branches do not show. Only its name tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FunctionRole {
    Plain,
    /// Like `setjmp`, it may return a second time.
    SavesContext,
    /// It returns in a new process too.
    Forks,
    /// A probe makes functions return to it, and it then returns to their callers.
    HooksReturns,
    /// The kernel's `__switch_to`, in which the trace starts to name the next thread.
    SwitchesThreads,
    /// The kernel's `cpu_switch_to`, which returns on the next thread's stack.
    SwitchesStacks,
}

impl FunctionRole {
    fn of(name: &str) -> Self {
        match name.trim_start_matches('_').trim_end_matches("@plt") {
            "fork" | "vfork" | "Fork" | "libc_fork" | "libc_vfork" => Self::Forks,
            "return_to_handler" | "kretprobe_trampoline" | "arch_rethook_trampoline" => Self::HooksReturns,
            "switch_to" => Self::SwitchesThreads,
            "cpu_switch_to" => Self::SwitchesStacks,
            "setjmp" | "sigsetjmp" | "getcontext" => Self::SavesContext,
            _ => Self::Plain,
        }
    }
}

/// The function around a branch's target.
#[derive(Clone, Copy)]
pub struct FunctionExtent {
    pub position: FunctionPosition,
    pub role: FunctionRole,
    pub has_name: bool,
    /// The bytes from its start to the target.
    pub before: u32,
    pub len: u32,
}

/// Finds the function around each branch target, once for each block.
pub struct Functions<'p> {
    program: &'p Program,
    extents: BlockMap<Option<FunctionExtent>>,
}

fn without_cold_suffix(name: &str) -> &str {
    if !name.contains('.') {
        return name;
    }
    name.split_once(".cold").map_or(name, |(whole, _)| whole.trim_end_matches(" [clone ").trim_end_matches(" ("))
}

/// The call instruction that returns to an address, if there is one before it.
pub(super) fn call_before(view: &CodeView, address: Address) -> Option<Range<'_>> {
    /// The sizes that a call can have in any instruction set, the likeliest first.
    const SIZES: [u32; 6] = [4, 5, 2, 3, 6, 7];
    let end = view.offset_of(address)?;
    SIZES.into_iter().find_map(|size| {
        let id = view.table.block_at(end.checked_sub(size)?)?;
        let block = view.table.block(id);
        let is_call = matches!(block.ending().kind, Kind::Call | Kind::IndirectCall);
        let fits = is_call && block.instructions() == 1 && block.end_offset() == end;
        fits.then_some(Range { view, id, block, instructions: 1, executed: true })
    })
}

impl<'p> Functions<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { program, extents: BlockMap::default() }
    }

    /// The landing at an exception's return address, which was reached from `last`.
    pub(super) fn interrupted_at(
        &self,
        address: Address,
        last: InstructionRef<'p>,
        process: ProcessId,
    ) -> BranchTarget<'p> {
        let (history, latest) = (&self.program.history, RecordTime::LAST);
        let mapping = last.view.offset_of(address).map(|_| last.view.mapping).or_else(|| {
            let region =
                history.user_region(process, address, latest).or_else(|| history.kernel_region(address, latest));
            region.map(|region| region.mapping)
        });
        BranchTarget::Interrupted { address, mapping }
    }

    pub(super) fn around(&self, target: &BranchTarget<'p>) -> Option<FunctionKey<'p>> {
        let mapping = target.mapping()?;
        let loaded_image = self.program.loaded_image(mapping);
        if let Some(symbol) = loaded_image.symbol(target.address()) {
            return Some(FunctionKey::Named(mapping, without_cold_suffix(symbol.name)));
        }
        loaded_image.nameless_function(target.address()).map(|function| FunctionKey::StartingAt(function.start))
    }

    pub(super) fn position(&mut self, target: &BranchTarget<'p>) -> FunctionPosition {
        self.extent(target).position
    }

    /// The role of the function in which an instruction's block starts.
    pub(super) fn role(&mut self, site: InstructionRef<'p>) -> FunctionRole {
        self.extent(&BranchTarget::Ran(InstructionRef::first_of(site.view, site.block))).role
    }

    #[inline]
    pub fn is_tail_call(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        let FunctionExtent { position, len, .. } = self.extent(to);
        position == FunctionPosition::Entry && from.address().offset_from(to.address()) >= u64::from(len)
    }

    /// Whether a jump goes to the start of a function, or stays within its own.
    #[inline]
    pub fn is_plain_jump(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        self.position(to) == FunctionPosition::Entry || self.is_within_function(from, to)
    }

    #[inline]
    pub(super) fn is_within_function(&mut self, from: InstructionRef<'p>, to: &BranchTarget<'p>) -> bool {
        let FunctionExtent { position, before, len, .. } = self.extent(to);
        from.address().plus(before.into()).offset_from(to.address()) < u64::from(len)
            || position == FunctionPosition::Inside && self.around(&BranchTarget::Ran(from)) == self.around(to)
    }

    #[inline]
    pub fn extent(&mut self, target: &BranchTarget<'p>) -> FunctionExtent {
        let BranchTarget::Ran(site) = target else { return self.measure(target) };
        self.extents.entry(site.view, site.block).unwrap_or_else(|| self.learn_extent(site))
    }

    #[cold]
    fn learn_extent(&mut self, site: &InstructionRef<'p>) -> FunctionExtent {
        let extent = self.measure(&BranchTarget::Ran(*site));
        *self.extents.entry(site.view, site.block).insert(extent)
    }

    #[cold]
    fn measure(&self, target: &BranchTarget<'p>) -> FunctionExtent {
        let address = target.address();
        let narrow = |bytes| u32::try_from(bytes).unwrap_or(u32::MAX);
        let between = |start, end: Address| FunctionExtent {
            position: if start == address { FunctionPosition::Entry } else { FunctionPosition::Inside },
            role: FunctionRole::Plain,
            has_name: false,
            before: narrow(address.offset_from(start)),
            len: narrow(end.offset_from(start)),
        };
        let unknown = FunctionExtent { position: FunctionPosition::Unknown, ..between(address, address) };
        let Some(loaded_image) = target.mapping().map(|mapping| self.program.loaded_image(mapping)) else {
            return unknown;
        };
        if let Some(symbol) = loaded_image.symbol(address) {
            let mut extent = between(symbol.start, symbol.end);
            if extent.position == FunctionPosition::Entry && symbol.name.contains(".cold") {
                extent.position = FunctionPosition::Inside;
            }
            return FunctionExtent { role: FunctionRole::of(symbol.name), has_name: true, ..extent };
        }
        let bounds = loaded_image.nameless_function(address).and_then(|function| Some((function.start, function.end?)));
        bounds.map_or(unknown, |(start, end)| between(start, end))
    }
}
