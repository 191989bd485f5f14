//! Joins the ranges of a chunk into *runs*, for an analysis that needs every call but not every range.
//!
//! A run lies in one function, and only its last instruction can change the stack.

use super::steps::{Step, StepCache, StepEnd, StepFinder, StepKey};
use crate::analysis::call_tree::{RunCounts, Symbolizer};
use crate::analysis::stacks::{Leap, Transfer};
use crate::code::{BlockId, InstructionRef, Program, ViewId};
use crate::queue::{BlockPath, Condenser, Packet, Range, Timed};

/// A run ends after so many instructions, so that their number stays small enough for a piece.
const LONGEST_RUN: u32 = 1 << 30;

/// What is left of a chunk once its ranges are joined.
pub enum RunPiece {
    /// It is a path only for a block that lies in several functions.
    Packet(Packet),
    Run(FunctionRun),
}

/// Ranges that ran one after another in one function, with no call or return between them.
#[derive(Clone, Copy)]
pub struct FunctionRun {
    first: (ViewId, BlockId),
    last: (ViewId, BlockId),
    ends_executed: bool,
    instructions: u32,
}

impl FunctionRun {
    #[inline(always)]
    pub fn leap<'p>(&self, program: &'p Program) -> Leap<'p> {
        Leap {
            first: InstructionRef::first_of(program.view(self.first.0), self.first.1),
            last: Range::whole(program.view(self.last.0), self.last.1, self.ends_executed),
            instructions: self.instructions.into(),
            open_calls: Vec::new(),
        }
    }
}

impl Timed for RunPiece {
    #[inline]
    fn time(&self) -> Option<u64> {
        if let Self::Packet(packet) = self { packet.time() } else { None }
    }
}

/// All that one worker needs to cut chunks into runs.
pub struct RunCutter<'p> {
    /// It is made by the worker, and only if that gets a job.
    steps: Option<StepCache>,
    finder: StepFinder<'p>,
}

impl<'p> RunCutter<'p> {
    /// `symbolizer` must tell functions apart, and show no inlining.
    pub fn new(program: &'p Program, symbolizer: Symbolizer<'p>) -> Self {
        Self { steps: None, finder: StepFinder::new(program, symbolizer) }
    }
}

impl Condenser for RunCutter<'_> {
    type Piece = RunPiece;

    fn condense(&mut self, packets: &[Packet], pieces: &mut Vec<RunPiece>) {
        let (steps, mut last) = (self.steps.get_or_insert_default(), StepEnd::NONE);
        for (place, packet) in packets.iter().enumerate() {
            steps.prefetch_after(packets, place);
            let Packet::Path(path) = packet else {
                pieces.push(RunPiece::Packet(*packet));
                continue;
            };
            let mut rest = Some(StepKey::of(path));
            while let Some(key) = rest {
                let step = steps.slot(key);
                if step.key != key {
                    *step = self.finder.find(key);
                }
                add_step(self.finder.program, &last, step, pieces);
                (last, rest) = (step.end, key.after(step));
            }
        }
    }
}

/// Lengthens the last run by a step, or else starts another piece.
#[inline(always)]
fn add_step(program: &Program, last: &StepEnd, step: &Step, pieces: &mut Vec<RunPiece>) {
    let StepKey { view, first, atoms } = step.key;
    if step.is_divided {
        let path = BlockPath::of_block(view, first, step.end.range(program).instructions, atoms.0 & 1 == 1);
        return pieces.push(RunPiece::Packet(Packet::Path(path)));
    }
    let leaves_stack_alone = match last.transfer {
        Transfer::None | Transfer::Jump => true,
        Transfer::IndirectJump => step.shares_function_with(last),
        _ => false,
    };
    let run = FunctionRun {
        first: (view, first),
        last: (view, step.end.block),
        ends_executed: step.end.transfer != Transfer::None,
        instructions: RunCounts::from(step.counts).instructions as u32,
    };
    match pieces.last_mut() {
        Some(RunPiece::Run(open))
            if leaves_stack_alone && last.place == step.end.place && open.instructions < LONGEST_RUN =>
        {
            *open = FunctionRun { first: open.first, instructions: open.instructions + run.instructions, ..run };
        }
        _ => pieces.push(RunPiece::Run(run)),
    }
}
