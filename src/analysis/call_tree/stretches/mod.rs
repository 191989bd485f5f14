//! Has the workers sum up each chunk, so that one thread has little left to do with the stacks.
//!
//! A *stretch* is a run of ranges that does the same to any stack: each of its returns goes to one of its own calls,
//! and each of its jumps leaves the stack alone. A worker can count it without knowing the thread or its callers.
//!
//! ```text
//! depth      ┌─┐   ┌───┐           ┌──
//!          ┌─┘ └───┘   └─┐   ┌─┐ ┌─┘
//!                        └───┘ └─┘
//!          |<- stretch ->|<- stretch ->|      the return between them is left to the thread's own stack
//! ```
//!
//! A stretch may end at any range without changing a result, and does so at the end of its chunk.

mod packed;
mod steps;
mod summarizer;

use std::sync::Arc;

use self::summarizer::Summarizer;
use super::{FlowCounts, PlaceId, RunCounts, Symbolizer};
use crate::analysis::stacks::Leap;
use crate::code::Program;
use crate::queue::{Chunk, ChunkSet, ChunkSource, Packet, Timed};
use crate::workers::{JobWindow, PerWorker, Priority, Workers};

/// What is left of a chunk once its stretches are counted.
pub enum Piece<'p> {
    Packet(Packet),
    Stretch(Box<Stretch<'p>>),
}

/// What a stretch does to the stack, and what ran in it.
pub struct Stretch<'p> {
    pub leap: Leap<'p>,
    pub total: RunCounts,
    pub places: Vec<(PlaceId, PlaceCounts)>,
}

/// The counts of one place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct PlaceCounts {
    pub own: FlowCounts,
    /// With all that ran while it was on the stack, however many times it was there.
    pub inclusive: RunCounts,
}

impl Timed for Piece<'_> {
    fn time(&self) -> Option<u64> {
        if let Self::Packet(packet) = self { packet.time() } else { None }
    }
}

/// A source of chunks in which stretches stand for all paths.
pub struct StretchSource<'w, 'p, S> {
    workers: &'w Workers<'p>,
    source: S,
    summarizers: Arc<PerWorker<Summarizer<'p>>>,
    /// For each sink group.
    windows: Vec<JobWindow<'p, Vec<ChunkSet<Piece<'p>>>>>,
}

impl<'w, 'p, S: ChunkSource> StretchSource<'w, 'p, S> {
    /// Places get the numbers that they have in `symbolizer`, which must not show inlining.
    pub fn new(program: &'p Program, symbolizer: &Symbolizer<'p>, workers: &'w Workers<'p>, source: S) -> Self {
        let summarizers = Arc::new(PerWorker::new(workers.count(), || Summarizer::new(program, symbolizer.fork())));
        let groups = source.sink_groups();
        let windows = groups.iter().map(|_| JobWindow::new(workers.backlog().div_ceil(groups.len()))).collect();
        Self { workers, source, summarizers, windows }
    }
}

impl<'p, S: ChunkSource> ChunkSource<Piece<'p>> for StretchSource<'_, 'p, S> {
    fn sink_groups(&self) -> Vec<usize> {
        self.source.sink_groups()
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet<Piece<'p>>>> {
        self.windows[group].next(|| {
            let (sets, summarizers) = (self.source.pull(group)?, Arc::clone(&self.summarizers));
            Some(self.workers.start_as(Priority::FollowUp, move |worker| {
                let mut summarizer = summarizers.get(worker);
                sets.into_iter().map(|set| summarize_set(set, &mut summarizer)).collect()
            }))
        })
    }
}

fn summarize_set<'p>(set: ChunkSet, summarizer: &mut Summarizer<'p>) -> ChunkSet<Piece<'p>> {
    let summarize = |(unit, chunk): (usize, Chunk)| (unit, with_packets(&chunk, summarizer.summarize(&chunk.packets)));
    ChunkSet { chunks: set.chunks.into_iter().map(summarize).collect(), end: set.end, window_end: set.window_end }
}

/// A chunk from the same slice of trace that holds something else.
pub fn with_packets<P, Q>(chunk: &Chunk<P>, packets: Vec<Q>) -> Chunk<Q> {
    let Chunk { queue, ring, recorded, trace_id, .. } = *chunk;
    Chunk { queue, ring, recorded, trace_id, packets, recycle: None }
}
