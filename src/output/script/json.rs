//! Samples as JSON, an object a line. Addresses are strings, since they do not fit a double.

use super::disasm::disassemble;
use super::format::{Caller, Format, Notes};
use super::memo::{LocationKey, SiteTexts, TextMemo};
use super::{Field, Fields, Layout, Sources, indent};
use crate::code::Location;
use crate::code::{InstructionRef, Program};
use crate::frontend::{BranchFlags, BranchSample, InstructionSample, Ipc, SampleConsumer, TraceEdge};
use crate::output::OutBuf;
use crate::queue::{Context, Loss};

pub struct JsonLines<'p> {
    program: &'p Program,
    layout: &'p Layout,
    sources: &'p Sources,
    text: OutBuf,
    notes: Notes<'p>,
    context: Context,
    time: u64,
    threads: TextMemo<Context>,
    instructions: SiteTexts,
    places: SiteTexts,
    functions: SiteTexts,
    frames: TextMemo<(LocationKey, bool)>,
}

// Every member and element is written with a comma after it, and `close` takes the last one back.

fn string(text: &mut OutBuf, key: &str, value: &str) {
    write!(text, "\"{key}\":{},", serde_json::Value::from(value));
}

#[inline]
fn number(text: &mut OutBuf, key: &str, value: impl itoa::Integer) {
    text.push("\"");
    text.push(key);
    text.push("\":");
    text.push_decimal(value, 0, b' ');
    text.push(",");
}

#[inline]
fn close(text: &mut OutBuf, ending: &str) {
    if text.bytes().last() == Some(&b',') {
        text.truncate(text.len() - 1);
    }
    text.push(ending);
}

/// The members `ip`, `sym`, `symoff`, `dso` and `dsoff`. Those that are unknown are left out.
fn place(text: &mut OutBuf, fields: Fields, caller: Caller<'_>, inlined: Option<&str>) {
    let (location, symbol) = (caller.location, caller.symbol());
    write!(text, "\"ip\":\"{:#x}\",", location.address);
    if let Some(name) = inlined.or(symbol.map(|(name, _)| name)).filter(|_| fields.has(Field::Sym)) {
        string(text, "sym", name);
    }
    if let Some((_, offset)) = symbol.filter(|_| fields.has(Field::Symoff)) {
        number(text, "symoff", offset);
    }
    if let Some(loaded_image) = location.loaded_image.filter(|_| fields.has(Field::Dso)) {
        string(text, "dso", loaded_image.name());
        if fields.has(Field::Dsoff) {
            write!(text, "\"dsoff\":\"{:#x}\",", loaded_image.dso_offset(location.address));
        }
    }
}

