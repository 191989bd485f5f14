//! Merges the packets of several trace units into one order.
//!
//! Each unit has a queue of chunks. Chunks arrive by *sink group*: trace that must be read in order, such as all that
//! one sink recorded. Each queue has a key, which is its latest timestamp or, without time, the place of its first chunk
//! in the recording. The queue with the least key goes next, until it passes the key of the runner-up.
//!
//! ```text
//! queue 0   t=10 a b  t=40 e
//! queue 1   t=20 c    t=30 d   t=50 f          merged:  a b | c d | e | f
//! ```
//!
//! An empty queue has no key, yet trace that is still unread may give it the least one. So the merger keeps an invariant:
//!
//! **Before a packet is given out, every group has been read up to the horizon of its oldest unfinished chunk set,
//! unless it is at its end or none of its queues is empty.**
//!
//! ```text
//! a group's bytes   | finished | oldest unfinished set | read, and queued ...  | unread
//!                                                      |<----- LOOKAHEAD ----->^ horizon
//! ```
//!
//! A sink takes trace roughly in the order in which it is made, so nothing past the horizon is taken to be earlier. That
//! bounds memory too. In the order of fragments, the horizon is instead the end of the set's window.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use super::{Chunk, Packet};

/// How many bytes of a sink group's trace are put in order at once.
pub const LOOKAHEAD: u64 = 4 << 20;

/// With many shared sinks, their groups divide this much lookahead among them, down to the least for each.
const TOTAL_LOOKAHEAD: u64 = 2 * LOOKAHEAD;
const LEAST_LOOKAHEAD: u64 = 128 << 10;

/// The order in which the packets of different queues are given out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// By the timestamps in the trace.
    Time,
    /// Fragment by fragment, and within a fragment by trace ID.
    Fragments,
    /// As it is decoded: in order within each queue, and otherwise in none worth keeping.
    Arrival,
}

/// What a queue can hold: packets, or what is left of them after some work.
pub trait Timed {
    /// The time of what follows, if this says it.
    fn time(&self) -> Option<u64>;
}

impl Timed for Packet {
    #[inline]
    fn time(&self) -> Option<u64> {
        if let Self::Timestamp(time) = *self { Some(time) } else { None }
    }
}

/// Gives the merger its chunks, one sink group at a time.
pub trait ChunkSource<P = Packet> {
    /// For each sink group, the most queues that it can fill.
    fn sink_groups(&self) -> Vec<usize>;

    /// The group's next chunks, or `None` at its end.
    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet<P>>>;

    /// Whether the group is known to have chunks that can be pulled without a wait.
    fn is_ready(&self, _group: usize) -> bool {
        false
    }
}

/// The chunks that were decoded from one slice of a fragment.
pub struct ChunkSet<P = Packet> {
    /// Each chunk with the number of its trace unit, which is in no other group.
    pub chunks: Vec<(usize, Chunk<P>)>,
    /// Where the slice ends, in bytes from the start of its group.
    pub end: u64,
    /// Where the slice's window ends, counted likewise. A fragment is divided into windows of [`LOOKAHEAD`] bytes.
    pub window_end: u64,
}

/// How far one sink group has been read and merged.
struct GroupState {
    queues: usize,
    /// How many of its queues are not empty.
    busy_queues: usize,
    bytes_read: u64,
    is_exhausted: bool,
    /// The chunk sets from the oldest unfinished one on.
    open_sets: VecDeque<OpenSet>,
    finished_sets: usize,
}

/// A chunk set that was read, and whose chunks are queued.
struct OpenSet {
    /// How far its group must be read before its packets are given out.
    horizon: u64,
    chunks_left: usize,
}

/// One trace unit's chunks that are not yet used up.
struct UnitQueue<P> {
    group: usize,
    chunks: VecDeque<QueuedChunk<P>>,
    /// The index of the next packet in the first chunk.
    next: usize,
    time: u64,
}

struct QueuedChunk<P> {
    chunk: Arc<Chunk<P>>,
    /// The number of its chunk set within the group.
    set: usize,
    /// Its queue's key when the order is not by time.
    rank: u64,
}

/// Pulls chunks from a source, and gives out their packets in one order, a [`MergeSlice`] at a time.
pub struct Merger<S, P = Packet> {
    source: S,
    order: Order,
    /// How far each group is read ahead in the order of time.
    lookahead: u64,
    groups: Vec<GroupState>,
    queues: Vec<UnitQueue<P>>,
    /// The key and the number of each queue that is not empty, the least first.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    /// The groups that may have to be read further to restore the invariant.
    needs_refill: Vec<usize>,
}

/// The packets that come next, all from one chunk. It ends where its queue's time passes the next queue's.
pub struct MergeSlice<'d, P = Packet> {
    pub chunk: &'d Arc<Chunk<P>>,
    packets: &'d [P],
    next: usize,
    time: u64,
    deadline: u64,
}

impl<'d, P: Timed> MergeSlice<'d, P> {
    /// The place in the chunk of the next packet.
    #[inline]
    pub fn index(&self) -> usize {
        self.next
    }

    /// The slice ends with the first timestamp that is later than this.
    #[inline]
    pub fn deadline(&self) -> u64 {
        self.deadline
    }

    /// The chunk's packets that are not yet taken, those past the end of the slice too.
    #[inline]
    pub fn rest(&self) -> &'d [P] {
        &self.packets[self.next..]
    }

    /// Takes the first `count` of the [rest](Self::rest), whatever the deadline. `time` is the queue's time after them.
    #[inline]
    pub fn pass(&mut self, count: usize, time: u64) {
        self.next += count;
        self.time = time;
    }

    #[inline]
    fn advance(&mut self, packet: &P) {
        self.next += 1;
        if let Some(time) = packet.time() {
            self.time = time;
        }
    }
}

