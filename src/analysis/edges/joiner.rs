//! Counts the ranges and branches that have an end at an event or at the edge of a chunk.

use rustc_hash::FxHashMap;

use super::counts::{CodeOffset, EdgeCounts, direct_successor};
use super::parallel::Boundary;
use crate::base::Address;
use crate::code::{InstructionRef, Program};
use crate::isa::Kind;
use crate::queue::{Context, LossCause, MergeSlice, Packet, QueueId, Range, ThreadKey};

/// How many interrupted ranges a thread keeps, for exceptions within exceptions.
const MOST_SUSPENDED: usize = 8;

/// How the code that ran last ended.
#[derive(Clone, Copy, Default)]
enum RangeEnd<'p> {
    #[default]
    Closed,
    /// A range has not reached its taken branch.
    OpenRange { first: InstructionRef<'p>, last: InstructionRef<'p>, next: Address },
    /// A branch has not got its target. `None` is in code that could not be read.
    Branch(Option<InstructionRef<'p>>),
}

impl<'p> RangeEnd<'p> {
    fn open(first: InstructionRef<'p>, latest: &Range<'p>) -> Self {
        let last = latest.last();
        Self::OpenRange { first, last, next: latest.view.address(latest.site_after(last, 1).offset) }
    }
}

#[derive(Clone, Copy)]
struct QueueEnd<'p> {
    thread: ThreadKey,
    end: RangeEnd<'p>,
    /// Whether the next range can be where interrupted code goes on.
    may_resume: bool,
}

/// Counts, in the merged order, what the workers could not count within one chunk.
pub struct EdgeJoiner<'p> {
    program: &'p Program,
    queues: Vec<QueueEnd<'p>>,
    /// Each end with the address at which its code will go on, the latest last.
    suspended: FxHashMap<ThreadKey, Vec<(Address, RangeEnd<'p>)>>,
    counts: EdgeCounts<'p>,
    ranges: FxHashMap<(CodeOffset, u32), u64>,
    branches: FxHashMap<(Option<CodeOffset>, Option<CodeOffset>), u64>,
}

