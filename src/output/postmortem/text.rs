//! An ending as a screen of text.

use super::PostmortemWriter;
use crate::analysis::endings::{FaultSite, Scene, ThreadEnding};
use crate::analysis::stacks::FrameKind;
use crate::base::Nanoseconds;
use crate::code::{InstructionRef, Location};
use crate::isa::Kind;
use crate::output::OutBuf;
use crate::output::fields::disasm;
use crate::output::table::column_widths;

/// Calls that are deeper than this among the last are indented no further.
const DEEPEST_INDENT: usize = 16;

/// Writes a heading and lines of aligned cells, unless there are no lines.
fn section(out: &mut OutBuf, heading: &str, lines: &[Vec<String>]) {
    if lines.is_empty() {
        return;
    }
    writeln!(out, "\n  {heading}");
    let widths = column_widths(lines);
    for cells in lines {
        let shown = cells.iter().zip(&widths).filter(|&(_, &width)| width > 0);
        let padded: Vec<_> = shown.map(|(cell, &width)| format!("{cell:width$}")).collect();
        writeln!(out, "    {}", padded.join("  ").trim_end());
    }
}

fn address(location: Location<'_>) -> String {
    format!("{:#x}", location.address)
}

/// `symbol+offset`, or else the binary's file name and the offset in it.
fn place(location: Location<'_>) -> String {
    let Some(image) = location.loaded_image else { return "[not mapped]".into() };
    match image.symbol(location.address) {
        Some(symbol) => format!("{}+{:#x}", symbol.name, location.address.offset_from(symbol.start)),
        None => format!(
            "{}[{:#x}]",
            image.name().rsplit('/').next().unwrap_or_default(),
            image.dso_offset(location.address)
        ),
    }
}

fn function(location: Location<'_>) -> String {
    match location.loaded_image.map(|image| image.symbol(location.address)) {
        Some(Some(symbol)) => symbol.name.to_owned(),
        Some(None) => place(location),
        None => address(location),
    }
}

