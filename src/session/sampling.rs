//! Runs a decode into a consumer of samples.

use std::convert::Infallible;
use std::io;
use std::num::NonZeroUsize;

use super::parallel_samples::consume_batches;
use super::sample_filter::FilteredSamples;
use super::serial_samples::SampleSequence;
use super::{Outcome, Session};
use crate::decode::Scheduler;
use crate::frontend::{Batcher, BulkSampler, SampleBatch, SampleConsumer, SampleTime, Sampling, SerialSampler};
use crate::queue::Merger;

/// Which samples a consumer gets, and what must come with them.
#[derive(Clone, Copy, Default)]
pub struct SampleRequest {
    pub sampling: Sampling,
    /// Says whether a consumer's insertions can be placed among the samples by the trace's own time.
    pub time: SampleTime,
    /// How many samples are left out at the start, whether or not they pass the filter.
    pub skip: u64,
    /// Keeps only so many of each thread's last samples, among those that pass the filter.
    pub last: Option<NonZeroUsize>,
    /// The most addresses in an instruction sample's call chain, its own included.
    pub call_chain: Option<NonZeroUsize>,
    /// Whether samples need the depth of their stack.
    pub needs_depth: bool,
    pub needs_ipc: bool,
    /// Whether one consumer must get all samples, because it keeps something from each for the next.
    pub needs_sequence: bool,
}

impl SampleRequest {
    fn needs_stacks(&self) -> bool {
        self.call_chain.is_some() || self.needs_depth
    }

    fn is_serial(&self) -> bool {
        let selects_by_count = self.skip > 0 || self.last.is_some();
        selects_by_count || self.needs_stacks() || self.needs_ipc || self.needs_sequence
    }
}

impl Session {
    /// Gives consumers the samples that are asked for and that pass the filter.
    ///
    /// A consumer gathers its output in a buffer. `write` gets the buffers in the order of the samples, and must
    /// empty each. Every worker has a consumer of its own, unless a sample depends on those before it.
    pub fn sample<'s, C, B>(
        &'s self,
        request: SampleRequest,
        mut new_consumer: impl FnMut() -> C,
        write: impl FnMut(&mut B) -> io::Result<()>,
    ) -> io::Result<Outcome<'s>>
    where
        C: SampleConsumer<'s> + AsMut<B> + Send + 's,
        B: AsRef<[u8]> + Default + Send + 's,
    {
        let sampling = request.sampling;
        if request.is_serial() {
            self.sample_serially(request, new_consumer(), write)
        } else if self.filter.is_open() {
            self.sample_in_parallel(sampling, new_consumer, write)
        } else {
            let new_consumer = || FilteredSamples::new(self.program(), &self.filter, new_consumer());
            self.sample_in_parallel(sampling, new_consumer, write)
        }
    }

    /// All samples, unfiltered, for an iterator. They are made on the calling thread as it asks for them.
    pub fn samples_on_demand(&self, sampling: Sampling) -> SamplesOnDemand<'_> {
        SamplesOnDemand { merger: self.on_demand(), batcher: Batcher::new(self.program(), sampling) }
    }

    /// Gives a consumer that has no buffer all samples, unfiltered, each with its whole stack.
    pub fn sample_with_stacks<'s>(&'s self, sampling: Sampling, consumer: &mut impl SampleConsumer<'s>) -> Outcome<'s> {
        let mut sampler = SerialSampler::new(self.program(), sampling, true);
        let Ok(outcome) = self.for_each_slice::<Infallible>(|slice| {
            sampler.take_slice(slice, consumer);
            Ok(())
        });
        sampler.finish(consumer);
        outcome
    }

    fn sample_in_parallel<'s, C, B>(
        &'s self,
        sampling: Sampling,
        mut new_consumer: impl FnMut() -> C,
        write: impl FnMut(&mut B) -> io::Result<()>,
    ) -> io::Result<Outcome<'s>>
    where
        C: SampleConsumer<'s> + AsMut<B> + Send + 's,
        B: Default + Send + 's,
    {
        let new_worker = || {
            let consumer = new_consumer();
            let bulk = BulkSampler::new(&sampling, self.program().architecture).filter(|_| consumer.takes_bulk());
            SampleWorker { bulk, consumer }
        };
        let ((), outcome) = self.run(self.order, |workers, chunks| {
            let mut merger = Merger::new(chunks, self.order);
            let mut batcher = Batcher::new(self.program(), sampling);
            let batches = std::iter::from_fn(|| batcher.next(&mut merger));
            consume_batches(workers, new_worker, SampleWorker::consume, batches, write)
        })?;
        Ok(outcome)
    }

    /// Like [`Self::sample`], for a consumer of which there can be only one.
    pub fn sample_serially<'s, C: SampleConsumer<'s> + AsMut<B>, B: AsRef<[u8]>>(
        &'s self,
        request: SampleRequest,
        consumer: C,
        write: impl FnMut(&mut B) -> io::Result<()>,
    ) -> io::Result<Outcome<'s>> {
        let mut sampler = SerialSampler::new(self.program(), request.sampling, request.needs_stacks());
        if let Some(count) = request.last
            && request.skip == 0
            && !(self.filter.tests_locations() || self.filter.tests_times() || request.needs_ipc)
        {
            sampler.want_only_last(count.get() as u64);
        }
        let mut sequence = SampleSequence::new(self, request, consumer, write);
        let mut outcome = self.for_each_slice(|slice| {
            sampler.take_slice(slice, &mut sequence);
            sequence.check()
        })?;
        sampler.finish(&mut sequence);
        sequence.finish()?;
        // The samples and records that come after the last packet may have matched too.
        outcome.unmatched_filters = self.filter.unmatched().collect();
        Ok(outcome)
    }
}

/// What one worker turns batches into output with.
struct SampleWorker<C> {
    consumer: C,
    bulk: Option<BulkSampler>,
}

impl<'s, C: SampleConsumer<'s>> SampleWorker<C> {
    fn consume<B>(&mut self, batch: SampleBatch<'s>, buffer: &mut B)
    where
        C: AsMut<B>,
    {
        self.consumer.start_batch();
        std::mem::swap(self.consumer.as_mut(), buffer);
        match &mut self.bulk {
            Some(bulk) => batch.give_in_bulk(bulk, &mut self.consumer),
            None => batch.give_to(&mut self.consumer),
        }
        std::mem::swap(self.consumer.as_mut(), buffer);
    }
}

/// A decode into samples that goes on only when it is asked to.
pub struct SamplesOnDemand<'s> {
    merger: Merger<Scheduler<'s, 's>>,
    batcher: Batcher<'s>,
}

impl<'s> SamplesOnDemand<'s> {
    /// Gives a consumer the next batch of samples, which may be empty. Returns `None` after the last.
    pub fn feed(&mut self, consumer: &mut impl SampleConsumer<'s>) -> Option<()> {
        self.batcher.next(&mut self.merger).map(|batch| batch.give_to(consumer))
    }
}
