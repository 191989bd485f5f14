//! Counts the ranges and branches that have an end at an event or at the edge of a chunk.

use rustc_hash::FxHashMap;

use super::counts::{Counts, Spot, direct_successor};
use super::thinning::Boundary;
use crate::base::{Address, Cpu, Tid};
use crate::code::{InstructionRef, Program};
use crate::isa::Kind;
use crate::queue::{Context, LossCause, Packet, QueueId, Range};

/// How many interrupted ranges a thread keeps, for exceptions within exceptions.
const MOST_SUSPENDED: usize = 8;

/// How the code that ran last ended.
#[derive(Clone, Copy, Default)]
enum End<'p> {
    #[default]
    Closed,
    /// A range has not reached its taken branch.
    Open { first: InstructionRef<'p>, last: InstructionRef<'p>, next: Address },
    /// A branch has not got its target. `None` is in code that could not be read.
    Branch(Option<InstructionRef<'p>>),
}

impl<'p> End<'p> {
    fn open(first: InstructionRef<'p>, latest: &Range<'p>) -> Self {
        let last = latest.last();
        Self::Open { first, last, next: latest.view.address(latest.site_after(last, 1).offset) }
    }
}

/// Every CPU has an idle thread with the ID 0, and trace that names no thread cannot migrate.
type ThreadKey = (Tid, Option<Cpu>);

#[derive(Clone, Copy)]
struct Queue<'p> {
    thread: ThreadKey,
    end: End<'p>,
    /// Whether the next range can be where interrupted code goes on.
    may_resume: bool,
}

pub struct Joiner<'p> {
    program: &'p Program,
    queues: Vec<Queue<'p>>,
    /// Each end with the address at which its code will go on, the latest last.
    suspended: FxHashMap<ThreadKey, Vec<(Address, End<'p>)>>,
    counts: Counts<'p>,
    ranges: FxHashMap<(Spot, u32), u64>,
    branches: FxHashMap<(Option<Spot>, Option<Spot>), u64>,
}

impl<'p> Joiner<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self {
            program,
            queues: Vec::new(),
            suspended: FxHashMap::default(),
            counts: Counts::default(),
            ranges: FxHashMap::default(),
            branches: FxHashMap::default(),
        }
    }

    pub fn take(&mut self, id: QueueId, boundary: &Boundary) {
        if self.queues.len() <= id.index() {
            self.queues
                .resize(id.index() + 1, Queue { thread: (Tid::NONE, None), end: End::Closed, may_resume: false });
        }
        let (program, mut queue) = (self.program, self.queues[id.index()]);
        match *boundary {
            Boundary::Counted { first, last, open } => {
                first.ranges(program).take(1).for_each(|range| _ = self.arrive(&mut queue, range.first()));
                let last = last.last_range(program);
                match open {
                    Some(block) => queue.end = End::open(InstructionRef::first_of(last.view, block), &last),
                    None => leave(&mut queue, &last),
                }
            }
            Boundary::Packet(Packet::Path(run)) => run.ranges(program).for_each(|range| self.run(&mut queue, &range)),
            Boundary::Packet(Packet::Partial(part)) => self.run(&mut queue, &part.range(program)),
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
                self.close(queue.end, is_unread_code.then_some(loss.address));
                for (address, end) in self.suspended.remove(&queue.thread).unwrap_or_default() {
                    self.close(end, Some(address));
                }
                queue.end = if is_unread_code { End::Branch(None) } else { End::Closed };
            }
            Boundary::Packet(Packet::Context(Context { thread, cpu, .. })) => {
                queue.thread = (thread.tid, (thread.tid.0 <= 0).then_some(cpu));
            }
            Boundary::Packet(Packet::Timestamp(_) | Packet::Cycles(_)) => {}
        }
        self.queues[id.index()] = queue;
    }

    fn run(&mut self, queue: &mut Queue<'p>, range: &Range<'p>) {
        let (first, last) = (self.arrive(queue, range.first()), range.last());
        if !range.ends_in_taken_branch() {
            queue.end = End::open(first, range);
            return;
        }
        self.count_range(first, last);
        if let Some(target) = direct_successor(range.view, range.block) {
            let to = self.counts.spot(range.view, range.view.table.block(target).offset());
            self.count_branch(Some(last), Some(to));
        }
        leave(queue, range);
    }

    /// Joins an instruction to what came before it, and returns the start of its range.
    fn arrive(&mut self, queue: &mut Queue<'p>, site: InstructionRef<'p>) -> InstructionRef<'p> {
        let mut end = std::mem::take(&mut queue.end);
        if std::mem::take(&mut queue.may_resume)
            && let Some(suspended) = self.suspended.get_mut(&queue.thread)
            && let Some(at) = suspended.iter().rposition(|&(address, _)| address == site.address())
        {
            end = suspended.remove(at).1;
        }
        match end {
            End::Open { first, next, .. } if first.view.id == site.view.id && next == site.address() => return first,
            End::Branch(from) => {
                let to = self.counts.spot_of(site);
                self.count_branch(from, Some(to));
            }
            _ => self.close(end, None),
        }
        site
    }

    /// Sets the queue's end aside until its thread goes on at `address`, or else where it stopped.
    fn suspend(&mut self, queue: &mut Queue<'p>, address: Option<Address>) {
        let (address, end) = match (address, std::mem::take(&mut queue.end)) {
            (_, End::Closed | End::Branch(None)) | (None, End::Branch(_)) => return,
            (Some(address), end) | (None, end @ End::Open { next: address, .. }) => (address, end),
        };
        let suspended = self.suspended.entry(queue.thread).or_default();
        suspended.push((address, end));
        if suspended.len() > MOST_SUSPENDED {
            let (address, oldest) = suspended.remove(0);
            self.close(oldest, Some(address));
        }
    }

    /// Counts an end that nothing is joined to. A branch counts only if its target is known.
    fn close(&mut self, end: End<'p>, target: Option<Address>) {
        match (end, target) {
            (End::Open { first, last, .. }, _) => self.count_range(first, last),
            (End::Branch(Some(from)), Some(target)) => {
                let to = from.view.offset_of(target).map(|offset| self.counts.spot(from.view, offset));
                self.count_branch(Some(from), to);
            }
            _ => {}
        }
    }

    fn count_range(&mut self, first: InstructionRef<'p>, last: InstructionRef<'p>) {
        *self.ranges.entry((self.counts.spot_of(first), last.offset)).or_default() += 1;
    }

    fn count_branch(&mut self, from: Option<InstructionRef<'p>>, to: Option<Spot>) {
        *self.branches.entry((from.map(|from| self.counts.spot_of(from)), to)).or_default() += 1;
    }

    pub fn finish(mut self) -> Counts<'p> {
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
fn leave<'p>(queue: &mut Queue<'p>, range: &Range<'p>) {
    queue.may_resume = range.block.ending().kind == Kind::ExceptionReturn;
    let is_settled = queue.may_resume || direct_successor(range.view, range.block).is_some();
    queue.end = if is_settled { End::Closed } else { End::Branch(Some(range.last())) };
}
