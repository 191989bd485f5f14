//! The trace unit's stack of return addresses, which lets it leave out the target of a return.

use std::collections::VecDeque;

use super::super::path::{Location, Step};

const DEPTH: usize = 15;

#[derive(Default)]
pub struct ReturnStack(VecDeque<Location>);

impl ReturnStack {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn note_call(&mut self, step: &Step) {
        if step.passed && step.kind.is_call() {
            if self.0.len() == DEPTH {
                self.0.pop_front();
            }
            self.0.push_back(step.after());
        }
    }

    /// Pops the target of the indirect branch `step`, if it is on top.
    pub fn predicts(&mut self, step: &Step) -> bool {
        !step.kind.is_call() && self.0.pop_back_if(|top| *top == step.next).is_some()
    }
}
