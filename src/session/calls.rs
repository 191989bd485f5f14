//! Runs a decode into a consumer of single calls.

use super::{Outcome, Session};
use crate::analysis::calls::{CallSelector, CallSink};
use crate::analysis::timeline::{Timeline, TimelineNames, TraceClocks};

impl Session {
    /// The clocks that calls can be measured by.
    pub fn clocks(&self) -> TraceClocks {
        let has_cycles = self.recording().units.iter().any(|unit| unit.protocol.has_cycle_counts());
        TraceClocks { has_time: self.has_time(), has_cycles }
    }

    /// Gives a sink the calls that pass the filter and the selector. `between` is called again and again, and once at
    /// the end, so that results can be written as they come.
    pub fn follow_calls<'s, S: CallSink<'s>, E>(
        &'s self,
        shows_inlining: bool,
        selector: &mut CallSelector<'s>,
        sink: &mut S,
        mut between: impl FnMut(&mut S, &TimelineNames<'s>) -> Result<(), E>,
    ) -> Result<(TimelineNames<'s>, Outcome<'s>), E> {
        let mut timeline =
            Timeline::new(self.recording(), self.program(), self.clocks(), self.filter.tests_locations())
                .with_inlining(shows_inlining);
        let mut pass_on = |timeline: &mut Timeline<'s>| {
            let (entries, names) = timeline.take_entries();
            entries.for_each(|entry| selector.take(&entry, names, sink));
            between(sink, names)
        };
        let outcome = self.replay_in_steps(&mut timeline, &mut pass_on)?;
        timeline.finish();
        pass_on(&mut timeline)?;
        Ok((timeline.into_names(), outcome))
    }
}
