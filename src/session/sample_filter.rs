//! Applies a filter to samples of trace, asking it once for each thread and each instruction.

use std::mem;

use super::Filter;
use crate::code::{Location, Program};
use crate::frontend::{BranchSample, InstructionMemo, InstructionSample, KeyedMemo, Memo, SampleConsumer, TraceSample};
use crate::queue::{Context, Loss};

/// A filter, with its verdicts on the threads and instructions that it has met.
pub struct CachedFilter<'p> {
    program: &'p Program,
    filter: &'p Filter,
    is_open: bool,
    tests_locations: bool,
    contexts: KeyedMemo<Context, bool>,
    locations: InstructionMemo<bool>,
    /// Whose the next samples are, and their time.
    pub context: Context,
    pub time: u64,
    /// `None` until a sample needs it, since only a sample counts as a match.
    context_passes: Option<bool>,
}

impl<'p> CachedFilter<'p> {
    pub fn new(program: &'p Program, filter: &'p Filter) -> Self {
        Self {
            program,
            filter,
            is_open: filter.is_open(),
            tests_locations: filter.tests_locations(),
            contexts: KeyedMemo::default(),
            locations: InstructionMemo::default(),
            context: Context::UNKNOWN,
            time: 0,
            context_passes: None,
        }
    }

    #[inline]
    pub fn attribute(&mut self, context: &Context, time: u64) {
        if self.context != *context {
            self.context = *context;
            self.context_passes = None;
        }
        self.time = time;
    }

    #[inline]
    pub fn passes(&mut self, sample: TraceSample<'_, 'p>) -> bool {
        self.is_open || (self.passes_context() & self.filter.passes_time(self.time) & self.passes_location(sample))
    }

    #[inline]
    fn passes_context(&mut self) -> bool {
        let Context { thread, cpu, .. } = self.context;
        let filter = self.filter;
        let ask = || {
            filter.passes_thread(thread.pid, thread.tid, &self.program.history.name(&thread)) & filter.passes_cpu(cpu)
        };
        *self.context_passes.get_or_insert_with(|| self.contexts.get(self.context, ask))
    }

    #[inline]
    fn passes_location(&mut self, sample: TraceSample<'_, 'p>) -> bool {
        let site = match sample {
            _ if !self.tests_locations => return true,
            TraceSample::Instruction(sample) => &sample.site,
            TraceSample::Branch(BranchSample { from: Some(from), .. }) => from,
            TraceSample::Branch(_) => return self.filter.passes_location(Location::NOWHERE),
            // Any code may have run in the hole.
            TraceSample::Loss(_) => return true,
        };
        self.locations.get(site, || self.filter.passes_location((*site).into()))
    }
}

/// A consumer that is given only the samples that pass a filter.
pub struct FilteredSamples<'p, C> {
    filter: CachedFilter<'p>,
    consumer: C,
    /// Whether the consumer knows whose the next samples are.
    is_attributed: bool,
}

impl<'p, C: SampleConsumer<'p>> FilteredSamples<'p, C> {
    pub fn new(program: &'p Program, filter: &'p Filter, consumer: C) -> Self {
        Self { filter: CachedFilter::new(program, filter), consumer, is_attributed: false }
    }

    #[inline(always)]
    fn take(&mut self, sample: TraceSample<'_, 'p>) {
        if self.filter.passes(sample) {
            if !mem::replace(&mut self.is_attributed, true) {
                self.consumer.attribute(&self.filter.context, self.filter.time);
            }
            sample.give_to(&mut self.consumer);
        }
    }
}

impl<'p, C: SampleConsumer<'p>> SampleConsumer<'p> for FilteredSamples<'p, C> {
    fn attribute(&mut self, context: &Context, time: u64) {
        self.filter.attribute(context, time);
        self.is_attributed = false;
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        self.take(TraceSample::Instruction(sample));
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        self.take(TraceSample::Branch(sample));
    }

    fn loss(&mut self, loss: &Loss) {
        self.take(TraceSample::Loss(loss));
    }

    fn start_batch(&mut self) {
        self.consumer.start_batch();
    }
}

impl<C: AsMut<B>, B> AsMut<B> for FilteredSamples<'_, C> {
    fn as_mut(&mut self) -> &mut B {
        self.consumer.as_mut()
    }
}
