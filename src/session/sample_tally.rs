//! Runs a decode into sums of samples.

use std::io;

use super::{Filter, Outcome, SampleRequest, Session};
use crate::analysis::sample_table::{SampleOrigin, SampleSum, SampleTally, TraceEvent};
use crate::code::InstructionRef;
use crate::frontend::{BranchSample, InstructionSample, SampleConsumer};
use crate::queue::{Context, Loss};

/// A tally as a consumer's buffer. It holds no text, so it is never handed on for being full.
#[derive(Default)]
struct TallyBuffer(SampleTally);

impl AsRef<[u8]> for TallyBuffer {
    fn as_ref(&self) -> &[u8] {
        &[]
    }
}

struct SampleCounter<'s> {
    filter: &'s Filter,
    /// Whose the next samples are, if they pass.
    context: Option<Context>,
    buffer: TallyBuffer,
}

impl SampleCounter<'_> {
    #[inline]
    fn count(&mut self, event: TraceEvent, site: Option<InstructionRef<'_>>, period: u64) {
        let Some(context) = self.context else { return };
        let origin = SampleOrigin { event, context, site: site.map(|site| (site.view.id, site.offset)) };
        self.buffer.0.0.entry(origin).or_default().add(SampleSum { samples: 1, period });
    }
}

impl<'s> SampleConsumer<'s> for SampleCounter<'s> {
    fn attribute(&mut self, context: &Context, time: u64) {
        self.context = (self.filter.passes_cpu(context.cpu) & self.filter.passes_time(time)).then_some(*context);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 's>) {
        self.count(TraceEvent::Instructions, Some(sample.site), sample.period);
    }

    fn branch(&mut self, sample: &BranchSample<'s>) {
        self.count(TraceEvent::Branches, sample.from, 1);
    }

    fn loss(&mut self, _loss: &Loss) {}
}

impl AsMut<TallyBuffer> for SampleCounter<'_> {
    fn as_mut(&mut self) -> &mut TallyBuffer {
        &mut self.buffer
    }
}

impl Session {
    /// Sums the samples on the CPUs and at the times that pass `filter`. As in perf, its other tests are left to the
    /// rows of a table, whose shares are then of all these samples.
    pub fn tally_samples<'s>(
        &'s self,
        request: SampleRequest,
        filter: &'s Filter,
    ) -> io::Result<(SampleTally, Outcome<'s>)> {
        let mut tally = SampleTally::default();
        let new_counter = || SampleCounter { filter, context: None, buffer: TallyBuffer::default() };
        let outcome = self.sample(request, new_counter, |buffer: &mut TallyBuffer| {
            tally.take_from(&mut buffer.0);
            Ok(())
        })?;
        Ok((tally, outcome))
    }
}
