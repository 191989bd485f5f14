//! Our copy of the stack that lets a trace unit leave out the targets of returns.

use std::collections::VecDeque;

use crate::isa::Target;

/// No trace unit keeps more. Entries that it has dropped and we have not are never asked for.
const DEPTH: usize = 16;

/// The return addresses of the latest calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReturnStack(VecDeque<Target>);

impl ReturnStack {
    pub fn push(&mut self, target: Target) {
        if self.0.len() == DEPTH {
            self.0.pop_front();
        }
        self.0.push_back(target);
    }

    pub fn pop(&mut self) -> Option<Target> {
        self.0.pop_back()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
