//! Which samples are wanted, and what takes them.

use std::num::{NonZeroU64, NonZeroUsize};

use super::{BranchFlags, BranchHistory, BranchKind, TraceEdge};
use crate::code::InstructionRef;
use crate::queue::{Context, Loss, Range};

/// Far more instructions than any trace has, and far from overflowing a count.
pub const LONGEST_PERIOD: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    /// A sample for every so many instructions.
    pub period: Option<NonZeroU64>,
    pub branches: Option<BranchFilter>,
    /// How many taken branches each instruction sample carries.
    pub history: Option<NonZeroUsize>,
    pub losses: bool,
}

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

#[derive(Clone, Copy)]
pub struct BranchSample<'p> {
    /// `None` at the start of trace.
    pub from: Option<InstructionRef<'p>>,
    /// `None` at the end of trace.
    pub to: Option<InstructionRef<'p>>,
    pub flags: BranchFlags,
}

pub trait SampleConsumer<'p> {
    /// Says whose the next samples are, and their time. It may repeat what it said last.
    fn attribute(&mut self, context: &Context, time: u64);
    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>);
    fn branch(&mut self, sample: &BranchSample<'p>);
    fn loss(&mut self, loss: &Loss);
}

/// Any one thing that a sink takes.
#[derive(Clone, Copy)]
pub enum Sample<'a, 'p> {
    Instruction(&'a InstructionSample<'a, 'p>),
    Branch(&'a BranchSample<'p>),
    Loss(&'a Loss),
}

impl<'p> Sample<'_, 'p> {
    #[inline(always)]
    pub fn give_to(self, sink: &mut impl SampleConsumer<'p>) {
        match self {
            Self::Instruction(sample) => sink.instruction(sample),
            Self::Branch(sample) => sink.branch(sample),
            Self::Loss(loss) => sink.loss(loss),
        }
    }
}
