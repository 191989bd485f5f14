//! An ending as one line of JSON. What the trace cannot tell is left out.

use super::PostmortemWriter;
use crate::analysis::endings::{Scene, StackEntry, ThreadEnding};
use crate::analysis::stacks::FrameKind;
use crate::code::{InstructionRef, Location};
use crate::image::SourceLine;
use crate::output::fields::disasm;
use crate::output::{OutBuf, json};

fn member(out: &mut OutBuf, name: &str, members: impl FnOnce(&mut OutBuf)) {
    json::key(out, name);
    json::object(out, members);
}

impl PostmortemWriter<'_> {
    pub(super) fn write_json(&self, out: &mut OutBuf, ending: &ThreadEnding<'_>) {
        let thread = ending.context.thread;
        json::start_line(out, if ending.is_core { "core" } else { "thread" });
        if !ending.is_core {
            json::value(out, "comm", self.session.program().history.name(&thread));
            json::value(out, "exited", ending.has_exited);
        }
        json::optional(out, "pid", Some(thread.pid.0).filter(|&pid| pid >= 0));
        json::optional(out, "tid", Some(thread.tid.0).filter(|&tid| tid >= 0));
        json::number(out, "cpu", ending.context.cpu.0);
        json::optional(out, "time_ns", self.time(ending));
        for (name, scene) in [("fault", &ending.fault), ("end", &ending.last)] {
            if let Some(scene) = scene {
                member(out, name, |out| self.scene(out, scene));
            }
        }
        json::end_line(out);
    }

    fn scene(&self, out: &mut OutBuf, scene: &Scene<'_>) {
        if let Some(exception) = scene.exception {
            member(out, "exception", |out| {
                json::value(out, "name", exception.to_string());
                json::word(out, "class", exception.class_name());
                json::number(out, "number", exception.number);
            });
        }
        if let Some(site) = scene.fault_site {
            member(out, "at", |out| self.instruction(out, site.location, site.instruction));
            json::value(out, "bad_target", site.is_bad_target());
        }
        json::optional(out, "loss", scene.loss.map(|loss| loss.cause.name()));
        json::list(out, "stack", &scene.stack, |out, entry| self.stack_entry(out, entry));
        json::list(out, "calls", &scene.calls, |out, call| {
            self.location(out, call.callee);
            json::number(out, "depth", call.depth);
            json::number(out, "times", call.times);
            json::optional(out, "by_jump", call.is_jump.then_some(true));
        });
        json::list(out, "lines", &scene.lines, |out, (line, location)| {
            self.location(out, *location);
            json::optional(out, "text", self.sources.text(line).as_deref());
        });
        json::list(out, "instructions", &scene.instructions, |out, &site| {
            self.instruction(out, site.into(), Some(site))
        });
    }

    fn stack_entry(&self, out: &mut OutBuf, entry: &StackEntry<'_>) {
        json::number(out, "frame", entry.number);
        self.location(out, entry.location);
        let interruption = match entry.kind {
            Some(FrameKind::Exception) => Some("exception"),
            Some(FrameKind::Signal) => Some("signal"),
            _ => None,
        };
        json::optional(out, "interrupted_by", interruption);
        let frames = self.sources.frames(entry.location, true);
        if frames.len() > 1 {
            json::list(out, "inline_frames", &frames, |out, frame| {
                json::optional(out, "inlined", frame.inlined.as_ref());
                self.line(out, frame.line.as_ref());
            });
        }
    }

    fn instruction(&self, out: &mut OutBuf, location: Location<'_>, instruction: Option<InstructionRef<'_>>) {
        self.location(out, location);
        json::optional(out, "disasm", instruction.as_ref().map(disasm::with_named_target));
    }

    fn location(&self, out: &mut OutBuf, location: Location<'_>) {
        json::hex(out, "ip", location.address.0);
        if let Some(symbol) = location.loaded_image.and_then(|image| image.symbol(location.address)) {
            json::value(out, "sym", symbol.name);
            json::number(out, "symoff", location.address.offset_from(symbol.start));
        }
        json::optional(out, "dso", location.loaded_image.map(|image| image.name()));
        self.line(out, location.source_line().as_ref());
    }

    fn line(&self, out: &mut OutBuf, line: Option<&SourceLine>) {
        json::optional(out, "srcline", line.map(|line| self.sources.name(line)));
    }
}
