//! Runs a decode into the counters of ranges and taken branches.

use std::convert::Infallible;

use super::exclusions::{ExcludedProcesses, ProcessTest};
use super::range_filter::{QueueFilter, judge_code};
use super::{Outcome, Session};
use crate::analysis::edges::{
    BinaryCounts, ChunkCounter, EdgeCounts, EdgeJoiner, OriginDetail, SimpleperfCounter, by_binary,
};
use crate::analysis::executions::Executions;
use crate::analysis::profile::{BranchListCollector, BranchLists};
use crate::queue::{Chunk, ChunkSet, ChunkSource, CondensedChunks, Merger, Order, Packet};

impl Session {
    /// How often each range and each taken branch that passes the filter ran, in each binary.
    pub fn count_edges(&self) -> (Vec<BinaryCounts<'_>>, Outcome<'_>) {
        self.count_edges_with(OriginDetail::Ignored, None)
    }

    /// Like [`Self::count_edges`], with what led into the ranges, and without the processes that `excludes` names.
    pub fn count_edges_with(
        &self,
        detail: OriginDetail,
        excludes: Option<ProcessTest<'_>>,
    ) -> (Vec<BinaryCounts<'_>>, Outcome<'_>) {
        let (counts, outcome) = self.count_edges_by_code(detail, excludes);
        self.sum_by_binary(counts, outcome)
    }

    /// How often each instruction that passes the filter ran, also in code that no ELF file describes.
    pub fn count_instructions(&self) -> (Executions<'_>, Outcome<'_>) {
        let (mut counts, outcome) = self.count_edges_by_code(OriginDetail::Ignored, None);
        let outcome = self.filter_locations(&mut counts, outcome);
        (Executions::new(self.program(), &counts), outcome)
    }

    fn count_edges_by_code(
        &self,
        detail: OriginDetail,
        excludes: Option<ProcessTest<'_>>,
    ) -> (Vec<EdgeCounts<'_>>, Outcome<'_>) {
        let Ok(counted) = self.run::<_, Infallible>(self.order, |workers, chunks| {
            let new_counter = || ChunkCounter::new(self.program(), detail);
            let boundaries = CondensedChunks::new(workers, self.filter_chunks(chunks, excludes), new_counter);
            let mut merger = Merger::new(boundaries, self.order);
            let mut joiner = EdgeJoiner::new(self.program(), detail);
            while merger.next_slice(|slice| joiner.take_slice(slice)).is_some() {}
            Ok(vec![ChunkCounter::sum(workers, merger.into_source().condensers()), joiner.finish()])
        });
        counted
    }

    /// Like [`Self::count_edges`], but with the ranges and branches of `simpleperf inject`.
    pub fn count_edges_like_simpleperf(
        &self,
        excludes: Option<ProcessTest<'_>>,
    ) -> (Vec<BinaryCounts<'_>>, Outcome<'_>) {
        let Ok((counts, outcome)) = self.run::<_, Infallible>(Order::Fragments, |_, chunks| {
            let mut merger = Merger::new(self.filter_chunks(chunks, excludes), Order::Fragments);
            let mut counter = SimpleperfCounter::new(self.program());
            while merger.next_slice(|slice| counter.take_slice(slice)).is_some() {}
            Ok(vec![counter.finish()])
        });
        let (mut binaries, outcome) = self.sum_by_binary(counts, outcome);
        binaries.iter_mut().for_each(BinaryCounts::drop_branches_from_outside);
        (binaries, outcome)
    }

    /// simpleperf's branch lists of what passes the filter's threads, CPUs and times.
    pub fn collect_branch_lists(&self, excludes: Option<ProcessTest<'_>>) -> (BranchLists, Outcome<'_>) {
        let Ok(collected) = self.run::<_, Infallible>(self.order, |_, chunks| {
            let mut merger = Merger::new(self.filter_chunks(chunks, excludes), self.order);
            let mut collector = BranchListCollector::new(self.program());
            while merger.next_slice(|slice| collector.take_slice(slice)).is_some() {}
            Ok(collector.finish())
        });
        collected
    }

    fn filter_chunks<'t, S>(&self, source: S, excludes: Option<ProcessTest<'t>>) -> FilteredChunks<'_, 't, S> {
        let queues = (!self.filter.is_open()).then(|| QueueFilter::new(self.program(), &self.filter));
        let excluded = excludes.map(|test| ExcludedProcesses::new(&self.program().history, test));
        FilteredChunks { source, queues, excluded }
    }

    fn sum_by_binary<'s>(
        &'s self,
        mut counts: Vec<EdgeCounts<'s>>,
        outcome: Outcome<'s>,
    ) -> (Vec<BinaryCounts<'s>>, Outcome<'s>) {
        let outcome = self.filter_locations(&mut counts, outcome);
        let mut binaries = by_binary(counts);
        binaries.retain(|binary| !binary.ranges.is_empty() || !self.filter.tests_locations());
        (binaries, outcome)
    }

    /// Binaries and symbols are filtered after counting, so that the branches into and out of them are kept.
    fn filter_locations<'s>(&'s self, counts: &mut [EdgeCounts<'s>], outcome: Outcome<'s>) -> Outcome<'s> {
        for counts in counts.iter_mut().filter(|_| self.filter.tests_locations()) {
            counts.clip(|view, first, last| {
                let passing = judge_code(&self.filter, view, first, last).into_iter().filter(|part| part.passes);
                passing.map(|part| (part.first_offset, part.last_offset)).collect()
            });
        }
        outcome.with_verdict_of(&self.filter)
    }
}

/// Chunks in which a pause stands for what ran in the threads, on the CPUs and at the times that do not pass.
struct FilteredChunks<'s, 't, S> {
    source: S,
    queues: Option<QueueFilter<'s>>,
    excluded: Option<ExcludedProcesses<'s, 't>>,
}

impl<S: ChunkSource> ChunkSource for FilteredChunks<'_, '_, S> {
    fn sink_groups(&self) -> Vec<usize> {
        self.source.sink_groups()
    }

    fn pull(&mut self, group: usize) -> Option<Vec<ChunkSet>> {
        let mut sets = self.source.pull(group)?;
        if let Some(excluded) = &mut self.excluded {
            sets.iter_mut().flat_map(|set| &mut set.chunks).for_each(|(_, chunk)| excluded.remove_from(chunk));
        }
        if let Some(queues) = &mut self.queues {
            sets.iter_mut().flat_map(|set| &mut set.chunks).for_each(|(_, chunk)| filter_chunk(queues, chunk));
        }
        Some(sets)
    }
}

fn filter_chunk(queues: &mut QueueFilter<'_>, chunk: &mut Chunk) {
    for packet in &mut chunk.packets {
        queues.follow(chunk.queue, packet);
        if matches!(packet, Packet::Path(_) | Packet::Partial(_)) && !queues.passes(chunk.queue) {
            *packet = Packet::Pause;
        }
    }
    chunk.packets.dedup_by(|later, earlier| matches!((earlier, later), (Packet::Pause, Packet::Pause)));
}
