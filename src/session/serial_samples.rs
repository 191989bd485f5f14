//! Selects samples one after another, and says when a consumer's insertions are due.

use std::io;
use std::marker::PhantomData;

use super::last_samples::LastSamples;
use super::sample_filter::CachedFilter;
use super::{SampleRequest, Session};
use crate::frontend::{BranchSample, InstructionSample, SampleConsumer, SampleExtras, SampleTime, TraceSample};
use crate::queue::{Context, Loss};

/// Output goes out in pieces that fit a core's own cache.
pub const WRITE_SIZE: usize = 256 << 10;

/// Applies the skip, the filter and `--last` to all samples, in that order, and passes on those that are left.
pub struct SampleSequence<'s, C, B, W> {
    skip: u64,
    filter: CachedFilter<'s>,
    last: Option<LastSamples<'s>>,
    most_callers: usize,
    output: SequenceOutput<C, B, W>,
}

/// The consumer, and where its buffer goes.
struct SequenceOutput<C, B, W> {
    consumer: C,
    /// What the consumer was last told.
    attributed: Option<(Context, u64)>,
    samples_have_time: bool,
    write: W,
    /// The first error of `write`, after which nothing more is written.
    error: Option<io::Error>,
    buffer_type: PhantomData<B>,
}

impl<'s, C, B, W> SampleSequence<'s, C, B, W>
where
    C: SampleConsumer<'s> + AsMut<B>,
    B: AsRef<[u8]>,
    W: FnMut(&mut B) -> io::Result<()>,
{
    pub fn new(session: &'s Session, request: SampleRequest, consumer: C, write: W) -> Self {
        Self {
            skip: request.skip,
            filter: CachedFilter::new(session.program(), session.filter()),
            last: request.last.map(LastSamples::new),
            most_callers: request.call_chain.map_or(0, |len| len.get() - 1),
            output: SequenceOutput {
                consumer,
                attributed: None,
                samples_have_time: request.time == SampleTime::Traced,
                write,
                error: None,
                buffer_type: PhantomData,
            },
        }
    }

    /// Fails if a write has.
    #[inline]
    pub fn check(&mut self) -> io::Result<()> {
        self.output.error.take().map_or(Ok(()), Err)
    }

    /// Passes on all that was held back, and writes the rest of the output.
    pub fn finish(mut self) -> io::Result<()> {
        for kept in self.last.take().map(LastSamples::into_samples).unwrap_or_default() {
            kept.lend(|sample, extras| self.output.give(&kept.context, kept.time, sample, extras));
        }
        self.output.insert_until(u64::MAX);
        self.output.write_if_at_least(0);
        self.check()
    }
}

impl<'s, C, B, W> SampleConsumer<'s> for SampleSequence<'s, C, B, W>
where
    C: SampleConsumer<'s> + AsMut<B>,
    B: AsRef<[u8]>,
    W: FnMut(&mut B) -> io::Result<()>,
{
    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        self.filter.attribute(context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 's>) {
        self.sample_with_extras(TraceSample::Instruction(sample), &SampleExtras::NONE);
    }

    fn branch(&mut self, sample: &BranchSample<'s>) {
        self.sample_with_extras(TraceSample::Branch(sample), &SampleExtras::NONE);
    }

    fn loss(&mut self, loss: &Loss) {
        self.sample_with_extras(TraceSample::Loss(loss), &SampleExtras::NONE);
    }

    #[inline]
    fn sample_with_extras(&mut self, sample: TraceSample<'_, 's>, extras: &SampleExtras<'_, 's>) {
        if self.skip > 0 {
            self.skip -= u64::from(!matches!(sample, TraceSample::Loss(_)));
            return;
        }
        if !self.filter.passes(sample) {
            return;
        }
        let callers = &extras.callers[extras.callers.len().saturating_sub(self.most_callers)..];
        let extras = SampleExtras { callers, ..*extras };
        match &mut self.last {
            Some(last) => last.keep(&self.filter.context, self.filter.time, sample, &extras),
            None => self.output.give(&self.filter.context, self.filter.time, sample, &extras),
        }
    }
}

impl<'s, C, B, W> SequenceOutput<C, B, W>
where
    C: SampleConsumer<'s> + AsMut<B>,
    B: AsRef<[u8]>,
    W: FnMut(&mut B) -> io::Result<()>,
{
    #[inline]
    fn give(&mut self, context: &Context, time: u64, sample: TraceSample<'_, 's>, extras: &SampleExtras<'_, 's>) {
        self.insert_until(if self.samples_have_time { time } else { extras.recorded.0 });
        if self.attributed != Some((*context, time)) {
            self.attributed = Some((*context, time));
            self.consumer.attribute(context, time);
        }
        self.consumer.sample_with_extras(sample, extras);
        self.write_if_at_least(WRITE_SIZE);
    }

    #[inline]
    fn insert_until(&mut self, time: u64) {
        while self.consumer.next_insertion().is_some_and(|next| next.0 <= time) && self.error.is_none() {
            self.consumer.insert();
            self.write_if_at_least(WRITE_SIZE);
        }
    }

    #[inline]
    fn write_if_at_least(&mut self, size: usize) {
        let buffer: &mut B = self.consumer.as_mut();
        if B::as_ref(buffer).len() >= size && self.error.is_none() {
            self.error = (self.write)(buffer).err();
        }
    }
}
