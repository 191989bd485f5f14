//! Lines with any field. [`Lines`](super::Lines) writes the common ones faster.

use super::columns::{self};
use super::disasm::disassemble;
use super::format::{Caller, Format, Notes};
use super::indent::Indent;
use super::listing::Listing;
use super::memo::{LocationKey, SiteTexts, TextMemo, location_key};
use super::{Field, Fields, Layout, Sources};
use crate::base::ExceptionLevel;
use crate::code::Location;
use crate::code::{InstructionRef, Program};
use crate::frontend::{BranchSample, InstructionSample, Ipc, SampleConsumer};
use crate::image::SourceLine;
use crate::output::OutBuf;
use crate::queue::{Context, Loss};

pub struct RichLines<'p> {
    program: &'p Program,
    layout: &'p Layout,
    sources: &'p Sources,
    text: OutBuf,
    notes: Notes<'p>,
    context: Context,
    time: u64,
    /// The columns up to the time, or nothing if they are out of date.
    stamp: OutBuf,
    /// The columns `period` and `event`, by whether the sample is a branch and by its period.
    events: TextMemo<(bool, u64)>,
    threads: TextMemo<Context>,
    locations: TextMemo<LocationKey>,
    source_lines: TextMemo<LocationKey>,
    frames: TextMemo<(LocationKey, bool)>,
    opcodes: SiteTexts,
    bodies: SiteTexts,
    indent: Indent,
    listing: Listing,
}

impl<'p> RichLines<'p> {
    pub fn new(program: &'p Program, layout: &'p Layout, sources: &'p Sources) -> Self {
        Self {
            program,
            layout,
            sources,
            text: OutBuf::default(),
            notes: Notes::default(),
            context: Context::UNKNOWN,
            time: 0,
            stamp: OutBuf::default(),
            events: TextMemo::default(),
            threads: TextMemo::default(),
            locations: TextMemo::default(),
            source_lines: TextMemo::default(),
            frames: TextMemo::default(),
            opcodes: SiteTexts::default(),
            bodies: SiteTexts::default(),
            indent: Indent::default(),
            listing: Listing::default(),
        }
    }

    fn has(&self, field: Field) -> bool {
        self.layout.fields.has(field)
    }

    fn stamp(&mut self, pads_name: bool) {
        let (layout, Context { thread, cpu, level }) = (self.layout, self.context);
        if self.stamp.len() == 0 {
            let who = |text: &mut OutBuf| {
                columns::who(text, layout.fields, &self.program.history, &thread, cpu);
                if layout.fields.has(Field::Misc) {
                    text.push_left(if level == ExceptionLevel::El0 { "U" } else { "K" }, 6);
                }
            };
            self.threads.write(&mut self.stamp, self.context, who);
            if let Some(time) = layout.time.of(self.time).filter(|_| self.has(Field::Time)) {
                columns::time(&mut self.stamp, time, layout.nanoseconds);
            }
        }
        let stamp = self.stamp.bytes();
        self.text.push(if pads_name || !self.has(Field::Comm) { stamp } else { stamp.trim_ascii_start() });
    }

    fn what(&mut self, is_branch: bool, period: u64) {
        let layout = self.layout;
        let event = if is_branch { &layout.branches_name } else { &layout.instructions_name };
        let render = |text: &mut OutBuf| columns::what(text, layout.fields, period, event, layout.name_width);
        self.events.write(&mut self.text, (is_branch, period), render);
    }

    fn location(&mut self, location: Location<'p>) {
        let render = |text: &mut OutBuf| write_location(text, self.layout.fields, location);
        self.locations.write(&mut self.text, location_key(location), render);
    }

    /// The columns from `ip` on, with `disasm` unless a branch history comes between.
    fn body(&mut self, site: &InstructionRef<'p>, with_opcode: bool) {
        let (fields, location) = (self.layout.fields, Location::from(*site));
        self.bodies.write(&mut self.text, site, |text| {
            if fields.has(Field::Ip) {
                text.push(" ");
                write_location(text, fields, location);
                if fields.has(Field::Srcline) {
                    write_source_line(text, self.sources, location, location.source_line().as_ref());
                }
            }
            if with_opcode {
                write_opcode(text, fields, site);
            }
        });
    }

    fn source_line(&mut self, location: Location<'p>) {
        if self.has(Field::Srcline) && self.has(Field::Ip) {
            self.source_lines.write(&mut self.text, location_key(location), |text| {
                write_source_line(text, self.sources, location, location.source_line().as_ref());
            });
        }
    }

    fn call_chain(&mut self, location: Location<'p>) {
        self.text.push("\n");
        for &caller in [Caller::at(location)].iter().chain(&self.notes.callers) {
            let render = |text: &mut OutBuf| write_frames(text, self.layout.fields, self.sources, caller);
            self.frames.write(&mut self.text, caller.key(), render);
        }
    }

    fn opcode(&mut self, site: Option<&InstructionRef<'p>>) {
        let fields = self.layout.fields;
        match site {
            Some(site) if fields.has(Field::Disasm) => {
                self.opcodes.write(&mut self.text, site, |text| write_opcode(text, fields, site))
            }
            _ => columns::opcode(&mut self.text, fields, site.map_or(&[], InstructionRef::bytes)),
        }
    }

