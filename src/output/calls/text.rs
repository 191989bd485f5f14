//! Calls as lines of text. Those that are no call or mark start with `#`.

use std::io::Write;

use super::{CallWriter, mark_name, start_of, track_name};
use crate::analysis::calls::{Call, CallEnd, CalleeCost, FunctionSummary, ListedLine, PlacedMark, SlowCall};
use crate::analysis::timeline::{CallKind, Mark, Reading, TimeAxis, TimelineNames, TrackId};
use crate::base::Nanoseconds;
use crate::output::table::Table;

/// Deeper calls are indented no further, so that runaway recursion does not square the output.
const DEEPEST_INDENT: usize = 64;
/// How many of a slow call's callees get a line.
const MOST_CALLEES: usize = 5;

const START_WIDTH: usize = 17;
const COUNT_WIDTH: usize = 13;
const TIME_WIDTH: usize = 11;

/// What the columns of numbers hold.
#[derive(Clone, Copy)]
enum Cost {
    Known(Reading),
    /// A later line has it.
    Later,
    /// Only a length of pause, if any.
    Paused(u64),
}

impl<W: Write> CallWriter<W> {
    pub(super) fn line_as_text(&mut self, line: &ListedLine<'_>, names: &TimelineNames<'_>) {
        self.head(line.track(), names);
        match line {
            ListedLine::Call(call, end) => self.call(call, *end, call.depth, names),
            ListedLine::Return(call, end) => {
                self.columns(None, Cost::Known(end.cost), call.depth);
                let ending = if end.is_seen { "returns" } else { "is not seen to end" };
                writeln!(self.line, "{} {ending}", names.function(call.start.function).name);
            }
            ListedLine::Mark(mark) => self.mark(mark, names),
        }
    }

    pub(super) fn slow_call_as_text(
        &mut self,
        SlowCall { call, end, callees }: &SlowCall<'_>,
        names: &TimelineNames<'_>,
    ) {
        self.head(call.track, names);
        self.call(call, Some(*end), 0, names);
        let mut others = CalleeCost { function: None, calls: 0, cost: Reading::default() };
        for (index, callee) in callees.iter().enumerate() {
            if index < MOST_CALLEES && callee.function.is_some() {
                self.callee(callee, names);
            } else {
                others.calls += callee.calls;
                others.cost += callee.cost;
            }
        }
        if others.calls > 0 {
            self.callee(&others, names);
        }
    }

    pub(super) fn summary_as_text(&mut self, rows: &[FunctionSummary], names: &TimelineNames<'_>) {
        const COUNTED: &[&str] = &[">calls", ">partial", ">total", ">median", ">p99", ">longest", "function"];
        const TIMED: &[&str] =
            &[">calls", ">partial", ">total", ">median", ">p99", ">longest", ">paused", ">instructions", "function"];
        let axis = self.axis;
        let length = |length: Option<u64>| match length {
            Some(length) if axis.is_time() => Nanoseconds(length).to_string(),
            Some(length) => length.to_string(),
            None => "-".into(),
        };
        let cells = |row: &FunctionSummary| {
            let mut cells = vec![row.whole_calls.to_string(), row.partial_calls.to_string()];
            cells.extend([Some(row.total.on(axis)), row.median, row.percentile_99, row.longest].map(length));
            if axis.is_time() {
                cells.extend([length(Some(row.total.paused())), row.total.instructions.to_string()]);
            }
            cells.push(names.function(row.function).name.clone());
            cells
        };
        let measure = match axis {
            TimeAxis::Time => "time, with pauses",
            TimeAxis::Running => "time, without pauses",
            TimeAxis::Cycles | TimeAxis::Instructions => axis.name(),
        };
        let table = Table::new("# ", if axis.is_time() { TIMED } else { COUNTED }, rows.iter().map(cells));
        write!(self.line, "# Lengths are in {measure}, and include callees.\n{table}");
    }

