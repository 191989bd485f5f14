//! Samples together with the calls that led to them.

use std::fmt;

use super::samples::SampleBuilder;
use super::{DecodeSummary, Instruction, Sample};
use crate::analysis::stacks::{Frame, FrameKind};
use crate::base::Address;
use crate::frontend::{self, BranchSample, InstructionSample, SampleConsumer, SampleExtras, TraceSample};
use crate::queue;
use crate::session::Session;

/// The callers that wait to be returned to, as the trace shows them.
///
/// Callers from before the trace started, or before a loss, are unknown. A branch sample has
/// already had its effect on the stack.
#[derive(Clone, Copy)]
pub struct CallStack<'a, 'r>(&'a [Frame<'r>]);

impl<'a, 'r> CallStack<'a, 'r> {
    /// The callers, innermost first.
    pub fn callers(&self) -> impl DoubleEndedIterator<Item = Caller<'r>> + ExactSizeIterator + use<'a, 'r> {
        self.0.iter().rev().map(|frame| Caller {
            instruction: Instruction(frame.site),
            return_address: frame.return_address,
            is_interrupted: frame.kind != FrameKind::Call,
        })
    }
}

impl fmt::Debug for CallStack<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.callers()).finish()
    }
}

/// One frame of a [`CallStack`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Caller<'r> {
    /// The call, or the last instruction that ran before an exception or a signal.
    pub instruction: Instruction<'r>,
    /// Where it goes on.
    pub return_address: Address,
    /// Whether an exception or a signal took control from it, rather than a call.
    pub is_interrupted: bool,
}

/// Hands each sample and its stack to a user's closure.
struct StackSamples<'r, F> {
    builder: SampleBuilder<'r>,
    consumer: F,
}

impl<'r, F: FnMut(Sample<'r>, CallStack<'_, 'r>)> SampleConsumer<'r> for StackSamples<'r, F> {
    fn attribute(&mut self, context: &queue::Context, time: u64) {
        self.builder.attribute(context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'r>) {
        self.sample_with_extras(TraceSample::Instruction(sample), &SampleExtras::NONE);
    }

    fn branch(&mut self, sample: &BranchSample<'r>) {
        self.sample_with_extras(TraceSample::Branch(sample), &SampleExtras::NONE);
    }

    fn loss(&mut self, loss: &queue::Loss) {
        self.sample_with_extras(TraceSample::Loss(loss), &SampleExtras::NONE);
    }

    fn sample_with_extras(&mut self, sample: TraceSample<'_, 'r>, extras: &SampleExtras<'_, 'r>) {
        (self.consumer)(self.builder.build(sample), CallStack(extras.callers));
    }
}

pub(super) fn for_each_sample<'r>(
    session: &'r Session,
    sampling: frontend::Sampling,
    consumer: impl FnMut(Sample<'r>, CallStack<'_, 'r>),
) -> DecodeSummary {
    let mut samples = StackSamples { builder: SampleBuilder::new(session.program()), consumer };
    DecodeSummary::of(&session.sample_with_stacks(sampling, &mut samples).totals)
}
