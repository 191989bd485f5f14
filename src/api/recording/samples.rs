//! A recording as the samples that `csdecode script` prints.

use std::collections::VecDeque;
use std::fmt;
use std::num::NonZeroU64;

use super::{Context, Instruction, Loss};
use crate::code::Program;
use crate::frontend::{self, BranchFilter, BranchKind, BranchSample, InstructionSample, SampleConsumer};
use crate::queue;
use crate::session::{SamplesOnDemand, Session};

/// Which samples to make. Losses are always among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sampling(pub(super) frontend::Sampling);

impl Sampling {
    /// A sample for every `period` instructions, as with `--itrace=iN`. 0 counts as 1.
    pub fn instructions(period: u64) -> Self {
        let period = Some(NonZeroU64::new(period.min(frontend::LONGEST_PERIOD)).unwrap_or(NonZeroU64::MIN));
        Self(frontend::Sampling { period, losses: true, ..frontend::Sampling::default() })
    }

    /// A sample for every taken branch, as with `--itrace=b`.
    pub fn branches() -> Self {
        Self(frontend::Sampling { losses: true, ..frontend::Sampling::default() }).and_branches()
    }

    /// Adds a sample for every taken branch.
    pub fn and_branches(self) -> Self {
        Self(frontend::Sampling { branches: Some(BranchFilter::All), ..self.0 })
    }
}

/// Something that happened, with who did it and when.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'r> {
    /// Who ran the instruction, or the source of the branch.
    pub context: Context<'r>,
    /// The latest timestamp, if there was one. See [`Recording::has_kernel_time`](crate::Recording::has_kernel_time).
    pub time: Option<u64>,
    /// What happened.
    pub event: Event<'r>,
}

/// What a sample is of.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'r> {
    /// The last instruction of a sampling period.
    Instruction(Instruction<'r>),
    /// A taken branch, an exception or the return from one.
    #[non_exhaustive]
    Branch {
        /// `None` where trace starts, and in code that cannot be read.
        from: Option<Instruction<'r>>,
        /// `None` where trace ends, and in code that cannot be read.
        to: Option<Instruction<'r>>,
        /// What kind it is.
        kind: BranchKind,
    },
    /// Part of the execution is unknown.
    Loss(Loss<'r>),
}

/// The iterator of [`Recording::samples`](crate::Recording::samples).
#[must_use = "nothing is decoded until it is iterated"]
pub struct Samples<'r> {
    source: SamplesOnDemand<'r>,
    collector: SampleCollector<'r>,
}

impl<'r> Samples<'r> {
    pub(super) fn new(session: &'r Session, sampling: Sampling) -> Self {
        Self {
            source: session.samples_on_demand(sampling.0),
            collector: SampleCollector { builder: SampleBuilder::new(session.program()), ready: VecDeque::new() },
        }
    }
}

impl fmt::Debug for Samples<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Samples").finish_non_exhaustive()
    }
}

impl<'r> Iterator for Samples<'r> {
    type Item = Sample<'r>;

    fn next(&mut self) -> Option<Sample<'r>> {
        while self.collector.ready.is_empty() {
            self.source.feed(&mut self.collector)?;
        }
        self.collector.ready.pop_front()
    }
}

/// Makes public samples of the frontend's, with the context and the time that it was last told.
pub(super) struct SampleBuilder<'r> {
    context: Context<'r>,
    time: Option<u64>,
}

impl<'r> SampleBuilder<'r> {
    pub fn new(program: &'r Program) -> Self {
        Self { context: Context { program, inner: queue::Context::UNKNOWN }, time: None }
    }

    pub fn attribute(&mut self, context: &queue::Context, time: u64) {
        self.context.inner = *context;
        self.time = (time != 0).then_some(time);
    }

    #[inline]
    pub fn build(&self, sample: frontend::TraceSample<'_, 'r>) -> Sample<'r> {
        let event = match sample {
            frontend::TraceSample::Instruction(sample) => Event::Instruction(Instruction(sample.site)),
            frontend::TraceSample::Branch(&BranchSample { from, to, flags, .. }) => {
                Event::Branch { from: from.map(Instruction), to: to.map(Instruction), kind: flags.kind }
            }
            frontend::TraceSample::Loss(loss) => Event::Loss(Loss::new(self.context.program, loss)),
        };
        Sample { context: self.context, time: self.time, event }
    }
}

/// Keeps the samples of a batch until the iterator gives them out.
struct SampleCollector<'r> {
    builder: SampleBuilder<'r>,
    ready: VecDeque<Sample<'r>>,
}

impl<'r> SampleConsumer<'r> for SampleCollector<'r> {
    fn attribute(&mut self, context: &queue::Context, time: u64) {
        self.builder.attribute(context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'r>) {
        self.ready.push_back(self.builder.build(frontend::TraceSample::Instruction(sample)));
    }

    fn branch(&mut self, sample: &BranchSample<'r>) {
        self.ready.push_back(self.builder.build(frontend::TraceSample::Branch(sample)));
    }

    fn loss(&mut self, loss: &queue::Loss) {
        self.ready.push_back(self.builder.build(frontend::TraceSample::Loss(loss)));
    }
}
