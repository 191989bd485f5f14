//! What ran, and who ran it.

use std::fmt;

use crate::base::{Address, Cpu, ExceptionLevel, Pid, Tid};
use crate::code::{InstructionRef, Program};
use crate::isa::Isa;
use crate::queue;

/// One instruction of the traced program.
#[derive(Clone, Copy)]
pub struct Instruction<'r>(pub(super) InstructionRef<'r>);

impl<'r> Instruction<'r> {
    /// Where it lay in memory.
    pub fn address(&self) -> Address {
        self.0.address()
    }

    /// Its instruction set.
    pub fn isa(&self) -> Isa {
        self.0.view.isa
    }

    /// Its encoding, as in memory.
    pub fn bytes(&self) -> &'r [u8] {
        self.0.bytes()
    }

    /// The name of its binary, as `csdecode script` prints it.
    pub fn binary(&self) -> &'r str {
        self.0.view.loaded_image.name()
    }
}

impl fmt::Debug for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.address())
    }
}

/// Instructions that ran one after another. Only the last can be a branch.
#[derive(Clone, Copy)]
pub struct Range<'r>(pub(super) queue::Range<'r>);

impl<'r> Range<'r> {
    /// Its first instruction.
    pub fn first(&self) -> Instruction<'r> {
        Instruction(self.0.first())
    }

    /// Its last instruction.
    pub fn last(&self) -> Instruction<'r> {
        Instruction(self.0.last())
    }

    /// How many instructions it has: at least one.
    pub fn count(&self) -> u32 {
        self.0.instructions
    }

    /// Each of its instructions.
    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'r>> + use<'r> {
        let range = self.0;
        let next = move |instruction: &InstructionRef<'r>| {
            (instruction.index + 1 < range.instructions).then(|| range.site_after(*instruction, 1))
        };
        std::iter::successors(Some(range.first()), next).map(Instruction)
    }

    /// Whether its last instruction is a branch that was taken.
    pub fn ends_in_taken_branch(&self) -> bool {
        self.0.ends_in_taken_branch()
    }
}

impl fmt::Debug for Range<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}..={:?}", self.first(), self.last())
    }
}

/// A thread on a CPU, at an exception level.
#[derive(Clone, Copy)]
pub struct Context<'r> {
    pub(super) program: &'r Program,
    pub(super) inner: queue::Context,
}

impl Context<'_> {
    /// The process, if the recording speaks of the thread.
    pub fn pid(&self) -> Option<Pid> {
        Some(self.inner.thread.pid).filter(|&pid| pid != Pid::NONE)
    }

    /// The thread, if it is known. In bare trace it is the context ID.
    pub fn tid(&self) -> Option<Tid> {
        Some(self.inner.thread.tid).filter(|&tid| tid != Tid::NONE)
    }

    /// The thread's name at the time, as `csdecode script` prints it.
    pub fn name(&self) -> String {
        self.program.history.name(&self.inner.thread)
    }

    /// The CPU.
    pub fn cpu(&self) -> Cpu {
        self.inner.cpu
    }

    /// The exception level.
    pub fn level(&self) -> ExceptionLevel {
        self.inner.level
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queue::Context { thread, cpu, level } = self.inner;
        write!(f, "{} {}/{} on CPU {} at {level:?}", self.name(), thread.pid.0, thread.tid.0, cpu.0)
    }
}
