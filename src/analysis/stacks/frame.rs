//! What a call stack holds.

use crate::base::{Address, ExceptionLevel};
use crate::code::InstructionRef;
use crate::process::MappingId;

/// One thread's stack. They are numbered from 0, in the order in which their threads first run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
