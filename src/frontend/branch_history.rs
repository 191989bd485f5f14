//! The last few taken branches of a queue.

use std::collections::VecDeque;
use std::num::NonZeroUsize;

use crate::code::{InstructionRef, Program};
use crate::queue::{Packet, Range};

/// An entry of a branch history.
#[derive(Clone, Copy)]
pub struct TakenBranch<'p> {
    pub from: InstructionRef<'p>,
    pub to: InstructionRef<'p>,
}

/// The last few taken branches of a queue.
#[derive(Clone)]
pub struct BranchHistory<'p> {
    /// 0 if no history is kept.
    depth: usize,
    newest_first: VecDeque<TakenBranch<'p>>,
    /// The last instruction so far, and whether execution went elsewhere after it.
    last: Option<(InstructionRef<'p>, bool)>,
}

impl<'p> BranchHistory<'p> {
    pub(super) fn new(depth: Option<NonZeroUsize>) -> Self {
        Self { depth: depth.map_or(0, usize::from), newest_first: VecDeque::new(), last: None }
    }

    pub fn newest_first(&self) -> impl ExactSizeIterator<Item = &TakenBranch<'p>> {
        self.newest_first.iter()
    }

    #[inline]
    pub(super) fn is_kept(&self) -> bool {
        self.depth > 0
    }

    pub(super) fn clear(&mut self) {
        self.newest_first.clear();
        self.last = None;
    }

    pub(super) fn enter(&mut self, range: &Range<'p>) {
        if let Some((from, true)) = self.last.replace((range.last(), range.ends_in_taken_branch())) {
            self.newest_first.truncate(self.depth - 1);
            self.newest_first.push_front(TakenBranch { from, to: range.first() });
        }
    }

    /// Notes an exception or a return from one.
    pub(super) fn divert(&mut self) {
        if let Some((_, diverted)) = &mut self.last {
            *diverted = true;
        }
    }

    /// Takes in packets of one unbroken stretch, reading only as many as it can hold.
    pub(super) fn catch_up(&mut self, program: &'p Program, packets: &[Packet]) {
        let mut taken = 0;
        let enough = packets.iter().rposition(|packet| {
            if let Packet::Path(path) = packet {
                taken += path.ranges(program).filter(Range::ends_in_taken_branch).count();
            }
            taken > self.depth
        });
        if enough.is_some() {
            self.clear();
        }
        for packet in &packets[enough.unwrap_or(0)..] {
            match packet {
                Packet::Path(path) => path.ranges(program).for_each(|range| self.enter(&range)),
                Packet::Partial(part) => self.enter(&part.range(program)),
                Packet::Exception(_) | Packet::ExceptionReturn => self.divert(),
                _ => {}
            }
        }
    }
}