    /// Writes the headings before the first line, and the track's name whenever it changes.
    fn head(&mut self, track: TrackId, names: &TimelineNames<'_>) {
        if self.track.is_none() {
            self.line.push("#");
            let (has_time, has_cycles) = (self.clocks.has_time, self.clocks.has_cycles);
            let headings = [
                ("start", START_WIDTH, has_time),
                ("instructions", COUNT_WIDTH, true),
                ("cycles", COUNT_WIDTH, has_cycles),
                ("running", TIME_WIDTH, has_time),
                ("paused", TIME_WIDTH, has_time),
            ];
            for (heading, width, _) in headings.into_iter().filter(|&(.., is_shown)| is_shown) {
                self.line.push_right(heading, width, b' ');
            }
            self.line.push("  call\n");
        }
        if self.track.replace(track) != Some(track) {
            writeln!(self.line, "# {}", track_name(names.track(track)));
        }
    }

    fn columns(&mut self, start: Option<u64>, cost: Cost, depth: usize) {
        let (line, clocks) = (&mut self.line, self.clocks);
        let mut cell = |text: &str, width: usize| {
            line.push(" ");
            line.push_right(text, width - 1, b' ');
        };
        let (known, blank) = match cost {
            Cost::Known(cost) => (Some(cost), ""),
            Cost::Later => (None, "..."),
            Cost::Paused(_) => (None, ""),
        };
        let mut digits = itoa::Buffer::new();
        cell("", 1);
        if clocks.has_time {
            cell(&start.map(|time| Nanoseconds(time).in_seconds()).unwrap_or_default(), START_WIDTH);
        }
        cell(known.map_or(blank, |cost| digits.format(cost.instructions)), COUNT_WIDTH);
        if clocks.has_cycles {
            cell(known.map_or(blank, |cost| digits.format(cost.cycles)), COUNT_WIDTH);
        }
        if clocks.has_time {
            let paused = if let Cost::Paused(length) = cost { Some(length) } else { known.map(|cost| cost.paused()) };
            for time in [known.map(|cost| cost.running), paused.filter(|&length| length > 0)] {
                cell(&time.map_or_else(|| blank.into(), |time| Nanoseconds(time).to_string()), TIME_WIDTH);
            }
        }
        line.fill(b' ', 2 + 2 * depth.min(DEEPEST_INDENT));
        if depth > DEEPEST_INDENT {
            write!(line, "({depth} deep) ");
        }
    }

    fn call(&mut self, call: &Call<'_>, end: Option<CallEnd>, depth: usize, names: &TimelineNames<'_>) {
        self.columns(Some(call.reading.time), end.map_or(Cost::Later, |end| Cost::Known(end.cost)), depth);
        self.line.push(&names.function(call.start.function).name);
        if let Some(source) = call.start.site.and_then(|site| self.sources.of(site)) {
            write!(self.line, "  from {source}");
        }
        self.line.push(match call.start.kind {
            CallKind::Call => "",
            CallKind::Jump => "  by a jump",
            CallKind::Inlined => "  inlined",
        });
        self.line.push(match (call.start.is_seen, end.is_none_or(|end| end.is_seen)) {
            (true, true) => "\n",
            (false, true) => "  (start not seen)\n",
            (true, false) => "  (end not seen)\n",
            (false, false) => "  (start and end not seen)\n",
        });
    }

    fn callee(&mut self, callee: &CalleeCost, names: &TimelineNames<'_>) {
        self.columns(None, Cost::Known(callee.cost), 1);
        let name = callee.function.map_or("other functions", |function| &names.function(function).name);
        writeln!(self.line, "{name}  in {} call{}", callee.calls, if callee.calls == 1 { "" } else { "s" });
    }

    fn mark(&mut self, mark: &PlacedMark<'_>, names: &TimelineNames<'_>) {
        self.columns(Some(start_of(mark)), Cost::Paused(mark.reading.time - start_of(mark)), mark.depth);
        let kind = if matches!(mark.mark, Mark::Pause { .. }) { "pause: " } else { "" };
        write!(self.line, "[{kind}{}", mark_name(mark.mark));
        match self.time_off_cpu(mark, names) {
            0 => self.line.push("]\n"),
            time => writeln!(self.line, ", {} off the CPU]", Nanoseconds(time)),
        }
    }
}