impl PostmortemWriter<'_> {
    pub(super) fn write_text(&self, out: &mut OutBuf, ending: &ThreadEnding<'_>, is_detailed: bool) {
        let (thread, cpu) = (ending.context.thread, ending.context.cpu.0);
        let name = self.session.program().history.name(&thread);
        match (ending.is_core, thread.tid.0) {
            (true, ..=0) => write!(out, "CPU {cpu}"),
            (true, tid) => write!(out, "CPU {cpu}, thread {tid}"),
            (false, tid) if thread.pid.0 < 0 => write!(out, "Thread {tid} on CPU {cpu}"),
            (false, tid) => write!(out, "{name} {}/{tid} on CPU {cpu}", thread.pid.0),
        }
        if let Some(time) = self.time(ending) {
            write!(out, " at {}", Nanoseconds(time).in_seconds());
        }
        out.push("\n");
        if let Some(fault) = &ending.fault {
            writeln!(out, "  {}.", self.what_happened(fault));
        }
        let afterwards = match (&ending.fault, &ending.last) {
            (Some(_), Some(last)) => format!("A handler ran, and did not return there. {}.", self.what_happened(last)),
            (None, Some(last)) => format!("{}.", self.what_happened(last)),
            _ if ending.is_core || ending.has_exited => "No further instruction is traced.".into(),
            _ => "No record says that the thread exited, so the recording may have ended in a harmless fault.".into(),
        };
        writeln!(out, "  {afterwards}{}", if ending.has_exited { " The thread exited." } else { "" });

        let Some(scene) = ending.fault.as_ref().or(ending.last.as_ref()) else { return };
        section(out, "Stack", &self.stack(scene));
        if is_detailed || ending.fault.is_some() {
            section(out, "Last calls", &calls(scene));
            section(out, "Last lines", &self.lines(scene));
            section(out, "Last instructions", &instructions(scene));
        }
        if let Some(last) = ending.last.as_ref().filter(|_| ending.fault.is_some()) {
            section(out, "Stack at the end", &self.stack(last));
        }
    }

    /// A place with its line of source.
    fn described(&self, location: Location<'_>) -> String {
        let line = location.source_line().map(|line| format!(" ({})", self.sources.name(&line)));
        place(location) + &line.unwrap_or_default()
    }

    fn what_happened(&self, scene: &Scene<'_>) -> String {
        let last = self.described(scene.last.into());
        let event = match (scene.exception, scene.fault_site) {
            (Some(exception), Some(site)) if site.is_bad_target() => {
                let cause = match scene.branch {
                    Some(Kind::Call | Kind::IndirectCall) => "was called from",
                    Some(Kind::Return | Kind::ExceptionReturn) => "was returned to from",
                    Some(_) => "was jumped to from",
                    None => "follows",
                };
                format!("{exception} at {}, where no code is mapped. It {cause} {last}", address(site.location))
            }
            (Some(exception), Some(site)) => format!("{exception} at {}", self.described(site.location)),
            (Some(exception), None) => format!("{exception} after {last}"),
            (None, _) if scene.has_left_filter => format!("The last instruction that passes the filter is at {last}"),
            (None, _) if scene.loss.is_some() => format!("The last known instruction is at {last}"),
            (None, _) => format!("Trace ends at {last}"),
        };
        let Some(loss) = scene.loss else { return event };
        let place = loss.address.map(|address| format!(" at {address:#x}")).unwrap_or_default();
        format!("{event}. Trace was then lost{place}, since {}", loss.cause)
    }

    /// Frames that repeat, as in a runaway recursion, get one line.
    fn stack(&self, scene: &Scene<'_>) -> Vec<Vec<String>> {
        let (mut lines, mut next) = (Vec::new(), 0);
        let remark = |text: String| vec![String::new(), "...".into(), text];
        for run in scene
            .stack
            .chunk_by(|inner, outer| inner.location.address == outer.location.address && inner.kind == outer.kind)
        {
            let (entry, last) = (run[0], run[run.len() - 1]);
            if entry.number > next {
                lines.push(remark(format!("{} frames left out", entry.number - next)));
            }
            for frame in self.sources.frames(entry.location, true) {
                let line = frame.line.map(|line| self.sources.name(&line)).unwrap_or_default();
                let (name, how) = match (frame.inlined, entry.kind) {
                    (Some(inlined), _) => (inlined, "inlined"),
                    (None, Some(FrameKind::Exception)) => (place(entry.location), "took an exception"),
                    (None, Some(FrameKind::Signal)) => (place(entry.location), "took a signal"),
                    (None, _) => (place(entry.location), ""),
                };
                lines.push(vec![format!("#{}", entry.number), address(entry.location), name, line, how.into()]);
            }
            if run.len() > 1 {
                let is_whole = last.number - entry.number < run.len();
                lines.push(remark(format!(
                    "{} up to #{}",
                    if is_whole { "the same" } else { "the same, or left out," },
                    last.number
                )));
            }
            next = last.number + 1;
        }
        lines
    }

    fn lines(&self, scene: &Scene<'_>) -> Vec<Vec<String>> {
        let cells = scene.lines.iter().map(|(line, location)| {
            let text = self.sources.text(line).map(|text| text.trim().to_owned());
            vec![self.sources.name(line), function(*location), text.unwrap_or_default()]
        });
        cells.collect()
    }
}

fn calls(scene: &Scene<'_>) -> Vec<Vec<String>> {
    let shallowest = scene.calls.iter().map(|call| call.depth).min().unwrap_or(0);
    let lines = scene.calls.iter().map(|call| {
        let indent = "  ".repeat((call.depth - shallowest).min(DEEPEST_INDENT));
        let times = if call.times > 1 { format!(", {} times", call.times) } else { String::new() };
        vec![format!("{indent}{}{}{times}", function(call.callee), if call.is_jump { ", by a jump" } else { "" })]
    });
    lines.collect()
}

fn instructions(scene: &Scene<'_>) -> Vec<Vec<String>> {
    let line = |location, instruction: Option<InstructionRef<'_>>, remark: &str| {
        let text = instruction.as_ref().map(disasm::with_named_target).unwrap_or_default();
        vec![address(location), place(location), text, remark.to_owned()]
    };
    let ran = scene.instructions.iter().map(|&site| line(site.into(), Some(site), ""));
    let is_certain = scene.exception.is_none_or(|exception| !exception.is_fault_or_interrupt());
    let remark = if is_certain { "<- the fault" } else { "<- did not run" };
    let faulted = scene.fault_site.map(|FaultSite { location, instruction }| line(location, instruction, remark));
    ran.chain(faulted).collect()
}
