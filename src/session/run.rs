//! Starts the workers and the decoder, reports progress, and collects the outcome.

use std::convert::Infallible;

use super::{Filter, Session};
use crate::analysis::code_stats::CodeStats;
use crate::analysis::function_name::NearestNames;
use crate::decode::{DecodeInput, Scheduler};
use crate::queue::{ChunkSet, ChunkSource, DecodeTotals, MergeSlice, Merger, Order};
use crate::workers::Workers;

/// Is given the size of the trace when a decode starts, and returns what to tell how many bytes are done.
pub type ProgressWatcher = fn(u64) -> Box<dyn FnMut(u64)>;

/// What came of a decode, besides what its consumer got.
pub struct Outcome<'s> {
    pub input: &'s DecodeInput,
    /// They cover all of the trace, whatever the filter.
    pub totals: DecodeTotals,
    /// The options of the filter that nothing matched.
    pub unmatched_filters: Vec<&'static str>,
    /// What may have been meant, if the filter's symbols are among those.
    pub nearest_symbols: NearestNames,
}

impl Outcome<'_> {
    /// Brings it up to date with a filter that was applied after the decode.
    #[must_use]
    pub fn with_verdict_of(self, filter: &Filter) -> Self {
        Self { unmatched_filters: filter.unmatched().collect(), nearest_symbols: filter.nearest_symbols(), ..self }
    }
}

/// The chunks of a decode that is under way.
pub(super) struct DecodedChunks<'w, 's> {
    scheduler: Scheduler<'w, 's>,
    progress: Option<Box<dyn FnMut(u64)>>,
}

impl ChunkSource for &mut DecodedChunks<'_, '_> {
    fn sink_groups(&self) -> Vec<usize> {
        self.scheduler.sink_groups()
    }

    fn is_ready(&self, group: usize) -> bool {
        self.scheduler.is_ready(group)
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet>> {
        if let Some(progress) = &mut self.progress {
            progress(self.scheduler.bytes_done());
        }
        self.scheduler.pull(group)
    }
}

impl Session {
    /// Lends `consume` the workers and the unfiltered chunks, which it is to merge in `order`.
    pub(super) fn run<'s, T, E>(
        &'s self,
        order: Order,
        consume: impl FnOnce(&Workers<'s>, &mut DecodedChunks<'_, 's>) -> Result<T, E>,
    ) -> Result<(T, Outcome<'s>), E> {
        let trace_bytes = self.recording().fragments.iter().map(|fragment| fragment.len() as u64).sum();
        Workers::scoped(self.jobs, |workers| {
            let progress = self.progress.map(|start| start(trace_bytes));
            let mut chunks = DecodedChunks { scheduler: Scheduler::new(&self.input, workers, order), progress };
            let result = consume(workers, &mut chunks)?;
            let totals = chunks.scheduler.totals().clone();
            let (unmatched_filters, nearest_symbols) =
                (self.filter.unmatched().collect(), self.filter.nearest_symbols());
            Ok((result, Outcome { input: &self.input, totals, unmatched_filters, nearest_symbols }))
        })
    }

    /// Gives `take` all packets, unfiltered, a slice of one queue at a time. It stops at the first error.
    pub fn for_each_slice<E>(&self, take: impl FnMut(&mut MergeSlice<'_>) -> Result<(), E>) -> Result<Outcome<'_>, E> {
        self.merge(self.order, take)
    }

    /// Counts what ran in each mapping and on each CPU, unfiltered.
    pub fn code_stats(&self) -> (CodeStats, Outcome<'_>) {
        let mut stats = CodeStats::default();
        let Ok(outcome) = self.merge::<Infallible>(Order::Arrival, |slice| {
            stats.take(slice);
            Ok(())
        });
        (stats, outcome)
    }

    fn merge<E>(
        &self,
        order: Order,
        mut take: impl FnMut(&mut MergeSlice<'_>) -> Result<(), E>,
    ) -> Result<Outcome<'_>, E> {
        let ((), outcome) = self.run(order, |_, chunks| {
            let mut merger = Merger::new(chunks, order);
            while let Some(taken) = merger.next_slice(&mut take) {
                taken?;
            }
            Ok(())
        })?;
        Ok(outcome)
    }

    /// All packets, unfiltered, for an iterator. They are decoded on the calling thread as it asks for them.
    pub fn on_demand(&self) -> Merger<Scheduler<'_, '_>> {
        Merger::new(Scheduler::new(&self.input, Workers::INLINE, self.order), self.order)
    }
}
