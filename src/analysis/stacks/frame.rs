//! What a call stack holds, and what watches it change.

use super::BranchTarget;
use crate::base::{Address, ExceptionLevel};
use crate::code::InstructionRef;
use crate::process::MappingId;

/// One thread's stack. They are numbered from 0, in the order in which the drain meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub(super) u32);

impl StackId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A caller that waits to be returned to.
#[derive(Clone, Copy)]
pub struct Frame<'p> {
    pub kind: FrameKind,
    /// The call instruction, or the last instruction before the exception or the signal.
    pub site: InstructionRef<'p>,
    /// After an exception that followed a taken branch, this can lie outside the site's view.
    pub return_address: Address,
    /// The mapping that holds the return address.
    pub return_mapping: Option<MappingId>,
    /// The caller's level.
    pub level: ExceptionLevel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Call,
    /// An exception whose handler is traced.
    Exception,
    /// The thread was resumed at the start of another function.
    Signal,
}

/// Is told of each change to a stack. `()` ignores them all.
pub trait StackObserver<'p> {
    /// Whether to call [`Self::tail_call`], which costs a look at every jump.
    const WATCHES_JUMPS: bool = false;

    fn push(&mut self, _stack: StackId, _frame: &Frame<'p>) {}

    fn pop(&mut self, _stack: StackId) {}

    /// A call instruction has reached its target. Its frame has just been pushed.
    fn call(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}

    /// A jump has reached the start of another function, as in a tail call or a PLT stub.
    fn tail_call(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}
}

impl StackObserver<'_> for () {}
