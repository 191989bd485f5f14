//! The last things that a thread did, in bounded memory.

use std::collections::VecDeque;

use crate::analysis::stacks::Frame;
use crate::analysis::taken_exception::TakenException;
use crate::code::Location;
use crate::queue::{Loss, Range};

/// So many ranges are kept for each line of source that is wanted, since a line can have several.
const RANGES_PER_LINE: usize = 8;

/// A call, or several in a row to one function at one depth.
#[derive(Clone, Copy)]
pub struct RecentCall<'p> {
    pub callee: Location<'p>,
    /// How many callers it had.
    pub depth: usize,
    /// Whether it was a jump, as a tail call is.
    pub is_jump: bool,
    pub times: u64,
}

/// The last ranges and calls since the last loss, and what has come after them.
#[derive(Clone)]
pub struct RecentExecution<'p> {
    count: usize,
    pub ranges: VecDeque<Range<'p>>,
    pub calls: VecDeque<RecentCall<'p>>,
    pub exception: Option<TakenException<'p>>,
    pub loss: Option<Loss>,
    /// Whether trace has paused since the last exception.
    pub has_paused: bool,
    /// Whether the thread has since run what the filter leaves out.
    pub has_left_filter: bool,
}

impl<'p> RecentExecution<'p> {
    pub fn new(count: usize) -> Self {
        Self {
            count,
            ranges: VecDeque::new(),
            calls: VecDeque::new(),
            exception: None,
            loss: None,
            has_paused: false,
            has_left_filter: false,
        }
    }

    pub fn last_range(&self) -> Option<&Range<'p>> {
        self.ranges.back()
    }

    pub fn leave_filter(&mut self) {
        self.exception = None;
        self.has_left_filter = true;
    }

    /// Makes ready for a further range.
    pub fn go_on(&mut self) {
        self.exception = None;
        self.has_left_filter = false;
        if self.loss.take().is_some() {
            self.ranges.clear();
            self.calls.clear();
        }
    }

    #[inline]
    pub fn run(&mut self, range: &Range<'p>) {
        if self.ranges.len() == RANGES_PER_LINE * self.count {
            self.ranges.pop_front();
        }
        self.ranges.push_back(*range);
    }

    pub fn call(&mut self, callee: Location<'p>, depth: usize, is_jump: bool) {
        match self.calls.back_mut() {
            Some(last) if (last.callee.address, last.depth, last.is_jump) == (callee.address, depth, is_jump) => {
                last.times += 1
            }
            _ => self.calls.push_back(RecentCall { callee, depth, is_jump, times: 1 }),
        }
        if self.calls.len() > self.count {
            self.calls.pop_front();
        }
    }
}

/// A stack as it was at its last range, and the changes to it since.
#[derive(Default)]
pub struct LaggingStack<'p> {
    frames: Vec<Frame<'p>>,
    /// How many of these have been popped.
    popped: usize,
    pushed: Vec<Frame<'p>>,
}

impl<'p> LaggingStack<'p> {
    /// Outermost first.
    pub fn at_last_range(&self) -> &[Frame<'p>] {
        &self.frames
    }

    /// The frames that it has now, outermost first.
    pub fn now(&self) -> impl DoubleEndedIterator<Item = &Frame<'p>> + Clone {
        self.frames[..self.frames.len() - self.popped].iter().chain(&self.pushed)
    }

    pub fn depth(&self) -> usize {
        self.frames.len() - self.popped + self.pushed.len()
    }

    pub fn push(&mut self, frame: &Frame<'p>) {
        self.pushed.push(*frame);
    }

    pub fn pop(&mut self) {
        if self.pushed.pop().is_none() {
            self.popped = self.frames.len().min(self.popped + 1);
        }
    }

    /// Takes in the changes, since a range runs.
    pub fn catch_up(&mut self) {
        self.frames.truncate(self.frames.len() - std::mem::take(&mut self.popped));
        self.frames.append(&mut self.pushed);
    }
}
