//! Encodes samples one after another, for what needs all the trace before each: call chains, and
//! skipping the first few.

use super::samples::SampleEncoder;
use crate::analysis::stacks::Frame;
use crate::base::ExceptionLevel;
use crate::frontend::{Audience, Background, Sample, SampleConsumer};
use crate::perf_data::chain_marker;
use crate::queue::Context;

pub struct InSequence<'p> {
    pub encoder: SampleEncoder<'p>,
    /// The most addresses that a call chain has, or 0.
    depth: usize,
    skip: u64,
}

impl<'p> InSequence<'p> {
    pub fn new(encoder: SampleEncoder<'p>, depth: usize, skip: u64) -> Self {
        Self { encoder, depth, skip }
    }

    fn set_call_chain(&mut self, ip: u64, frames: &[Frame<'p>]) {
        let callers = frames.iter().rev().take(self.depth - 1);
        callers.clone().for_each(|frame| self.encoder.note(Some(frame.site.view)));
        let own = (self.encoder.level(), ip);
        let (chain, mut last_marker) = (&mut self.encoder.call_chain, None);
        chain.clear();
        for (level, address) in [own].into_iter().chain(callers.map(|frame| (frame.level, frame.return_address.0))) {
            let marker = if level == ExceptionLevel::El0 { chain_marker::USER } else { chain_marker::KERNEL };
            chain.extend((last_marker.replace(marker) != Some(marker)).then_some(marker));
            chain.push(address);
        }
    }
}

impl<'p> Audience<'p> for InSequence<'p> {
    fn attribute(&mut self, context: &Context, time: u64) {
        self.encoder.attribute(context, time);
    }

    fn take(&mut self, sample: Sample<'_, 'p>, background: Background<'_, 'p>) {
        match sample {
            Sample::Loss(_) if self.skip > 0 => return,
            _ if self.skip > 0 => return self.skip -= 1,
            Sample::Instruction(sample) if self.depth > 0 => {
                self.set_call_chain(sample.site.address().0, background.frames)
            }
            _ => {}
        }
        sample.give_to(&mut self.encoder);
    }
}
