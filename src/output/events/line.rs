//! Ordinary samples and side-band records in the layout of `perf script`.

use rustc_hash::FxHashMap;

use super::details::{self, Machine};
use super::memory_access;
use super::seen::{Origin, SeenSample, shown_value};
use crate::base::{Escaped, Tid};
use crate::image::SourceLine;
use crate::output::OutBuf;
use crate::output::dump::describe_record;
use crate::output::script::{Caller, Field, Fields, columns, disassemble_a64, write_frames, write_source_line};
use crate::perf_data::{RawRecord, RecordKind};

pub struct LineStyle {
    pub nanoseconds: bool,
    pub name_width: usize,
    pub machine: Machine,
    /// The `data_src` column is as wide as its widest entry so far.
    pub data_source_width: usize,
    /// The line that `srccode` last showed for each thread.
    pub source_lines: FxHashMap<Tid, SourceLine>,
}

impl LineStyle {
    fn start(&self, text: &mut OutBuf, origin: &Origin, name_width: usize, (kind, misc): (RecordKind, u16)) {
        let fields = origin.fields;
        if fields.has(Field::Comm) {
            text.push_right(&origin.name, name_width, b' ');
            text.push(" ");
        }
        columns::ids(text, fields, &origin.thread, origin.cpu.unwrap_or_default());
        if fields.has(Field::Misc) {
            text.push_left(details::misc_letters(kind, misc), 6);
        }
        if fields.has(Field::Time) {
            columns::time(text, origin.time.unwrap_or(0), self.nanoseconds);
        }
    }

    pub fn record(&self, text: &mut OutBuf, origin: &Origin, has_call_chain: bool, record: &RawRecord<'_>) {
        self.start(text, origin, if has_call_chain { 0 } else { 16 }, (record.kind, record.misc));
        writeln!(text, "{}", describe_record(record));
    }

    pub fn sample(&mut self, text: &mut OutBuf, seen: &SeenSample<'_>) {
        let (fields, sample, kind) = (seen.origin.fields, seen.sample, seen.kind);
        self.start(text, &seen.origin, if kind.shows_call_chain { 0 } else { 16 }, (RecordKind::SAMPLE, sample.misc));
        columns::what(text, fields, sample.period, &kind.name, self.name_width);
        if fields.has(Field::Flags) {
            columns::flags(text, None);
        }
        if fields.has(Field::Trace) {
            tracepoint(text, seen);
        }
        self.access(text, seen);
        if fields.has(Field::Cgroup) {
            write!(text, " {}", seen.cgroup.unwrap_or("unknown"));
        }
        code(text, seen);
        self.registers(text, seen);
        if fields.has_any(Fields::of(&[Field::Brstack, Field::Brstacksym, Field::Brstackoff])) {
            for branch in sample.branches.iter() {
                columns::stack_entry(text, fields, seen.locate(branch.from), seen.locate(branch.to));
                write!(text, "/{} ", details::branch_flags(branch.flags));
            }
        }
        let opcode = seen.opcode();
        columns::opcode(text, fields, opcode.as_slice().as_flattened());
        if let Some(opcode) = opcode.filter(|_| fields.has(Field::Disasm)) {
            write!(text, "\t\t{}", disassemble_a64(&opcode, sample.ip.unwrap_or_default()));
        }
        if kind.is_bpf_output && fields.has(Field::BpfOutput) {
            text.push(" BPF output:");
            sample.raw.iter().for_each(|byte| write!(text, " {byte:02x}"));
        }
        if fields.has(Field::PhysAddr) {
            text.push_hex_column(sample.physical_address.unwrap_or(0));
        }
        for (field, size) in
            [(Field::DataPageSize, sample.data_page_size), (Field::CodePageSize, sample.code_page_size)]
        {
            if fields.has(field) {
                write!(text, " {}", details::page_size(size.unwrap_or(0)));
            }
        }
        text.push("\n");
        if let Some((line, code)) = seen.source_code()
            && self.source_lines.insert(seen.origin.thread.tid, line.clone()).as_ref() != Some(&line)
        {
            columns::source_code(text, &line, &code);
        }
    }

    /// The columns about a sampled access to memory.
    fn access(&mut self, text: &mut OutBuf, seen: &SeenSample<'_>) {
        let (fields, sample) = (seen.origin.fields, seen.sample);
        if let Some(address) = sample.address.filter(|_| fields.has(Field::Addr) && !seen.kind.is_branch) {
            text.push_hex_column(address.0);
            if seen.kind.is_fault {
                columns::description(text, fields, seen.locate(address));
            }
        }
        if let Some(word) = sample.data_source.filter(|_| fields.has(Field::DataSrc)) {
            let column = format!("{word:16x} {}", memory_access::describe(word));
            self.data_source_width = self.data_source_width.max(column.len());
            text.push_left(column, self.data_source_width);
        }
        for (field, weight) in [Field::Weight, Field::InsLat, Field::RetireLat].into_iter().zip(seen.weights()) {
            if fields.has(field) {
                text.push_decimal(weight, 16, b' ');
            }
        }
    }

    fn registers(&self, text: &mut OutBuf, seen: &SeenSample<'_>) {
        let both = [(Field::Iregs, seen.sample.interrupt_registers), (Field::Uregs, seen.sample.user_registers)];
        for registers in both.into_iter().filter(|(field, _)| seen.origin.fields.has(*field)).filter_map(|it| it.1) {
            write!(text, " ABI:{} ", registers.abi);
            self.machine.named(registers).for_each(|(name, value)| write!(text, "{name:>5}:{value:#x} "));
        }
    }
}

fn tracepoint(text: &mut OutBuf, seen: &SeenSample<'_>) {
    for (index, (name, value)) in seen.values().enumerate() {
        write!(text, "{}{}=", if index == 0 { "" } else { " " }, Escaped(name.as_bytes()));
        match value {
            Some(value) => write!(text, "{}", shown_value(&value)),
            None => text.push("?"),
        }
    }
}

/// The sample's own location or its call chain, and a branch's target.
fn code(text: &mut OutBuf, seen: &SeenSample<'_>) {
    let fields = seen.origin.fields;
    let own = (fields.has(Field::Ip) && !seen.kind.shows_call_chain).then(|| seen.location());
    if seen.kind.shows_call_chain {
        text.push("\n");
        seen.call_chain().into_iter().for_each(|frame| write_frames(text, fields, seen.sources, Caller::at(frame)));
    }
    for (before, location) in [(" ", own), (" => ", seen.target())] {
        let Some(location) = location else { continue };
        text.push(before);
        text.push_hex_column(location.address.0);
        columns::description(text, fields, location);
    }
    if let Some(location) = own.filter(|_| fields.has(Field::Srcline)) {
        write_source_line(text, seen.sources, location, location.source_line().as_ref());
    }
}
