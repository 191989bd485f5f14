//! Our copy of the stack that lets a trace unit leave out the targets of returns.

use std::collections::VecDeque;

use crate::isa::Target;

/// No trace unit keeps more. Entries that it has dropped and we have not are never asked for.
const DEPTH: usize = 16;

/// The return addresses of the latest calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReturnStack {
    targets: VecDeque<Target>,
    /// How many of the oldest are from before the last sync point.
    flushed: usize,
}

impl ReturnStack {
    pub fn push(&mut self, target: Target) {
        if self.targets.len() == DEPTH {
            self.targets.pop_front();
            self.flushed = self.flushed.saturating_sub(1);
        }
        self.targets.push_back(target);
    }

    pub fn pop(&mut self) -> Option<Target> {
        let target = self.targets.pop_back();
        self.flushed = self.flushed.min(self.targets.len());
        target
    }

    pub fn pop_if_on_top(&mut self, target: Target) {
        if self.targets.back() == Some(&target) {
            self.pop();
        }
    }

    /// Notes a sync point, at which the unit empties its stack. Ours lasts until the next address, because the unit may
    /// have just predicted a return, which only the atoms that follow will show.
    pub fn start_flush(&mut self) {
        self.flushed = self.targets.len();
    }

    /// Drops what is from before the last sync point.
    pub fn finish_flush(&mut self) {
        if self.flushed > 0 {
            self.targets.drain(..std::mem::take(&mut self.flushed));
        }
    }

    pub fn clear(&mut self) {
        self.targets.clear();
        self.flushed = 0;
    }
}
