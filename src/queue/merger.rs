//! Decides whose packets come next.
//!
//! Chunks arrive through *lanes*. A lane is trace that must be read in order, such as all that one
//! sink recorded, and it feeds one or more *streams*. Each stream has a key: its time, or the place
//! of its first chunk in the recording. The stream with the least key has the turn.
//!
//! A stream that is empty may yet get packets with a lesser key, so its lane is read ahead first.
//! Since a sink takes trace in the order it is made, it is enough to read a bounded way past the
//! lane's oldest chunk, which bounds memory too.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use super::{Chunk, Packet};

/// How many bytes of a lane's trace are put in order at once.
pub const LOOKAHEAD: u64 = 4 << 20;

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

/// A source of chunks, in lanes.
pub trait ChunkSource<P = Packet> {
    /// How many streams each lane can feed.
    fn sink_groups(&self) -> Vec<usize>;

    /// The lane's next chunks, or `None` at its end.
    fn pull(&mut self, lane: usize) -> Option<Vec<ChunkSet<P>>>;
}

/// The chunks from one cut of a fragment.
pub struct ChunkSet<P = Packet> {
    /// Each with its stream's number, which is unique across lanes.
    pub chunks: Vec<(usize, Chunk<P>)>,
    /// How many of the lane's bytes come before the end of the cut.
    pub end: u64,
    /// The same for the end of the fragment, or of its stretch of [`LOOKAHEAD`] bytes.
    pub window_end: u64,
}

struct Lane {
    streams: usize,
    busy_streams: usize,
    read: u64,
    is_exhausted: bool,
    /// For each delivery from the oldest that is not drained: how far to read before draining
    /// it, and how many of its chunks are left.
    open: VecDeque<(u64, usize)>,
    drained_deliveries: usize,
}

struct Stream<P> {
    lane: usize,
    chunks: VecDeque<Queued<P>>,
    next: usize,
    time: u64,
}

struct Queued<P> {
    chunk: Arc<Chunk<P>>,
    delivery: usize,
    rank: u64,
}

pub struct Merger<S, P = Packet> {
    supply: S,
    order: Order,
    lanes: Vec<Lane>,
    streams: Vec<Stream<P>>,
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    /// Lanes that may have to be read before the next turn.
    hungry: Vec<usize>,
}

/// A stream's right to go on, until its time passes that of the next stream.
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

    /// The turn ends with the first timestamp after this.
    #[inline]
    pub fn deadline(&self) -> u64 {
        self.deadline
    }

    /// The chunk's packets that are not yet taken, those past the end of the turn too.
    #[inline]
    pub fn rest(&self) -> &'d [P] {
        &self.packets[self.next..]
    }

    /// Takes the first of the [rest](Self::rest), without a look at the deadline. `time` is the stream's after them.
    #[inline]
    pub fn pass(&mut self, count: usize, time: u64) {
        (self.next, self.time) = (self.next + count, time);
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
    pub fn new(supply: S, order: Order) -> Self {
        let lane = |streams| Lane {
            streams,
            busy_streams: 0,
            read: 0,
            is_exhausted: false,
            open: VecDeque::new(),
            drained_deliveries: 0,
        };
        let lanes: Vec<Lane> = supply.sink_groups().into_iter().map(lane).collect();
        let hungry = (0..lanes.len()).rev().collect();
        Self { supply, order, lanes, streams: Vec::new(), waiting: BinaryHeap::new(), hungry }
    }

    pub fn supply(&self) -> &S {
        &self.supply
    }

    pub fn into_supply(self) -> S {
        self.supply
    }

    /// Gives the next turn to `take`, which may end it early. Returns `None` when all is drained.
    #[inline]
    pub fn turn<T>(&mut self, take: impl FnOnce(&mut MergeSlice<'_, P>) -> T) -> Option<T> {
        while let Some(lane) = self.hungry.pop() {
            self.feed(lane);
        }
        // The runner-up is a child of the heap's root.
        let (&Reverse((_, index)), others) = self.waiting.as_slice().split_first()?;
        let deadline = match others.iter().take(2).max() {
            Some(&Reverse((time, rival))) if self.order == Order::Time => time - u64::from(rival < index),
            _ => u64::MAX,
        };
        let stream = &mut self.streams[index];
        let chunk = &stream.chunks.front()?.chunk;
        let mut turn = MergeSlice { chunk, packets: &chunk.packets, next: stream.next, time: stream.time, deadline };
        let result = take(&mut turn);
        let is_used_up = turn.next == turn.packets.len();
        (stream.next, stream.time) = (turn.next, turn.time);
        if is_used_up {
            self.waiting.pop();
            self.drop_chunk(index);
            self.line_up(index);
        } else if let (Order::Time, Some(mut first)) = (self.order, self.waiting.peek_mut()) {
            *first = Reverse((stream.time, index));
        }
        Some(result)
    }

    #[inline]
    fn line_up(&mut self, index: usize) {
        let stream = &self.streams[index];
        if let Some(first) = stream.chunks.front() {
            self.waiting.push(Reverse((if self.order == Order::Time { stream.time } else { first.rank }, index)));
        }
    }

    fn drop_chunk(&mut self, index: usize) {
        let stream = &mut self.streams[index];
        let lane = &mut self.lanes[stream.lane];
        if let Some(done) = stream.chunks.pop_front() {
            lane.open[done.delivery - lane.drained_deliveries].1 -= 1;
        }
        while lane.open.pop_front_if(|&mut (_, left)| left == 0).is_some() {
            lane.drained_deliveries += 1;
        }
        lane.busy_streams -= usize::from(stream.chunks.is_empty());
        stream.next = 0;
        self.hungry.push(stream.lane);
    }

    fn feed(&mut self, index: usize) {
        loop {
            let lane = &mut self.lanes[index];
            let is_short = |&(horizon, _): &(u64, usize)| lane.read < horizon && lane.busy_streams < lane.streams;
            if lane.is_exhausted || !lane.open.front().is_none_or(is_short) {
                return;
            }
            match self.supply.pull(index) {
                Some(deliveries) => deliveries.into_iter().for_each(|delivery| self.accept(index, delivery)),
                None => lane.is_exhausted = true,
            }
        }
    }

    fn accept(&mut self, lane_index: usize, ChunkSet { mut chunks, end, window_end }: ChunkSet<P>) {
        let lane = &mut self.lanes[lane_index];
        lane.read = end;
        chunks.retain(|(_, chunk)| !chunk.packets.is_empty());
        if chunks.is_empty() {
            return;
        }
        let (horizon, place) = match self.order {
            Order::Time => (end + LOOKAHEAD, 0),
            Order::Fragments => (window_end, window_end),
            Order::Arrival => (end, end),
        };
        let delivery = lane.drained_deliveries + lane.open.len();
        lane.open.push_back((horizon, chunks.len()));
        for (index, chunk) in chunks {
            if self.streams.len() <= index {
                self.streams.resize_with(index + 1, || Stream { lane: 0, chunks: VecDeque::new(), next: 0, time: 0 });
            }
            let stream = &mut self.streams[index];
            stream.lane = lane_index;
            let rank = place << 8 | u64::from(chunk.trace_id.0);
            stream.chunks.push_back(Queued { chunk: Arc::new(chunk), delivery, rank });
            if stream.chunks.len() == 1 {
                self.lanes[lane_index].busy_streams += 1;
                self.line_up(index);
            }
        }
    }
}
