//! Writes a line from the columns that the table has for the chosen fields.

use super::table::{Column, JSON_CALL_CHAIN, Scope, TEXT_CALL_CHAIN, WriteColumn};
use super::text_cache::{InstructionTexts, KeyedTexts};
use super::view::{ColumnState, LineKind, LineStyle, SampleView};
use super::{Field, Fields, members, text};
use crate::output::{OutBuf, json};
use crate::queue::Context;

/// The fields that say who and when, which a loss and a record have too.
const HEADING: Fields = Fields::of(&[Field::Comm, Field::Pid, Field::Tid, Field::Cpu, Field::Misc, Field::Time]);

/// Writes one kind of line in one style. For trace, it renders each thread and instruction only once.
pub struct LineWriter {
    kind: LineKind,
    is_json: bool,
    thread_columns: Vec<WriteColumn>,
    time_columns: Vec<WriteColumn>,
    parts: Vec<LinePart>,
    threads: KeyedTexts<Context>,
    /// The columns of the thread and the time, as the last line had them.
    prefix: OutBuf,
    prefix_key: Option<PrefixKey>,
}

#[derive(PartialEq)]
struct PrefixKey {
    context: Context,
    time: Option<u64>,
    period: u64,
}

/// A part of a line, and how it is written.
enum LinePart {
    Column(WriteColumn),
    /// Neighbouring columns that depend on the instruction alone.
    Instruction(Vec<WriteColumn>, InstructionTexts),
}

impl LineKind {
    /// Those of `fields` that have a column on such a line.
    fn shown(self, fields: Fields) -> Fields {
        let of_trace = Fields::from_iter(fields.iter().filter(|field| field.is_in_trace()));
        match self {
            Self::Instruction => of_trace.without(Fields::of(&[Field::Addr, Field::Callindent])),
            Self::Branch => of_trace.without(Fields::BRANCH_STACKS),
            Self::Ordinary => fields,
            Self::Loss | Self::Record => fields.iter().filter(|&field| HEADING.has(field)).collect(),
        }
    }

    fn json_type(self) -> &'static str {
        match self {
            Self::Instruction => "instruction",
            Self::Branch => "branch",
            Self::Loss => "loss",
            Self::Ordinary => "sample",
            Self::Record => "record",
        }
    }
}

fn columns(kind: LineKind, style: &LineStyle) -> Vec<Column> {
    let of_field = |field: Field| if style.is_json { field.spec().json } else { field.spec().text };
    let mut columns: Vec<Column> = kind.shown(style.fields).iter().flat_map(of_field).copied().collect();
    if style.has_call_chain && matches!(kind, LineKind::Instruction | LineKind::Ordinary) {
        columns.push(if style.is_json { JSON_CALL_CHAIN } else { TEXT_CALL_CHAIN });
    }
    if matches!(kind, LineKind::Loss | LineKind::Record) {
        let write = if style.is_json { members::description } else { text::description };
        columns.push(Column { position: u8::MAX, scope: Scope::Sample, write });
    }
    columns.sort_by_key(|column| column.position);
    columns.dedup_by_key(|column| column.position);
    columns
}

#[inline]
fn write_all(columns: &[WriteColumn], out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
    for write in columns {
        write(out, view, state);
    }
}

impl LineWriter {
    pub fn new(kind: LineKind, style: &LineStyle) -> Self {
        let mut writer = Self {
            kind,
            is_json: style.is_json,
            thread_columns: Vec::new(),
            time_columns: Vec::new(),
            parts: Vec::new(),
            threads: KeyedTexts::default(),
            prefix: OutBuf::default(),
            prefix_key: None,
        };
        for Column { scope, write, .. } in columns(kind, style) {
            match (scope, writer.parts.last_mut()) {
                (Scope::Thread, None) if writer.time_columns.is_empty() => writer.thread_columns.push(write),
                (Scope::Thread | Scope::Time, None) => writer.time_columns.push(write),
                (Scope::Instruction, Some(LinePart::Instruction(columns, _))) => columns.push(write),
                (Scope::Instruction, _) => {
                    writer.parts.push(LinePart::Instruction(vec![write], InstructionTexts::default()))
                }
                _ => writer.parts.push(LinePart::Column(write)),
            }
        }
        writer
    }

    /// Appends a whole line. The view must be of the writer's kind and style.
    #[inline]
    pub fn write(&mut self, out: &mut OutBuf, view: &SampleView<'_>, state: &mut ColumnState) {
        let start = out.len();
        let is_trace = !matches!(self.kind, LineKind::Ordinary | LineKind::Record);
        if is_trace {
            let key = Some(PrefixKey { context: *view.context, time: view.time, period: view.period });
            if self.prefix_key != key {
                self.prefix_key = key;
                self.render_prefix(view, state);
            }
            out.push_from::<128>(&self.prefix, 0, self.prefix.len());
        } else {
            if self.is_json {
                json::start_line(out, self.kind.json_type());
            }
            write_all(&self.thread_columns, out, view, state);
            write_all(&self.time_columns, out, view, state);
        }
        let instruction = view.instruction();
        for part in &mut self.parts {
            match (part, instruction) {
                (LinePart::Column(write), _) => write(out, view, state),
                (LinePart::Instruction(columns, texts), Some(site)) => {
                    texts.write(out, site, |text| write_all(columns, text, view, state));
                }
                (LinePart::Instruction(columns, _), None) => write_all(columns, out, view, state),
            }
        }
        if !self.is_json {
            return out.push("\n");
        }
        json::end_line(out);
        if !is_trace {
            json::sort_members(out, start);
        }
    }

    #[inline(never)]
    fn render_prefix(&mut self, view: &SampleView<'_>, state: &mut ColumnState) {
        self.prefix.clear();
        self.threads.write(&mut self.prefix, *view.context, |text| {
            if self.is_json {
                json::start_line(text, self.kind.json_type());
            }
            write_all(&self.thread_columns, text, view, state);
        });
        write_all(&self.time_columns, &mut self.prefix, view, state);
    }
}
