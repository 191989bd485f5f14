//! Finds trace that cannot be charged to one thread with certainty.

use super::follow::{FollowerConfig, ThreadSource};
use super::input::DecodeInput;
use crate::input::{Fragment, Framing, Sink, TraceScope, UnitId};
use crate::queue::DecodeTotals;

impl DecodeInput {
    /// How many fragments hold trace that only switch records attribute, while those show several
    /// threads and the trace has no time to choose among them by.
    pub fn fragments_of_ambiguous_threads(&self, totals: &DecodeTotals) -> usize {
        if !self.program.history.has_switches() {
            return 0;
        }
        let is_ambiguous = |&(index, fragment): &(usize, &Fragment)| {
            let units = match &fragment.framing {
                Framing::Raw(unit) => std::slice::from_ref(unit),
                Framing::Frames => &self.recording.sinks[fragment.sink.0 as usize].units,
            };
            let has_trace = |unit: UnitId| {
                let id = self.recording.units[unit.0 as usize].trace_id.unwrap_or_default();
                totals.bytes.contains_key(&(fragment.sink, id))
            };
            units.iter().any(|&unit| has_trace(unit) && self.confuses_threads(&self.setting(index, unit), totals))
        };
        self.recording.fragments.iter().enumerate().filter(is_ambiguous).count()
    }

    /// Whether the thread IDs that the registers promise did not come, and no switch record stands in for them, though
    /// several threads ran.
    pub fn cannot_tell_threads_apart(&self, totals: &DecodeTotals) -> bool {
        let recording = &self.recording;
        let is_per_thread = recording.fragments.iter().any(|fragment| fragment.per_thread);
        let mut threads = recording.side_band.iter().map(|record| record.tid).filter(|tid| tid.0 > 0);
        let has_several = threads.next().is_some_and(|first| threads.any(|tid| tid != first));
        let shares_a_sink = |sink: &Sink| sink.units.len() > 1;
        let is_mixed =
            recording.sinks.iter().any(shares_a_sink) || recording.fragments.iter().any(|it| it.thread.is_none());
        totals.lacks_thread_ids && !self.program.history.has_switches() && !is_per_thread && has_several && is_mixed
    }

    fn confuses_threads(
        &self,
        &FollowerConfig { threads, clock, cpu, interval, .. }: &FollowerConfig<'_>,
        totals: &DecodeTotals,
    ) -> bool {
        let follows_switches = match threads {
            ThreadSource::Switches => true,
            ThreadSource::ContextId(None) | ThreadSource::Vmid(None) => totals.lacks_thread_ids,
            _ => false,
        };
        if !follows_switches || clock.dates_records() {
            return false;
        }
        let (history, modifiers) = (&self.program.history, &self.recording.trace_modifiers);
        // Without -a, tracing stops at a switch, so only a thread that came in can have trace.
        let is_continuous = self.recording.perf.as_ref().is_some_and(|perf| perf.mode == Some(TraceScope::SystemWide));
        let at_start = history.scheduled(cpu, interval.first).filter(|_| is_continuous).map(|(tid, _)| tid);
        let traces_idle = !modifiers.contains('u') || modifiers.contains('k');
        let all = at_start.into_iter().chain(history.switched_in(cpu, interval));
        let mut traced = all.filter(|tid| traces_idle || tid.0 != 0);
        traced.next().is_some_and(|first| traced.any(|tid| tid != first))
    }
}