impl<'p> EdgeJoiner<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self {
            program,
            queues: Vec::new(),
            suspended: FxHashMap::default(),
            counts: EdgeCounts::default(),
            ranges: FxHashMap::default(),
            branches: FxHashMap::default(),
        }
    }

    pub fn take_slice(&mut self, slice: &mut MergeSlice<'_, Boundary>) {
        let queue = slice.chunk.queue;
        slice.for_each(|boundary| self.take(queue, boundary));
    }

    fn take(&mut self, id: QueueId, boundary: &Boundary) {
        if self.queues.len() <= id.index() {
            self.queues.resize(
                id.index() + 1,
                QueueEnd { thread: Context::UNKNOWN.thread_key(), end: RangeEnd::Closed, may_resume: false },
            );
        }
        let (program, mut queue) = (self.program, self.queues[id.index()]);
        match *boundary {
            Boundary::Counted { first, last, open } => {
                first.ranges(program).take(1).for_each(|range| _ = self.arrive(&mut queue, range.first()));
                let last = last.last_range(program);
                match open {
                    Some(block) => queue.end = RangeEnd::open(InstructionRef::first_of(last.view, block), &last),
                    None => leave(&mut queue, &last),
                }
            }
            Boundary::Packet(Packet::Path(path)) => {
                path.ranges(program).for_each(|range| self.take_range(&mut queue, &range))
            }
            Boundary::Packet(Packet::Partial(part)) => self.take_range(&mut queue, &part.range(program)),
            Boundary::Packet(Packet::Exception(exception)) => {
                self.suspend(&mut queue, exception.return_address);
                queue.may_resume = false;
            }
            Boundary::Packet(Packet::ExceptionReturn) => {
                self.close(std::mem::take(&mut queue.end), None);
                queue.may_resume = true;
            }
            Boundary::Packet(Packet::Pause) => {
                self.suspend(&mut queue, None);
                queue.may_resume = true;
            }
            Boundary::Packet(Packet::Loss(loss)) => {
                let is_unread_code = matches!(loss.cause, LossCause::MissingCode | LossCause::Unmapped);
                self.close(queue.end, loss.address.filter(|_| is_unread_code));
                for (address, end) in self.suspended.remove(&queue.thread).unwrap_or_default() {
                    self.close(end, Some(address));
                }
                queue.end = if is_unread_code { RangeEnd::Branch(None) } else { RangeEnd::Closed };
            }
            Boundary::Packet(Packet::Context(context)) => queue.thread = context.thread_key(),
            Boundary::Packet(Packet::Arrival(_) | Packet::Timestamp(_) | Packet::Cycles(_)) => {}
        }
        self.queues[id.index()] = queue;
    }

    fn take_range(&mut self, queue: &mut QueueEnd<'p>, range: &Range<'p>) {
        let (first, last) = (self.arrive(queue, range.first()), range.last());
        if !range.ends_in_taken_branch() {
            queue.end = RangeEnd::open(first, range);
            return;
        }
        self.count_range(first, last);
        if let Some(target) = direct_successor(range.view, range.block) {
            let to = self.counts.code_offset(range.view, range.view.table.block(target).offset());
            self.count_branch(Some(last), Some(to));
        }
        leave(queue, range);
    }

    /// Joins an instruction to what came before it, and returns the start of its range.
    fn arrive(&mut self, queue: &mut QueueEnd<'p>, site: InstructionRef<'p>) -> InstructionRef<'p> {
        let mut end = std::mem::take(&mut queue.end);
        if std::mem::take(&mut queue.may_resume)
            && let Some(suspended) = self.suspended.get_mut(&queue.thread)
            && let Some(at) = suspended.iter().rposition(|&(address, _)| address == site.address())
        {
            end = suspended.remove(at).1;
        }
        match end {
            RangeEnd::OpenRange { first, next, .. } if first.view.id == site.view.id && next == site.address() => {
                return first;
            }
            RangeEnd::Branch(from) => {
                let to = self.counts.code_offset_of(site);
                self.count_branch(from, Some(to));
            }
            _ => self.close(end, None),
        }
        site
    }

    /// Sets the queue's end aside until its thread goes on at `address`, or else where it stopped.
    fn suspend(&mut self, queue: &mut QueueEnd<'p>, address: Option<Address>) {
        let (address, end) = match (address, std::mem::take(&mut queue.end)) {
            (_, RangeEnd::Closed | RangeEnd::Branch(None)) | (None, RangeEnd::Branch(_)) => return,
            (Some(address), end) | (None, end @ RangeEnd::OpenRange { next: address, .. }) => (address, end),
        };
        let suspended = self.suspended.entry(queue.thread).or_default();
        suspended.push((address, end));
        if suspended.len() > MOST_SUSPENDED {
            let (address, oldest) = suspended.remove(0);
            self.close(oldest, Some(address));
        }
    }

    /// Counts an end that nothing is joined to. A branch counts only if its target is known.
    fn close(&mut self, end: RangeEnd<'p>, target: Option<Address>) {
        match (end, target) {
            (RangeEnd::OpenRange { first, last, .. }, _) => self.count_range(first, last),
            (RangeEnd::Branch(Some(from)), Some(target)) => {
                let to = from.view.offset_of(target).map(|offset| self.counts.code_offset(from.view, offset));
                self.count_branch(Some(from), to);
            }
            _ => {}
        }
    }

    fn count_range(&mut self, first: InstructionRef<'p>, last: InstructionRef<'p>) {
        *self.ranges.entry((self.counts.code_offset_of(first), last.offset)).or_default() += 1;
    }

    fn count_branch(&mut self, from: Option<InstructionRef<'p>>, to: Option<CodeOffset>) {
        *self.branches.entry((from.map(|from| self.counts.code_offset_of(from)), to)).or_default() += 1;
    }

    pub fn finish(mut self) -> EdgeCounts<'p> {
        for queue in std::mem::take(&mut self.queues) {
            self.close(queue.end, None);
        }
        for (address, end) in std::mem::take(&mut self.suspended).into_values().flatten() {
            self.close(end, Some(address));
        }
        self.counts.ranges.extend(self.ranges.into_iter().map(|((first, last), count)| (first, last, count)));
        self.counts.branches.extend(self.branches.into_iter().map(|((from, to), count)| (from, to, count)));
        self.counts
    }
}

/// Notes the taken branch that ends a range. A return from an exception is no edge of the program.
fn leave<'p>(queue: &mut QueueEnd<'p>, range: &Range<'p>) {
    queue.may_resume = range.block.ending().kind == Kind::ExceptionReturn;
    let is_settled = queue.may_resume || direct_successor(range.view, range.block).is_some();
    queue.end = if is_settled { RangeEnd::Closed } else { RangeEnd::Branch(Some(range.last())) };
}