/// All the members that depend on the instruction alone.
fn describe(text: &mut OutBuf, fields: Fields, sources: &Sources, site: &InstructionRef<'_>) {
    let location = Location::from(*site);
    if fields.has(Field::Ip) {
        place(text, fields, Caller::at(location), None);
    }
    if fields.has_any(Fields::of(&[Field::Srcline, Field::Srccode]))
        && let Some(line) = location.source_line()
    {
        if fields.has(Field::Srcline) {
            string(text, "srcline", &sources.name(&line));
        }
        if let Some(code) = fields.has(Field::Srccode).then(|| sources.text(&line)).flatten() {
            string(text, "srccode", &code);
        }
    }
    if fields.has(Field::Insnlen) {
        number(text, "insnlen", site.bytes().len());
    }
    if fields.has(Field::Insn) {
        string(text, "insn", &site.bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    }
    if fields.has(Field::Disasm) {
        string(text, "disasm", disassemble(site).trim_end());
    }
}

/// The elements of `callchain` that one address stands for.
fn frames(text: &mut OutBuf, fields: Fields, sources: &Sources, caller: Caller<'_>) {
    for frame in sources.frames(caller.within(), fields.has(Field::Srcline)) {
        text.push("{");
        place(text, fields, caller, frame.inlined.as_deref());
        if let Some(line) = frame.line.filter(|_| fields.has(Field::Srcline)) {
            string(text, "srcline", &sources.name(&line));
        }
        close(text, if frame.inlined.is_some() { ",\"inlined\":true}," } else { "}," });
    }
}

impl<'p> JsonLines<'p> {
    pub fn new(program: &'p Program, layout: &'p Layout, sources: &'p Sources) -> Self {
        Self {
            program,
            layout,
            sources,
            text: OutBuf::default(),
            notes: Notes::default(),
            context: Context::UNKNOWN,
            time: 0,
            threads: TextMemo::default(),
            instructions: SiteTexts::default(),
            places: SiteTexts::default(),
            functions: SiteTexts::default(),
            frames: TextMemo::default(),
        }
    }

    fn open(&mut self, kind: &str) {
        let (fields, Context { thread, cpu, .. }) = (self.layout.fields, self.context);
        self.text.push("{\"type\":\"");
        self.text.push(kind);
        self.text.push("\",");
        self.threads.write(&mut self.text, self.context, |text| {
            if fields.has(Field::Comm) {
                string(text, "comm", &self.program.history.name(&thread));
            }
            let ids = [
                (Field::Pid, "pid", thread.pid.0.into()),
                (Field::Tid, "tid", thread.tid.0.into()),
                (Field::Cpu, "cpu", i64::from(cpu.0)),
            ];
            ids.into_iter().filter(|id| fields.has(id.0)).for_each(|(_, key, id)| number(text, key, id));
        });
        if let Some(time) = self.layout.time.of(self.time).filter(|_| fields.has(Field::Time)) {
            number(&mut self.text, "time", time);
        }
    }

    fn what(&mut self, period: u64, event: &str, flags: Option<BranchFlags>, site: Option<&InstructionRef<'p>>) {
        let (fields, text) = (self.layout.fields, &mut self.text);
        if fields.has(Field::Period) {
            number(text, "period", period);
        }
        // These words are all our own, and need no escaping.
        let mut word =
            |key: &str, word: &str| ["\"", key, "\":\"", word, "\","].into_iter().for_each(|part| text.push(part));
        if fields.has(Field::Event) {
            word("event", event);
        }
        if let Some(flags) = flags.filter(|_| fields.has(Field::Flags)) {
            word("flags", flags.kind.name());
            match flags.edge {
                TraceEdge::None => {}
                TraceEdge::Start => word("edge", "start"),
                TraceEdge::End => word("edge", "end"),
            }
        }
        if let Some(site) = site {
            self.instructions.write(text, site, |text| describe(text, fields, self.sources, site));
        }
    }

    fn end(&mut self, key: &str, site: InstructionRef<'p>) {
        let (location, fields) = (site.into(), self.layout.fields);
        let implied: &[Field] = match (fields.has(Field::Brstacksym), fields.has(Field::Brstackoff)) {
            (false, false) => &[],
            (true, false) => &[Field::Sym, Field::Symoff],
            (false, true) => &[Field::Dso, Field::Dsoff],
            (true, true) => &[Field::Sym, Field::Symoff, Field::Dso, Field::Dsoff],
        };
        self.text.push(key);
        self.places.write(&mut self.text, &site, |text| {
            text.push("{");
            place(text, fields.with(Fields::of(implied)), Caller::at(location), None);
            close(text, "},");
        });
    }

    fn close(&mut self) {
        if let Some(ipc @ Ipc { instructions, cycles }) = self.notes.ipc {
            write!(self.text, "\"ipc\":{ipc},\"instructions\":{instructions},\"cycles\":{cycles},");
        }
        close(&mut self.text, "}\n");
    }
}

impl<'p> SampleConsumer<'p> for JsonLines<'p> {
    fn attribute(&mut self, context: &Context, time: u64) {
        (self.context, self.time) = (*context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let layout = self.layout;
        self.open("instruction");
        self.what(sample.period, &layout.instructions_name, sample.flags(), Some(&sample.site));
        if layout.call_chain.is_some() {
            self.text.push("\"callchain\":[");
            for &caller in [Caller::at(sample.site.into())].iter().chain(&self.notes.callers) {
                let render = |text: &mut OutBuf| frames(text, layout.fields, self.sources, caller);
                self.frames.write(&mut self.text, caller.key(), render);
            }
            close(&mut self.text, "],");
        }
        if layout.fields.has_any(Fields::BRANCH_STACKS) {
            self.text.push("\"brstack\":[");
            for branch in sample.history.newest_first() {
                self.end("{\"from\":", branch.from);
                self.end("\"to\":", branch.to);
                close(&mut self.text, "},");
            }
            close(&mut self.text, "],");
        }
        self.close();
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        let layout = self.layout;
        self.open("branch");
        self.what(1, &layout.branches_name, Some(sample.flags), sample.from.as_ref());
        if let Some(to) = sample.to.filter(|_| layout.fields.has(Field::Addr)) {
            self.end("\"to\":", to);
        }
        if layout.fields.has(Field::Callindent) {
            if let Some(site) = indent::named(sample) {
                self.functions.write(&mut self.text, &site, |text| {
                    text.push("\"function\":{");
                    place(text, layout.fields.with(Fields::of(&[Field::Sym])), Caller::at(site.into()), None);
                    close(text, "},");
                });
            }
            number(&mut self.text, "depth", indent::depth(sample, self.notes.depth));
        }
        self.close();
    }

    fn loss(&mut self, loss: &Loss) {
        self.open("loss");
        let text = &mut self.text;
        write!(text, "\"ip\":\"{:#x}\",", loss.address);
        if let Some(mapping) = loss.mapping {
            string(text, "dso", self.program.loaded_image(mapping).name());
        }
        string(text, "cause", loss.cause.name());
        string(text, "message", &loss.cause.to_string());
        close(text, "}\n");
    }
}

impl<'p> Format<'p> for JsonLines<'p> {
    fn text(&mut self) -> &mut OutBuf {
        &mut self.text
    }

    fn notes(&mut self) -> Option<&mut Notes<'p>> {
        Some(&mut self.notes)
    }
}
