//! Which samples are wanted, and what takes them.

use std::num::{NonZeroU64, NonZeroUsize};

use super::{BranchFlags, BranchHistory, BranchKind, BulkBranch, Ipc, TraceEdge};
use crate::analysis::stacks::Frame;
use crate::base::RecordTime;
use crate::code::{CodeView, InstructionRef, Location};
use crate::queue::{Context, Loss, Range};

/// Far more instructions than any trace has, and far from overflowing a count.
pub const LONGEST_PERIOD: u64 = 1 << 62;

/// Which samples are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    /// A sample for every so many instructions.
    pub period: Option<NonZeroU64>,
    pub branches: Option<BranchFilter>,
    /// How many taken branches each instruction sample carries.
    pub history: Option<NonZeroUsize>,
    pub losses: bool,
}

/// Which taken branches make a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchFilter {
    All,
    Calls,
    Returns,
    CallsAndReturns,
}

impl BranchFilter {
    /// Exceptions count as calls, and the start and end of trace pass every filter.
    #[inline]
    pub fn passes(self, flags: BranchFlags) -> bool {
        use BranchKind::{Conditional, InterruptReturn, Jump, Return, SyscallReturn};
        self == Self::All
            || flags.edge != TraceEdge::None
            || match flags.kind {
                Jump | Conditional => false,
                Return | InterruptReturn | SyscallReturn => self != Self::Calls,
                _ => self != Self::Returns,
            }
    }
}

/// The last instruction of a sampling period.
pub struct InstructionSample<'a, 'p> {
    pub site: InstructionRef<'p>,
    /// How many instructions it stands for.
    pub period: u64,
    pub range: &'a Range<'p>,
    pub history: &'a BranchHistory<'p>,
}

impl InstructionSample<'_, '_> {
    /// The flags of the instruction, if it is a branch.
    pub fn flags(&self) -> Option<BranchFlags> {
        let kind = BranchKind::of(self.range.ending()).filter(|_| self.site.index + 1 == self.range.instructions)?;
        Some(BranchFlags { kind, edge: TraceEdge::None })
    }
}

/// A taken branch, an exception, or the start or end of trace.
#[derive(Clone, Copy)]
pub struct BranchSample<'p> {
    /// `None` at the start of trace, and in code that cannot be read.
    pub from: Option<InstructionRef<'p>>,
    /// `None` at the end of trace, and in code that cannot be read.
    pub to: Option<InstructionRef<'p>>,
    pub flags: BranchFlags,
    /// The place of `from` in code that cannot be read, which only Intel PT gives.
    pub unread_from: Option<Location<'p>>,
    /// The same for `to`.
    pub unread_to: Option<Location<'p>>,
}

impl<'p> BranchSample<'p> {
    #[inline(always)]
    pub fn new(from: Option<InstructionRef<'p>>, to: Option<InstructionRef<'p>>, flags: BranchFlags) -> Self {
        Self { from, to, flags, unread_from: None, unread_to: None }
    }

    /// Where it starts, if the trace says.
    pub fn source(&self) -> Option<Location<'p>> {
        self.from.map(Location::from).or(self.unread_from)
    }

    /// Where it goes, if the trace says.
    pub fn target(&self) -> Option<Location<'p>> {
        self.to.map(Location::from).or(self.unread_to)
    }
}

/// What only the trace before a sample can tell about it.
#[derive(Clone, Copy)]
pub struct SampleExtras<'a, 'p> {
    /// The innermost frames of the stack, outermost first. A branch has already had its effect on them.
    pub callers: &'a [Frame<'p>],
    /// How many frames the whole stack has.
    pub depth: usize,
    /// The cycle counts since the queue's last sample of the same kind.
    pub ipc: Option<Ipc>,
    /// When the sample's fragment was recorded.
    pub recorded: RecordTime,
    /// The number of its queue's latest packet of ranges, among those of all queues.
    pub packet: u64,
}

impl SampleExtras<'_, '_> {
    pub const NONE: Self = Self { callers: &[], depth: 0, ipc: None, recorded: RecordTime(0), packet: 0 };
}

/// Takes samples. Only the first four methods are needed; the others offer more detail or more speed.
pub trait SampleConsumer<'p> {
    /// Says whose the next samples are, and their time. It may repeat what it said last.
    fn attribute(&mut self, context: &Context, time: u64);
    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>);
    fn branch(&mut self, sample: &BranchSample<'p>);
    fn loss(&mut self, loss: &Loss);

    /// Takes a sample, in place of the three methods above, when all samples are made on one thread.
    #[inline]
    fn sample_with_extras(&mut self, sample: TraceSample<'_, 'p>, _extras: &SampleExtras<'_, 'p>) {
        sample.give_to(self);
    }

    /// The time of the next thing that the consumer has to put between the samples, such as a tracepoint.
    fn next_insertion(&mut self) -> Option<RecordTime> {
        None
    }

    /// Says that this thing is due. It is called only when all samples are made on one thread.
    fn insert(&mut self) {}

    /// Says that other consumers may have had the samples since the last.
    fn start_batch(&mut self) {}

    /// Whether the two bulk methods are implemented. Otherwise they are never called.
    fn takes_bulk(&self) -> bool {
        false
    }

    /// Takes instruction samples without a branch history, by their offsets in a view.
    fn bulk_instructions(&mut self, _view: &'p CodeView, _offsets: &[u32]) {}

    /// Takes samples of plain branches.
    fn bulk_branches(&mut self, _branches: &[BulkBranch]) {}
}

/// A sample of trace of any kind, or a loss.
#[derive(Clone, Copy)]
pub enum TraceSample<'a, 'p> {
    Instruction(&'a InstructionSample<'a, 'p>),
    Branch(&'a BranchSample<'p>),
    Loss(&'a Loss),
}

impl<'p> TraceSample<'_, 'p> {
    #[inline(always)]
    pub fn give_to(self, consumer: &mut (impl SampleConsumer<'p> + ?Sized)) {
        match self {
            Self::Instruction(sample) => consumer.instruction(sample),
            Self::Branch(sample) => consumer.branch(sample),
            Self::Loss(loss) => consumer.loss(loss),
        }
    }
}
