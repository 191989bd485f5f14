//! Has the workers turn each chunk into something shorter, before the chunks are merged.

use std::sync::Arc;

use super::{Chunk, ChunkSet, ChunkSource, Packet, Recycle, Timed};
use crate::workers::{JobWindow, Pending, PerWorker, Pool, Priority, Workers};

/// Does the part of an analysis that needs nothing but a chunk's own packets. Each worker has one.
pub trait Condenser: Send {
    /// What stands for some packets.
    type Piece: Timed + Send;

    /// `pieces` is empty when it is called.
    fn condense(&mut self, packets: &[Packet], pieces: &mut Vec<Self::Piece>);
}

/// A source of chunks whose packets have been condensed.
pub struct CondensedChunks<'w, 'job, S, C: Condenser> {
    jobs: CondensingJobs<'w, 'job, S, C>,
    /// For each sink group.
    windows: Vec<JobWindow<'job, Vec<ChunkSet<C::Piece>>>>,
}

/// What it takes to start the jobs that condense chunks.
struct CondensingJobs<'w, 'job, S, C: Condenser> {
    workers: &'w Workers<'job>,
    source: S,
    condensers: Arc<PerWorker<C>>,
    spares: Arc<Pool<Vec<C::Piece>>>,
}

impl<'w, 'job, S: ChunkSource, C: Condenser + 'job> CondensedChunks<'w, 'job, S, C> {
    pub fn new(workers: &'w Workers<'job>, source: S, new_condenser: impl FnMut() -> C) -> Self {
        let condensers = Arc::new(PerWorker::new(workers.count(), new_condenser));
        let groups = source.sink_groups();
        // The oldest job of a window is waited for at once, so another thread can only work on the later ones.
        let size = workers.backlog().div_ceil(groups.len().max(1)) + usize::from(workers.count() > 1);
        let windows = groups.iter().map(|_| JobWindow::new(size)).collect();
        Self { jobs: CondensingJobs { workers, source, condensers, spares: Arc::default() }, windows }
    }

    /// Gives other threads the chunks that are ready, up to so many `more` jobs in all than usual. It never waits.
    pub fn work_ahead(&mut self, more: usize) {
        let Self { jobs, windows } = self;
        if jobs.workers.count() > 1 && (1..=more).contains(&windows.len()) {
            let share = more / windows.len();
            for (group, window) in windows.iter_mut().enumerate() {
                window.overfill(share, || jobs.source.is_ready(group).then(|| jobs.start(group))?);
            }
        }
    }

    pub fn condensers(&self) -> &PerWorker<C> {
        &self.jobs.condensers
    }
}

impl<'job, S: ChunkSource, C: Condenser + 'job> CondensingJobs<'_, 'job, S, C> {
    /// Starts a job for a group's next chunks, unless it is at its end.
    fn start(&mut self, group: usize) -> Option<Pending<'job, Vec<ChunkSet<C::Piece>>>> {
        let (sets, condensers, spares) =
            (self.source.pull(group)?, Arc::clone(&self.condensers), Arc::clone(&self.spares));
        Some(self.workers.start_as(Priority::FollowUp, move |worker| {
            let mut condenser = condensers.get(worker);
            let mut condense = |(unit, chunk)| (unit, condense(&chunk, &mut *condenser, &spares));
            let condense_set = |ChunkSet { chunks, end, window_end }: ChunkSet| ChunkSet {
                chunks: chunks.into_iter().map(&mut condense).collect(),
                end,
                window_end,
            };
            sets.into_iter().map(condense_set).collect()
        }))
    }
}

impl<'job, S: ChunkSource, C: Condenser + 'job> ChunkSource<C::Piece> for CondensedChunks<'_, 'job, S, C> {
    fn sink_groups(&self) -> Vec<usize> {
        self.jobs.source.sink_groups()
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet<C::Piece>>> {
        self.windows[group].next(|| self.jobs.start(group))
    }
}

/// Only a chunk that was worth a spare buffer itself gets one for its pieces.
fn condense<C: Condenser>(chunk: &Chunk, condenser: &mut C, spares: &Arc<Pool<Vec<C::Piece>>>) -> Chunk<C::Piece> {
    let has_spare_buffer = chunk.recycle.as_ref().is_some_and(|recycle| recycle.buffers.is_some());
    let buffers = has_spare_buffer.then(|| Arc::clone(spares));
    let mut condensed = chunk.with_packets(buffers.as_ref().and_then(|spares| spares.take()).unwrap_or_default());
    condenser.condense(&chunk.packets, &mut condensed.packets);
    condensed.recycle = Some(Recycle { buffers, progress: None });
    condensed
}
