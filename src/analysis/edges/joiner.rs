//! Counts the ranges and branches that have an end at an event or at the edge of a chunk.

use rustc_hash::FxHashMap;

use super::continuations::SharedContinuations;
use super::counts::{CodeOffset, EdgeCounts, direct_successor};
use super::origin::{EnteredRange, Origin, OriginDetail};
use super::parallel::Boundary;
use crate::base::Address;
use crate::code::{BlockId, InstructionRef, Program};
use crate::isa::Kind;
use crate::queue::{Context, LossCause, MergeSlice, Packet, QueueId, Range, ThreadKey};

/// How many interrupted ranges a thread keeps, for exceptions within exceptions.
const MOST_SUSPENDED: usize = 8;

/// Where a range starts, and what led there if that is asked for and known.
#[derive(Clone, Copy)]
struct RangeStart<'p> {
    site: InstructionRef<'p>,
    origin: Option<Origin<InstructionRef<'p>>>,
}

/// How the code that ran last ended.
#[derive(Clone, Copy, Default)]
enum RangeEnd<'p> {
    #[default]
    Closed,
    /// A range has not reached its taken branch.
    OpenRange { first: RangeStart<'p>, last: InstructionRef<'p>, next: Address },
    /// A branch has not got its target. `None` is in code that could not be read.
    Branch(Option<InstructionRef<'p>>),
    /// With [`OriginDetail::Branches`], a direct branch that has been counted, but not the range after it.
    DirectBranch { from: InstructionRef<'p>, next: Address },
}

impl<'p> RangeEnd<'p> {
    fn open(first: RangeStart<'p>, latest: &Range<'p>) -> Self {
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
    detail: OriginDetail,
    continuations: SharedContinuations,
    entered: FxHashMap<EnteredRange<CodeOffset>, u64>,
}

impl<'p> EdgeJoiner<'p> {
    pub fn new(program: &'p Program, detail: OriginDetail) -> Self {
        Self {
            program,
            queues: Vec::new(),
            suspended: FxHashMap::default(),
            counts: EdgeCounts::default(),
            ranges: FxHashMap::default(),
            branches: FxHashMap::default(),
            detail,
            continuations: SharedContinuations::default(),
            entered: FxHashMap::default(),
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
            Boundary::Counted { first, last, open, source } => {
                first.ranges(program).take(1).for_each(|range| _ = self.arrive(&mut queue, range.first()));
                let last = last.last_range(program);
                match open.and_then(|open| BlockId::at(open.start)) {
                    Some(block) => {
                        let returned = open.filter(|open| open.is_after_return()).map(|_| Origin::SharedReturn);
                        let origin = returned.or(source.map(|source| source.as_origin(program)));
                        let site = InstructionRef::first_of(last.view, block);
                        queue.end = RangeEnd::open(RangeStart { site, origin }, &last);
                    }
                    None => self.leave(&mut queue, &last),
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
        self.leave(queue, range);
    }

    /// Notes the taken branch that ends a range. A return from an exception is no edge of the program.
    fn leave(&self, queue: &mut QueueEnd<'p>, range: &Range<'p>) {
        queue.may_resume = range.block.ending().kind == Kind::ExceptionReturn;
        queue.end = if queue.may_resume {
            RangeEnd::Closed
        } else if direct_successor(range.view, range.block).is_none() {
            RangeEnd::Branch(Some(range.last()))
        } else if self.detail == OriginDetail::Branches {
            RangeEnd::DirectBranch { from: range.last(), next: range.view.branch_target(range.block).address }
        } else {
            RangeEnd::Closed
        };
    }

    /// As much as is asked for of the branch that led to `site`. `from` is `None` in code that could not be read.
    fn origin(
        &mut self,
        from: Option<InstructionRef<'p>>,
        site: InstructionRef<'p>,
    ) -> Option<Origin<InstructionRef<'p>>> {
        let is_return = from.map(|from| from.view.table.block(from.block).ending().kind == Kind::Return);
        match self.detail {
            OriginDetail::Ignored => None,
            OriginDetail::SharedReturns => (is_return != Some(false)
                && self.continuations.contains(site.view, site.block))
            .then_some(Origin::SharedReturn),
            OriginDetail::Branches => Some(Origin::Branch { from, is_return: is_return == Some(true) }),
        }
    }

    /// Joins an instruction to what came before it, and returns the start of its range.
    fn arrive(&mut self, queue: &mut QueueEnd<'p>, site: InstructionRef<'p>) -> RangeStart<'p> {
        let mut end = std::mem::take(&mut queue.end);
        if std::mem::take(&mut queue.may_resume)
            && let Some(suspended) = self.suspended.get_mut(&queue.thread)
            && let Some(at) = suspended.iter().rposition(|&(address, _)| address == site.address())
        {
            end = suspended.remove(at).1;
        }
        let origin = match end {
            RangeEnd::OpenRange { first, next, .. } if first.site.view.id == site.view.id && next == site.address() => {
                return first;
            }
            RangeEnd::Branch(from) => {
                let to = self.counts.code_offset_of(site);
                self.count_branch(from, Some(to));
                self.origin(from, site)
            }
            RangeEnd::DirectBranch { from, next } if from.view.id == site.view.id && next == site.address() => {
                self.origin(Some(from), site)
            }
            _ => {
                self.close(end, None);
                None
            }
        };
        RangeStart { site, origin }
    }

    /// Sets the queue's end aside until its thread goes on at `address`, or else where it stopped.
    fn suspend(&mut self, queue: &mut QueueEnd<'p>, address: Option<Address>) {
        let (address, end) = match (address, std::mem::take(&mut queue.end)) {
            (_, RangeEnd::Closed | RangeEnd::Branch(None)) | (None, RangeEnd::Branch(_)) => return,
            (Some(address), end)
            | (
                None,
                end @ (RangeEnd::OpenRange { next: address, .. } | RangeEnd::DirectBranch { next: address, .. }),
            ) => (address, end),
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

    fn count_range(&mut self, start: RangeStart<'p>, last: InstructionRef<'p>) {
        let first = self.counts.code_offset_of(start.site);
        *self.ranges.entry((first, last.offset)).or_default() += 1;
        if let Some(origin) = start.origin {
            let origin = origin.relocated(|from| Some(self.counts.code_offset_of(from)));
            *self.entered.entry(EnteredRange { first, last: first.at(last.offset), origin }).or_default() += 1;
        }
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
        self.counts.entered.extend(self.entered);
        self.counts
    }
}