impl<'d, P: Timed> Iterator for MergeSlice<'d, P> {
    type Item = &'d P;

    #[inline]
    fn next(&mut self) -> Option<&'d P> {
        let packet = self.packets.get(self.next).filter(|_| self.time <= self.deadline)?;
        self.advance(packet);
        Some(packet)
    }
}

impl<P: Timed, S: ChunkSource<P>> Merger<S, P> {
    pub fn new(source: S, order: Order) -> Self {
        let group = |queues| GroupState {
            queues,
            busy_queues: 0,
            bytes_read: 0,
            is_exhausted: false,
            open_sets: VecDeque::new(),
            finished_sets: 0,
        };
        let groups: Vec<GroupState> = source.sink_groups().into_iter().map(group).collect();
        let needs_refill = (0..groups.len()).rev().collect();
        let shared = groups.iter().filter(|group| group.queues > 1).count() as u64;
        let lookahead = (TOTAL_LOOKAHEAD / shared.max(1)).clamp(LEAST_LOOKAHEAD, LOOKAHEAD);
        Self { source, order, lookahead, groups, queues: Vec::new(), waiting: BinaryHeap::new(), needs_refill }
    }

    pub fn source_mut(&mut self) -> &mut S {
        &mut self.source
    }

    pub fn into_source(self) -> S {
        self.source
    }

    /// Gives the next slice to `take`, which need not use all of it. Returns `None` when no packets are left.
    #[inline]
    pub fn next_slice<T>(&mut self, take: impl FnOnce(&mut MergeSlice<'_, P>) -> T) -> Option<T> {
        while let Some(group) = self.needs_refill.pop() {
            self.refill(group);
        }
        // The runner-up is a child of the heap's root.
        let (&Reverse((_, index)), others) = self.waiting.as_slice().split_first()?;
        let deadline = match others.iter().take(2).max() {
            Some(&Reverse((time, runner_up))) if self.order == Order::Time => time - u64::from(runner_up < index),
            _ => u64::MAX,
        };
        let queue = &mut self.queues[index];
        let chunk = &queue.chunks.front()?.chunk;
        let mut slice = MergeSlice { chunk, packets: &chunk.packets, next: queue.next, time: queue.time, deadline };
        let result = take(&mut slice);
        let is_used_up = slice.next == slice.packets.len();
        queue.next = slice.next;
        queue.time = slice.time;
        if is_used_up {
            self.waiting.pop();
            self.drop_chunk(index);
            self.enqueue(index);
        } else if let (Order::Time, Some(mut first)) = (self.order, self.waiting.peek_mut()) {
            *first = Reverse((queue.time, index));
        }
        Some(result)
    }

    #[inline]
    fn enqueue(&mut self, index: usize) {
        let queue = &self.queues[index];
        if let Some(first) = queue.chunks.front() {
            self.waiting.push(Reverse((if self.order == Order::Time { queue.time } else { first.rank }, index)));
        }
    }

    fn drop_chunk(&mut self, index: usize) {
        let queue = &mut self.queues[index];
        let group = &mut self.groups[queue.group];
        if let Some(done) = queue.chunks.pop_front() {
            group.open_sets[done.set - group.finished_sets].chunks_left -= 1;
        }
        while group.open_sets.pop_front_if(|set| set.chunks_left == 0).is_some() {
            group.finished_sets += 1;
        }
        group.busy_queues -= usize::from(queue.chunks.is_empty());
        queue.next = 0;
        self.needs_refill.push(queue.group);
    }

    /// Reads a group until the invariant holds for it.
    fn refill(&mut self, index: usize) {
        loop {
            let group = &mut self.groups[index];
            let is_short = |set: &OpenSet| group.bytes_read < set.horizon && group.busy_queues < group.queues;
            if group.is_exhausted || !group.open_sets.front().is_none_or(is_short) {
                return;
            }
            match self.source.pull(index) {
                Some(sets) => sets.into_iter().for_each(|set| self.accept(index, set)),
                None => group.is_exhausted = true,
            }
        }
    }

    fn accept(&mut self, group_index: usize, ChunkSet { mut chunks, end, window_end }: ChunkSet<P>) {
        let group = &mut self.groups[group_index];
        group.bytes_read = end;
        chunks.retain(|(_, chunk)| !chunk.packets.is_empty());
        if chunks.is_empty() {
            return;
        }
        let (horizon, place) = match self.order {
            Order::Time => (end + self.lookahead, 0),
            Order::Fragments => (window_end, window_end),
            Order::Arrival => (end, end),
        };
        let set = group.finished_sets + group.open_sets.len();
        group.open_sets.push_back(OpenSet { horizon, chunks_left: chunks.len() });
        for (index, chunk) in chunks {
            if self.queues.len() <= index {
                self.queues.resize_with(index + 1, || UnitQueue {
                    group: 0,
                    chunks: VecDeque::new(),
                    next: 0,
                    time: 0,
                });
            }
            let queue = &mut self.queues[index];
            queue.group = group_index;
            let rank = place << 8 | u64::from(chunk.trace_id.0);
            queue.chunks.push_back(QueuedChunk { chunk: Arc::new(chunk), set, rank });
            if queue.chunks.len() == 1 {
                self.groups[group_index].busy_queues += 1;
                self.enqueue(index);
            }
        }
    }
}
