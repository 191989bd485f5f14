//! The one way to run a decode into a consumer.
//!
//! A [`Session`] decides how many threads work, in which order the queues are merged, which clock
//! the timestamps follow and what is filtered out. Each of its methods decodes the whole trace into
//! one kind of consumer, and gives an [`Outcome`].

mod calls;
mod clock;
mod edges;
mod exclusions;
mod filter;
mod flow;
mod last_samples;
mod live;
mod many;
mod parallel_samples;
mod paths;
mod range_filter;
mod run;
mod sample_filter;
mod sample_tally;
mod sampling;
mod serial_samples;

use std::num::NonZeroUsize;

pub use calls::FollowedCalls;
pub use exclusions::ProcessTest;
pub use filter::{Criteria, Filter};
pub use live::{LiveEvent, follow_pipe};
pub use many::for_each_recording;
pub use run::{Outcome, ProgressWatcher};
pub use sampling::{SampleRequest, SamplesOnDemand};
pub use serial_samples::WRITE_SIZE;

use crate::analysis::clock_fit::ClockFit;
use crate::code::Program;
use crate::decode::DecodeInput;
use crate::input::Recording;
use crate::queue::Order;

/// A recording and its code, with all the choices that a decode of it depends on.
pub struct Session {
    input: DecodeInput,
    clock_fit: Option<ClockFit>,
    jobs: NonZeroUsize,
    order: Order,
    filter: Filter,
    progress: Option<ProgressWatcher>,
}

impl Session {
    /// A session that decodes everything on the calling thread, in the truest order that the trace allows.
    pub fn new(input: DecodeInput) -> Self {
        let order = input.natural_order();
        Self { input, clock_fit: None, jobs: NonZeroUsize::MIN, order, filter: Filter::default(), progress: None }
    }

    /// Sets how many threads work. No result depends on it.
    #[must_use]
    pub fn with_jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs, ..self }
    }

    /// Merges the queues in the order of their fragments, whatever the timestamps say.
    #[must_use]
    pub fn in_fragment_order(self) -> Self {
        Self { order: Order::Fragments, ..self }
    }

    /// Sets which part of the execution the consumer gets.
    #[must_use]
    pub fn with_filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Takes the filter out, for a caller that applies it itself.
    pub fn without_filter(mut self) -> (Self, Filter) {
        let filter = std::mem::take(&mut self.filter);
        (self, filter)
    }

    /// Has each decode tell a watcher how far it is.
    #[must_use]
    pub fn with_progress(self, progress: ProgressWatcher) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// Leaves out the timestamps that only the time of a sample needs, unless the filter tests them.
    #[must_use]
    pub fn without_sample_times(self) -> Self {
        if self.filter.tests_times() { self } else { Self { input: self.input.without_sample_times(), ..self } }
    }

    pub fn input(&self) -> &DecodeInput {
        &self.input
    }

    pub fn recording(&self) -> &Recording {
        &self.input.recording
    }

    pub fn program(&self) -> &Program {
        &self.input.program
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Whether timestamp packets hold nanoseconds of kernel time.
    pub fn has_kernel_time(&self) -> bool {
        self.input.has_kernel_time()
    }
}
