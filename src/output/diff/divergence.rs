//! The place at which two runs part.

use super::DiffFormat;
use crate::analysis::diff::{CodePosition, Continuation, Divergence, Run};
use crate::analysis::source::Sources;
use crate::output::{OutBuf, json};

const RUNS: [(Run, &str); 2] = [(Run::Old, "old"), (Run::New, "new")];
/// Text shows only so many of a stack's innermost frames.
const MOST_FRAMES: usize = 64;

/// Where two runs part, if they do.
pub struct DivergenceReport<'a> {
    pub divergence: Option<&'a Divergence>,
    pub sources: &'a Sources,
}

impl DivergenceReport<'_> {
    pub fn write(&self, out: &mut OutBuf, format: DiffFormat) {
        match (format, self.divergence) {
            (DiffFormat::Json, _) => self.write_json(out),
            (_, None) => out.push("The runs take the same path.\n"),
            (DiffFormat::Text, Some(divergence)) => self.write_text(out, divergence),
            (DiffFormat::Markdown, Some(divergence)) => {
                // Nothing in an indented block is markup, and no text can end it.
                let mut text = OutBuf::default();
                self.write_text(&mut text, divergence);
                out.push("**The runs take different paths.**\n\n");
                String::from_utf8_lossy(text.bytes()).lines().for_each(|line| writeln!(out, "    {line}"));
            }
        }
    }

    fn shown(&self, CodePosition { binary, function, offset, line }: &CodePosition) -> String {
        let line = line.as_ref().map(|line| format!(" at {}", self.sources.name(line))).unwrap_or_default();
        match function {
            Some(function) => format!("{function}+{offset:#x}{line} ({binary})"),
            None => format!("[unknown]{line} ({binary}+{offset:#x})"),
        }
    }

    fn write_text(&self, out: &mut OutBuf, divergence: &Divergence) {
        let Divergence { instructions, last_common, threads, .. } = divergence;
        match last_common {
            Some(last) => {
                writeln!(out, "The runs part after {instructions} instructions of a thread. Both ran");
                writeln!(out, "  {}", self.shown(last));
            }
            None => out.push("The runs part at the start of a thread.\n"),
        }
        for (run, label) in RUNS {
            let Some(Continuation { name, tid, stack }) = divergence.continuation(run) else {
                writeln!(out, "The {label} run has no such thread.");
                continue;
            };
            let action = if stack.is_empty() { "has no more trace." } else { "goes on to" };
            writeln!(out, "In the {label} run, {name} ({}) {action}", tid.0);
            for (depth, position) in stack.iter().take(MOST_FRAMES).enumerate() {
                writeln!(out, "  {}{}", if depth == 0 { "" } else { "  from " }, self.shown(position));
            }
            if stack.len() > MOST_FRAMES {
                writeln!(out, "    and {} more frames", stack.len() - MOST_FRAMES);
            }
        }
        if *threads > 1 {
            writeln!(out, "In all, {threads} threads differ.");
        }
    }

    fn write_position(&self, out: &mut OutBuf, position: &CodePosition) {
        json::object(out, |out| {
            json::optional(out, "sym", position.function.as_ref());
            json::number(out, "offset", position.offset);
            json::value(out, "dso", &position.binary);
            json::optional(out, "srcline", position.line.as_ref().map(|line| self.sources.name(line)));
        });
    }

    fn write_json(&self, out: &mut OutBuf) {
        json::start_line(out, "divergence");
        json::number(out, "threads", self.divergence.map_or(0, |divergence| divergence.threads));
        if let Some(divergence) = self.divergence {
            json::number(out, "instructions", divergence.instructions);
            if let Some(last) = &divergence.last_common {
                json::key(out, "last_common");
                self.write_position(out, last);
            }
            for (run, label) in RUNS {
                let Some(Continuation { name, tid, stack }) = divergence.continuation(run) else { continue };
                json::key(out, label);
                json::object(out, |out| {
                    json::value(out, "comm", name);
                    json::number(out, "tid", tid.0);
                    json::array(out, "stack", |out| {
                        for position in stack {
                            json::element(out);
                            self.write_position(out, position);
                        }
                    });
                });
            }
        }
        json::end_line(out);
    }
}
