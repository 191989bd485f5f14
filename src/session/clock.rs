//! Gives time to a trace whose timestamps are not kernel time.

use std::convert::Infallible;

use super::Session;
use crate::analysis::clock_fit::{ClockFit, TraceActivity};

impl Session {
    /// Has the timestamps turned into estimated kernel time, at a `frequency` in Hz or else at one that is fitted.
    ///
    /// That takes a decode of its own. Nothing changes if the trace has time already, or if none can be estimated.
    #[must_use]
    pub fn with_estimated_time(self, frequency: Option<f64>) -> Self {
        if self.has_time() || !self.input.has_timestamps() {
            return self;
        }
        let mut activity = TraceActivity::default();
        if self.recording().has_time {
            let Ok(_) = self.for_each_slice::<Infallible>(|slice| {
                activity.take(slice);
                Ok(())
            });
        }
        match ClockFit::new(&activity, self.recording(), frequency) {
            Some(fit) => Self { input: self.input.with_estimated_time(fit.conversion), clock_fit: Some(fit), ..self },
            None => self,
        }
    }

    /// Whether timestamp packets hold nanoseconds, be they kernel time or an estimate of it.
    pub fn has_time(&self) -> bool {
        self.input.has_time()
    }

    /// How time was estimated, if it was.
    pub fn clock_fit(&self) -> Option<&ClockFit> {
        self.clock_fit.as_ref()
    }
}
