//! What a call stack holds.

use crate::base::{Address, ExceptionLevel};
use crate::code::InstructionRef;
use crate::process::MappingId;
use crate::queue::Range;

/// One thread's stack. They are numbered from 0, in the order in which their threads first run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(pub(super) u32);

impl StackId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Its value in a list that has one for each stack, and that grows as needed.
    #[inline]
    pub fn entry<T: Default>(self, list: &mut Vec<T>) -> &mut T {
        if list.len() <= self.index() {
            list.resize_with(self.index() + 1, T::default);
        }
        &mut list[self.index()]
    }
}

/// A caller that waits to be returned to.
#[derive(Clone, Copy)]
pub struct Frame<'p> {
    pub kind: FrameKind,
    /// The call instruction, or the last instruction before the exception or the signal. If that was not
    /// traced, it is the first one after.
    pub site: InstructionRef<'p>,
    /// After an exception that followed a taken branch, this can lie outside the site's view.
    pub return_address: Address,
    /// The mapping that holds the return address.
    pub return_mapping: Option<MappingId>,
    /// The caller's level.
    pub level: ExceptionLevel,
}

/// What two frames have in common if a stack would look the same with either.
pub(super) type FrameKey = (FrameKind, Address, Option<MappingId>);

impl<'p> Frame<'p> {
    /// The frame of the call that ends a range.
    #[inline]
    pub fn of_call(call: &Range<'p>, level: ExceptionLevel) -> Self {
        let (site, return_address) = (call.last(), call.view.address(call.block.end_offset()));
        Self { kind: FrameKind::Call, site, return_address, return_mapping: Some(call.view.mapping), level }
    }

    pub(super) fn key(&self) -> FrameKey {
        (self.kind, self.return_address, self.return_mapping)
    }

    /// A system call that is restarted resumes at its SVC, and an emulated instruction is skipped.
    pub(super) fn is_resumed_at(&self, address: Address) -> bool {
        address.0.abs_diff(self.return_address.0) <= 4
    }
}

/// How many of their innermost frames two stacks share.
pub(super) fn shared_depth(one: &[Frame<'_>], other: &[Frame<'_>]) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one.key() == other.key()).count()
}

/// What took control from a frame's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    Call,
    /// An exception whose handler is traced.
    Exception,
    /// The thread was resumed at the start of another function.
    Signal,
}
