//! Cuts paths into steps, from one call or change of place to the next, and remembers the recent ones.

use super::packed::PackedCounts;
use crate::analysis::call_tree::{PlaceId, RangeSymbols, RunCounts, Symbolizer};
use crate::analysis::stacks::{BranchTarget, FunctionPosition, FunctionRole, Functions, Transfer};
use crate::code::{BlockId, Program, ViewId};
use crate::platform::prefetch;
use crate::queue::{AtomString, BlockPath, Packet, Range, fetch_ahead};

/// The binary logarithm of the number of steps that are remembered. They fit in a core's own cache, so only those
/// that recur within some thousands of branches are found again.
const INDEX_BITS: u32 = 13;

/// The rest of a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StepKey {
    pub view: ViewId,
    pub first: BlockId,
    pub atoms: AtomString,
}

impl StepKey {
    #[inline(always)]
    pub fn of(path: &BlockPath) -> Self {
        Self { view: path.view, first: path.first, atoms: path.atoms }
    }

    /// What is left after its first step, if anything.
    #[inline(always)]
    pub fn after(self, step: &Step) -> Option<Self> {
        let atoms = AtomString(self.atoms.0 >> step.blocks);
        (atoms != AtomString::EMPTY).then_some(Self { first: step.next, atoms, ..self })
    }
}

/// The first blocks of a path, as far as they lie in one place and leave the stack alone.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Step {
    pub key: StepKey,
    pub start: StepStart,
    pub end: StepEnd,
    /// The block after it, if the path goes on.
    pub next: BlockId,
    pub counts: PackedCounts,
    /// How many atoms it takes.
    pub blocks: u8,
    /// Whether it is one block that lies in several places, and so has no counts here.
    pub is_divided: bool,
}

const _: () = assert!(size_of::<Step>() == 64, "a step is one line of the cache");

/// What a branch needs to know of the step that it lands at. Offsets are in the step's view.
#[derive(Clone, Copy)]
pub(super) struct StepStart {
    pub offset: u32,
    function_offset: u32,
    function_len: u32,
    pub is_entry: bool,
    /// Whether a call that leads here concerns the thread's own stack.
    pub is_special: bool,
}

/// The last block of a step.
#[derive(Clone, Copy)]
pub(super) struct StepEnd {
    pub view: ViewId,
    pub block: BlockId,
    /// Just after its waypoint.
    pub offset: u32,
    pub place: PlaceId,
    pub transfer: Transfer,
}

impl Step {
    /// Whether the function that it starts in holds the waypoint of an earlier step.
    #[inline(always)]
    pub fn shares_function_with(&self, earlier: &StepEnd) -> bool {
        let into_function = (earlier.offset - 1).wrapping_sub(self.start.function_offset);
        (earlier.view == self.key.view) & (into_function < self.start.function_len)
    }
}

impl StepEnd {
    /// Stands before the first step of a stretch. Nothing goes on from it.
    pub const NONE: Self = Self {
        view: ViewId::FIRST,
        block: BlockId::FIRST,
        offset: 1,
        place: PlaceId(0),
        transfer: Transfer::ExceptionReturn,
    };

    pub fn range<'p>(&self, program: &'p Program) -> Range<'p> {
        Range::whole(program.view(self.view), self.block, self.transfer != Transfer::None)
    }
}

/// Works out the step that a path starts with.
pub(super) struct StepFinder<'p> {
    pub program: &'p Program,
    pub symbolizer: Symbolizer<'p>,
    pub functions: Functions<'p>,
}

impl<'p> StepFinder<'p> {
    pub fn new(program: &'p Program, symbolizer: Symbolizer<'p>) -> Self {
        Self { program, symbolizer, functions: Functions::new(program) }
    }

    #[inline(never)]
    pub fn find(&mut self, key: StepKey) -> Step {
        let count = key.atoms.0.ilog2() as u8;
        let path = BlockPath { atoms: key.atoms, count, ..BlockPath::of_block(key.view, key.first, 0, false) };
        let mut ranges = path.ranges(self.program);
        let mut last = ranges.next().expect("a path has a block");
        let extent = self.functions.extent(&BranchTarget::Ran(last.first()));
        let start = StepStart {
            offset: last.block.offset(),
            function_offset: last.block.offset().wrapping_sub(extent.before),
            function_len: extent.len,
            is_entry: extent.position == FunctionPosition::Entry,
            is_special: matches!(extent.role, FunctionRole::SavesContext | FunctionRole::SwitchesStacks),
        };
        let (place, is_divided) = match self.symbolizer.of_range(&last) {
            RangeSymbols::Within(place) => (place, false),
            RangeSymbols::Across(span) => {
                (self.symbolizer.stretches(span).last().map(|(place, _)| place).unwrap_or_default(), true)
            }
        };

        let (mut counts, mut blocks, mut next) = (RunCounts::of(&last).only_if(!is_divided), 1, key.first);
        for range in ranges {
            let leaves_stack_alone = match Transfer::of(&last) {
                Transfer::None => true,
                Transfer::Jump => !self.functions.is_tail_call(last.last(), &BranchTarget::Ran(range.first())),
                _ => false,
            };
            let goes_on = leaves_stack_alone
                && !is_divided
                && matches!(self.symbolizer.of_range(&range), RangeSymbols::Within(other) if other == place);
            if !goes_on {
                next = range.id;
                break;
            }
            counts += RunCounts::of(&range);
            blocks += 1;
            last = range;
        }
        let end = StepEnd {
            view: key.view,
            block: last.id,
            offset: last.block.end_offset(),
            place,
            transfer: Transfer::of(&last),
        };
        Step { key, start, end, next, counts: counts.into(), blocks, is_divided }
    }
}

/// A table of recent steps.
pub(super) struct StepCache(Box<[Step; 1 << INDEX_BITS]>);

impl Default for StepCache {
    fn default() -> Self {
        Self(crate::base::boxed_array(Step {
            // No string of atoms is 0, so this matches nothing.
            key: StepKey { view: ViewId::FIRST, first: BlockId::FIRST, atoms: AtomString(0) },
            start: StepStart { offset: 0, function_offset: 0, function_len: 0, is_entry: false, is_special: false },
            end: StepEnd::NONE,
            next: BlockId::FIRST,
            counts: PackedCounts::NONE,
            blocks: 0,
            is_divided: false,
        }))
    }
}

impl StepCache {
    /// The only place where a key's step may be.
    #[inline(always)]
    pub fn slot(&mut self, key: StepKey) -> &mut Step {
        &mut self.0[index(key)]
    }

    /// Starts to fetch the first step of a packet that comes a little after the one at `place`.
    #[inline(always)]
    pub fn prefetch_after(&self, packets: &[Packet], place: usize) {
        const PACKETS_AHEAD: usize = 3;
        fetch_ahead(packets, place);
        if let Some(Packet::Path(path)) = packets.get(place + PACKETS_AHEAD) {
            prefetch(&self.0[..], index(StepKey::of(path)));
        }
    }
}

#[inline(always)]
fn index(key: StepKey) -> usize {
    let mixed = key.first.index() as u64 ^ u64::from(key.view.number()) << 20 ^ u64::from(key.atoms.0) << 30;
    (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - INDEX_BITS)) as usize
}
