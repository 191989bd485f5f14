//! Calls as JSON Lines. What the trace cannot tell is left out.

use std::io::Write;

use super::{CallWriter, mark_name, start_of};
use crate::analysis::calls::{Call, CallEnd, FunctionSummary, ListedLine, PlacedMark, SlowCall};
use crate::analysis::timeline::{CallKind, Mark, Reading, TimelineNames, TraceClocks, Track};
use crate::output::{OutBuf, json};

fn owner(out: &mut OutBuf, track: &Track) {
    if track.thread.tid.0 <= 0 {
        json::number(out, "cpu", track.cpu.0);
    }
    if track.thread.tid.0 >= 0 {
        json::value(out, "comm", &track.name);
        json::optional(out, "pid", Some(track.thread.pid.0).filter(|&pid| pid >= 0));
        json::number(out, "tid", track.thread.tid.0);
    }
    json::optional(out, "coroutine", track.coroutine.map(|coroutine| coroutine.number));
}

fn cost(out: &mut OutBuf, cost: Reading, clocks: TraceClocks) {
    json::number(out, "instructions", cost.instructions);
    if clocks.has_cycles {
        json::number(out, "cycles", cost.cycles);
    }
    if clocks.has_time {
        json::number(out, "running_ns", cost.running);
        json::number(out, "paused_ns", cost.paused());
    }
}

impl<W: Write> CallWriter<W> {
    pub(super) fn line_as_json(&mut self, line: &ListedLine<'_>, names: &TimelineNames<'_>) {
        match line {
            ListedLine::Call(call, end) => self.call_members(call, *end, names),
            ListedLine::Return(call, end) => self.call_members(call, Some(*end), names),
            ListedLine::Mark(mark) => self.mark_members(mark, names),
        }
        json::end_line(&mut self.line);
    }

    pub(super) fn slow_call_as_json(&mut self, slow: &SlowCall<'_>, names: &TimelineNames<'_>) {
        self.call_members(&slow.call, Some(slow.end), names);
        json::list(&mut self.line, "callees", &slow.callees, |out, callee| {
            json::optional(out, "function", callee.function.map(|function| &names.function(function).name));
            json::number(out, "calls", callee.calls);
            cost(out, callee.cost, self.clocks);
        });
        json::end_line(&mut self.line);
    }

    pub(super) fn summary_as_json(&mut self, rows: &[FunctionSummary], names: &TimelineNames<'_>) {
        let out = &mut self.line;
        for row in rows {
            json::start_line(out, "function");
            json::value(out, "function", &names.function(row.function).name);
            json::number(out, "calls", row.whole_calls);
            json::number(out, "partial_calls", row.partial_calls);
            json::word(out, "clock", self.axis.name());
            json::number(out, "total", row.total.on(self.axis));
            json::optional(out, "median", row.median);
            json::optional(out, "p99", row.percentile_99);
            json::optional(out, "longest", row.longest);
            cost(out, row.total, self.clocks);
            json::end_line(out);
        }
    }

    fn start_object(&mut self, kind: &str, track: &Track, depth: usize, start: u64) {
        json::start_line(&mut self.line, kind);
        owner(&mut self.line, track);
        json::number(&mut self.line, "depth", depth);
        if self.clocks.has_time {
            json::number(&mut self.line, "start_ns", start);
        }
    }

    fn call_members(&mut self, call: &Call<'_>, end: Option<CallEnd>, names: &TimelineNames<'_>) {
        let kind = if end.is_some() { "call" } else { "begin" };
        self.start_object(kind, names.track(call.track), call.depth, call.reading.time);
        let out = &mut self.line;
        json::value(out, "function", &names.function(call.start.function).name);
        if let Some(site) = call.start.site {
            json::hex(out, "from", site.address.0);
            json::optional(out, "from_srcline", self.sources.of(site));
        }
        json::optional(out, "by_jump", (call.start.kind == CallKind::Jump).then_some(true));
        json::optional(out, "inlined", (call.start.kind == CallKind::Inlined).then_some(true));
        json::value(out, "start_seen", call.start.is_seen);
        if let Some(end) = end {
            json::value(out, "end_seen", end.is_seen);
            cost(out, end.cost, self.clocks);
        }
    }

    fn mark_members(&mut self, mark: &PlacedMark<'_>, names: &TimelineNames<'_>) {
        let (kind, cause) = match mark.mark {
            Mark::Pause { .. } => ("pause", mark_name(mark.mark)),
            Mark::Exception(_) => ("exception", mark_name(mark.mark)),
            Mark::Loss(cause) => ("loss", cause.name().to_owned()),
        };
        self.start_object(kind, names.track(mark.track), mark.depth, start_of(mark));
        json::value(&mut self.line, "cause", cause);
        if let (Mark::Pause { length, .. }, true) = (mark.mark, self.clocks.has_time) {
            let off_cpu = self.time_off_cpu(mark, names);
            json::number(&mut self.line, "paused_ns", length);
            json::optional(&mut self.line, "off_cpu_ns", (off_cpu > 0).then_some(off_cpu));
        }
    }
}
