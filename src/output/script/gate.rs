//! Applies a filter to samples of trace, asking it once for each thread and each instruction.

use std::mem;

use super::format::Format;
use super::memo::{Memo, Remember, SiteMemo};
use crate::code::Location;
use crate::code::Program;
use crate::frontend::{Batch, BranchSample, InstructionSample, Sample, SampleConsumer};
use crate::output::{OutBuf, Renderer};
use crate::queue::{Context, Loss};
use crate::session::Filter;

pub struct CachedFilter<'p> {
    program: &'p Program,
    filter: &'p Filter,
    is_open: bool,
    tests_locations: bool,
    contexts: Memo<Context, bool>,
    locations: SiteMemo<bool>,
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
            contexts: Memo::default(),
            locations: SiteMemo::default(),
            context: Context::UNKNOWN,
            time: 0,
            context_passes: None,
        }
    }

    #[inline]
    pub fn attribute(&mut self, context: &Context, time: u64) {
        if self.context != *context {
            (self.context, self.context_passes) = (*context, None);
        }
        self.time = time;
    }

    #[inline]
    pub fn passes(&mut self, sample: Sample<'_, 'p>) -> bool {
        self.is_open || (self.passes_context() & self.filter.passes_time(self.time) & self.passes_location(sample))
    }

    #[inline]
    fn passes_context(&mut self) -> bool {
        let (Context { thread, cpu, .. }, filter) = (self.context, self.filter);
        let ask = || {
            filter.passes_thread(thread.pid, thread.tid, &self.program.history.name(&thread)) & filter.passes_cpu(cpu)
        };
        *self.context_passes.get_or_insert_with(|| self.contexts.get(self.context, ask))
    }

    #[inline]
    fn passes_location(&mut self, sample: Sample<'_, 'p>) -> bool {
        let site = match sample {
            _ if !self.tests_locations => return true,
            Sample::Instruction(sample) => &sample.site,
            Sample::Branch(BranchSample { from: Some(from), .. }) => from,
            Sample::Branch(_) => return self.filter.passes_location(Location::NOWHERE),
            // Any code may have run in the hole.
            Sample::Loss(_) => return true,
        };
        self.locations.get(site, || self.filter.passes_location((*site).into()))
    }
}

/// A format that is given only the samples that pass a filter.
pub struct Filtered<'p, F> {
    gate: CachedFilter<'p>,
    format: F,
    /// Whether the format knows whose the next samples are.
    is_attributed: bool,
}

impl<'p, F: Format<'p>> Filtered<'p, F> {
    pub fn new(program: &'p Program, filter: &'p Filter, format: F) -> Self {
        Self { gate: CachedFilter::new(program, filter), format, is_attributed: false }
    }

    #[inline(always)]
    fn take(&mut self, sample: Sample<'_, 'p>) {
        if self.gate.passes(sample) {
            if !mem::replace(&mut self.is_attributed, true) {
                self.format.attribute(&self.gate.context, self.gate.time);
            }
            sample.give_to(&mut self.format);
        }
    }
}

impl<'p, F: Format<'p>> SampleConsumer<'p> for Filtered<'p, F> {
    fn attribute(&mut self, context: &Context, time: u64) {
        self.gate.attribute(context, time);
        self.is_attributed = false;
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        self.take(Sample::Instruction(sample));
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        self.take(Sample::Branch(sample));
    }

    fn loss(&mut self, loss: &Loss) {
        self.take(Sample::Loss(loss));
    }
}

impl<'p, F: Format<'p>> Renderer<'p> for Filtered<'p, F> {
    fn render(&mut self, batch: Batch<'p>, text: &mut OutBuf) {
        mem::swap(self.format.text(), text);
        batch.play(self);
        mem::swap(self.format.text(), text);
    }
}