    fn ipc(&mut self) {
        if let Some(ipc @ Ipc { instructions, cycles }) = self.notes.ipc {
            write!(self.text, " \t IPC: {ipc} ({instructions}/{cycles}) ");
        }
    }

    /// The binary before `callindent`, where no address follows to show it.
    fn lone_binary(&mut self, location: Location<'p>) {
        if self.has(Field::Dso) && !self.has(Field::Ip) && !self.has(Field::Addr) {
            self.text.push("(");
            self.text.push_left(
                location.loaded_image.map_or("[unknown]", |loaded_image| loaded_image.name()),
                self.layout.dso_width,
            );
            self.text.push(")\t");
        }
    }

    fn end_line(&mut self, site: Option<&InstructionRef<'p>>) {
        self.text.push("\n");
        if let Some(site) = site.filter(|_| self.has(Field::Srccode)) {
            self.listing.write(&mut self.text, self.sources, self.context.thread.tid, site);
        }
    }
}

fn write_location(text: &mut OutBuf, fields: Fields, location: Location<'_>) {
    text.push_hex_column(location.address.0);
    columns::description(text, fields, location);
}

fn write_opcode(text: &mut OutBuf, fields: Fields, site: &InstructionRef<'_>) {
    columns::opcode(text, fields, site.bytes());
    if fields.has(Field::Disasm) {
        write!(text, "\t\t{}", disassemble(site));
    }
}

pub fn write_source_line(text: &mut OutBuf, sources: &Sources, location: Location<'_>, line: Option<&SourceLine>) {
    if let Some(column) = sources.column(location, line) {
        write!(text, "\n  {column}");
    }
}

pub fn write_frames(text: &mut OutBuf, fields: Fields, sources: &Sources, caller: Caller<'_>) {
    let (location, symbol) = (caller.location, caller.symbol());
    for frame in sources.frames(caller.within(), fields.has(Field::Srcline)) {
        text.push("\t");
        text.push_hex_column(location.address.0);
        if fields.has(Field::Sym) {
            write!(text, " {}", frame.inlined.as_deref().or(symbol.map(|(name, _)| name)).unwrap_or("[unknown]"));
            if let Some((_, offset)) = symbol.filter(|_| fields.has(Field::Symoff)) {
                write!(text, "+{offset:#x}");
            }
        }
        if frame.inlined.is_none() {
            columns::description(text, fields.without(Fields::of(&[Field::Sym])), location);
        }
        if fields.has(Field::Srcline) {
            write_source_line(text, sources, location, frame.line.as_ref());
        }
        text.push(if frame.inlined.is_some() { " (inlined)\n" } else { "\n" });
    }
}

impl<'p> SampleConsumer<'p> for RichLines<'p> {
    fn attribute(&mut self, context: &Context, time: u64) {
        if (self.context, self.time) != (*context, time) {
            (self.context, self.time) = (*context, time);
            self.stamp.clear();
        }
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let (layout, location) = (self.layout, sample.site.into());
        let has_chain = layout.call_chain.is_some() && self.has(Field::Ip);
        self.stamp(!has_chain);
        self.what(false, sample.period);
        if self.has(Field::Flags) {
            columns::flags(&mut self.text, sample.flags());
        }
        let has_history = layout.fields.has_any(Fields::BRANCH_STACKS);
        if has_chain {
            self.call_chain(location);
        } else {
            self.body(&sample.site, !has_history);
        }
        if has_history {
            for branch in sample.history.newest_first() {
                columns::stack_entry(&mut self.text, layout.fields, branch.from.into(), branch.to.into());
                self.text.push("/-/-/-/0//- ");
            }
        }
        if has_chain || has_history {
            self.opcode(Some(&sample.site));
        }
        self.ipc();
        self.end_line(Some(&sample.site));
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        let from = Location::of_end(sample.from);
        self.stamp(true);
        self.what(true, 1);
        if self.has(Field::Flags) {
            columns::flags(&mut self.text, Some(sample.flags));
        }
        if self.has(Field::Callindent) {
            self.lone_binary(from);
            self.indent.write(&mut self.text, sample, self.notes.depth);
        }
        if self.has(Field::Ip) {
            self.text.push(" ");
            self.location(from);
        }
        if self.has(Field::Addr) {
            self.text.push(" => ");
            self.location(Location::of_end(sample.to));
        }
        self.ipc();
        self.source_line(from);
        self.opcode(sample.from.as_ref());
        self.end_line(sample.from.as_ref());
    }

    fn loss(&mut self, loss: &Loss) {
        columns::loss(&mut self.text, self.program, &self.context, self.layout.time.of(self.time), loss);
    }
}

impl<'p> Format<'p> for RichLines<'p> {
    fn text(&mut self) -> &mut OutBuf {
        &mut self.text
    }

    fn notes(&mut self) -> Option<&mut Notes<'p>> {
        Some(&mut self.notes)
    }
}
