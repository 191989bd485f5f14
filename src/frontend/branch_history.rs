//! The last few taken branches of a queue.

use std::collections::VecDeque;
use std::num::NonZeroUsize;

use crate::base::Architecture;
use crate::code::{InstructionRef, Program};
use crate::queue::{Packet, Range, Route};

/// An entry of a branch history.
#[derive(Clone, Copy)]
pub struct TakenBranch<'p> {
    /// `None` where Intel PT starts.
    pub from: Option<InstructionRef<'p>>,
    /// `None` where Intel PT ends.
    pub to: Option<InstructionRef<'p>>,
}

/// The last few taken branches of a queue.
#[derive(Clone)]
pub struct BranchHistory<'p> {
    /// 0 if no history is kept.
    depth: usize,
    newest_first: VecDeque<TakenBranch<'p>>,
    /// The last instruction so far, and whether execution went elsewhere after it.
    last: Option<(Option<InstructionRef<'p>>, bool)>,
    /// As in perf, the history of Intel PT goes on across a pause, and has entries for its end and its start.
    spans_pauses: bool,
}

impl<'p> BranchHistory<'p> {
    pub(super) fn new(depth: Option<NonZeroUsize>, architecture: Architecture) -> Self {
        let spans_pauses = architecture == Architecture::X86;
        Self { depth: depth.map_or(0, usize::from), newest_first: VecDeque::new(), last: None, spans_pauses }
    }

    pub fn newest_first(&self) -> impl ExactSizeIterator<Item = &TakenBranch<'p>> {
        self.newest_first.iter()
    }

    #[inline]
    pub(super) fn is_kept(&self) -> bool {
        self.depth > 0
    }

    /// Whether each discontinuity makes an instruction sample that hands the history over, and restarts the period.
    #[inline]
    pub(super) fn is_handed_over(&self) -> bool {
        self.is_kept() && !self.spans_pauses
    }

    pub(super) fn is_emptied_by(&self, discontinuity: &Packet) -> bool {
        !self.spans_pauses || matches!(discontinuity, Packet::Loss(_))
    }

    pub(super) fn clear(&mut self) {
        self.newest_first.clear();
        self.last = None;
    }

    pub(super) fn enter(&mut self, range: &Range<'p>) {
        self.arrive(Some(range.first()));
        self.last = Some((Some(range.last()), range.ends_in_taken_branch()));
    }

    #[inline]
    fn arrive(&mut self, to: Option<InstructionRef<'p>>) {
        if let Some((from, true)) = self.last
            && (from.is_some() || to.is_some())
        {
            self.newest_first.truncate(self.depth - 1);
            self.newest_first.push_front(TakenBranch { from, to });
        }
    }

    /// Takes in a packet that holds no ranges. Emptying the history is left to the caller.
    pub(super) fn take_event(&mut self, program: &'p Program, packet: &Packet) {
        match packet {
            _ if !self.is_kept() => {}
            Packet::Exception(_) | Packet::ExceptionReturn => {
                if let Some((_, diverted)) = &mut self.last {
                    *diverted = true;
                }
            }
            Packet::Arrival(arrival) => {
                let place = arrival.instruction(program);
                if arrival.route != Route::Stated {
                    self.arrive(place);
                }
                self.last = Some((place, false));
            }
            Packet::Pause if self.spans_pauses => {
                self.arrive(None);
                self.last = Some((None, true));
            }
            _ => {}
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
                _ => self.take_event(program, packet),
            }
        }
    }
}
