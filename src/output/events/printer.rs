//! Takes a recording's records in the order of time, and prints those that were asked for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::EventOptions;
use super::layout::{EventLayout, TASK_RECORDS};
use crate::analysis::events::thread_at;
use crate::base::{Cpu, Escaped, RecordTime, Tid};
use crate::code::Program;
use crate::frontend::SampleExtras;
use crate::input::PerfData;
use crate::output::OutBuf;
use crate::output::fields::{ColumnState, Field, Fields, Machine, OrdinarySample, SampleView, Subject};
use crate::perf_data::{RecordKind, SampleRecord, TimedRecord};
use crate::process::Thread;
use crate::queue::Context;
use crate::session::Filter;

/// Writes the lines of a recording's own events.
///
/// It does not borrow the program, so that a live pipe's history can grow between two records.
pub struct EventPrinter<'a> {
    pub(super) perf: &'a PerfData,
    filter: &'a Filter,
    options: EventOptions,
    layouts: Vec<EventLayout>,
    state: ColumnState,
    /// The last reading of each counter that is read with samples.
    readings: FxHashMap<(u64, Option<Tid>), u64>,
    cgroups: FxHashMap<u64, String>,
    /// Threads that have exited. Unless there is trace, perf shows them by their ID from then on.
    exited: Option<FxHashSet<Tid>>,
}

impl<'a> EventPrinter<'a> {
    pub fn new(perf: &'a PerfData, filter: &'a Filter, options: &EventOptions) -> Self {
        let formats = perf.formats();
        let machine = Machine::of(&perf.features);
        let mut options = options.clone();
        let name_lengths = perf.events.iter().map(|event| event.shown_name(&formats).len());
        options.style.name_width = name_lengths.fold(options.style.name_width, usize::max);
        Self {
            perf,
            filter,
            layouts: perf.events.iter().map(|event| EventLayout::new(event, &formats, machine, &options)).collect(),
            options,
            state: ColumnState::default(),
            readings: FxHashMap::default(),
            cgroups: FxHashMap::default(),
            exited: perf.mode.is_none().then(FxHashSet::default),
        }
    }

    /// The fields that were asked for by name, and that no event recorded.
    pub fn unrecorded_fields(&self) -> Fields {
        let unrecorded = self.layouts.iter().fold(Fields::default(), |all, layout| all.with(layout.unrecorded));
        self.layouts.iter().map(|layout| layout.style.fields).fold(unrecorded, Fields::without)
    }

    /// The records of a whole recording that [`Self::print`] has to see, in the order of time.
    pub fn records(&self) -> Box<dyn Iterator<Item = TimedRecord<'a>> + 'a> {
        let names_cgroups = self.layouts.iter().any(|layout| layout.style.fields.has(Field::Cgroup));
        let is_wanted = |kind| {
            self.options.shows(kind) || TASK_RECORDS.contains(&kind) || names_cgroups && kind == RecordKind::CGROUP
        };
        Box::new(self.perf.in_time_order(&is_wanted))
    }

    /// Appends a record's lines, if it has any and passes the filter.
    pub fn print(&mut self, text: &mut OutBuf, program: &Program, record: &TimedRecord<'_>) {
        let task = TASK_RECORDS.contains(&record.raw.kind).then(|| record.subject()).flatten();
        let is_exit = record.raw.kind == RecordKind::EXIT;
        if let (Some(exited), Some((_, tid)), false) = (&mut self.exited, task, is_exit) {
            exited.remove(&tid);
        }
        if let Some(sample) = &record.sample {
            self.print_counters(text, program, sample);
        } else if let Some((id, path)) = record.raw.cgroup() {
            self.cgroups.insert(id, Escaped(path).to_string());
        } else if self.options.shows(record.raw.kind) {
            self.print_record(text, program, record);
        }
        if let (Some(exited), Some((_, tid)), true) = (&mut self.exited, task, is_exit) {
            exited.insert(tid);
        }
    }

    /// Drops what it knows of threads and mappings that the program's history no longer has.
    pub(super) fn forget_old_threads(&mut self, program: &Program) {
        let is_known = |tid: &Tid| program.history.thread(*tid, RecordTime::LAST).0.is_recorded();
        self.state = ColumnState::default();
        self.readings.retain(|(_, owner), _| owner.as_ref().is_none_or(is_known));
        if let Some(exited) = &mut self.exited {
            exited.retain(is_known);
        }
    }

    fn name(&self, program: &Program, thread: &Thread) -> String {
        let has_exited = self.exited.as_ref().is_some_and(|exited| exited.contains(&thread.tid));
        if has_exited { format!(":{}", thread.tid.0) } else { program.history.name(thread) }
    }

    /// A sample that reads counters stands for one sample of each, with its increase as the period.
    fn print_counters(&mut self, text: &mut OutBuf, program: &Program, sample: &SampleRecord<'_>) {
        let perf = self.perf;
        let counters = sample.counters.iter().filter_map(|counter| Some((counter.id?, counter.value)));
        let mut counters =
            counters.filter_map(|(id, value)| Some((perf.events.index_of_id(id)?, id, value))).peekable();
        if counters.peek().is_none() {
            return self.print_sample(text, program, sample);
        }
        for (event, id, value) in counters {
            let owner = sample.thread.filter(|_| self.layouts[event].is_inherited).map(|(_, tid)| tid);
            let period = value.wrapping_sub(self.readings.insert((id, owner), value).unwrap_or(0));
            if period != 0 {
                self.print_sample(text, program, &SampleRecord { event, period, ..*sample });
            }
        }
    }

    fn print_sample(&mut self, text: &mut OutBuf, program: &Program, record: &SampleRecord<'_>) {
        let thread = thread_at(&program.history, record.thread, record.moment);
        let name = self.name(program, &thread);
        let EventLayout { traits, style, samples: Some(writer), .. } = &mut self.layouts[record.event] else { return };
        let cgroup = record.cgroup.and_then(|id| self.cgroups.get(&id)).map(String::as_str);
        let sample = OrdinarySample { program, thread, event: traits, record, cgroup };
        let view = SampleView {
            style,
            program,
            context: &context_of(thread, record.cpu),
            name: Some(&name),
            cpu: record.cpu,
            time: record.time,
            event: &traits.name,
            period: record.period,
            subject: Subject::Ordinary(&sample),
            extras: &SampleExtras::NONE,
        };
        let is_in_place = !self.filter.tests_locations() || self.filter.passes_location(sample.location());
        if passes(self.filter, &view) && is_in_place {
            writer.write(text, &SampleView { time: style.shown_time(view.time), ..view }, &mut self.state);
        }
    }

    /// The name is that of the thread that the record is about, and the IDs are those of its writer.
    fn print_record(&mut self, text: &mut OutBuf, program: &Program, record: &TimedRecord<'_>) {
        let sample_id = record.sample_id;
        let thread = thread_at(&program.history, sample_id.thread.or(record.subject()), record.moment);
        let named = thread_at(&program.history, record.subject().or(sample_id.thread), record.moment);
        let name = self.name(program, &named);
        let Some(layout) = self.layouts.get_mut(self.perf.events.index_of(&record.raw).unwrap_or(0)) else { return };
        let view = SampleView {
            style: &layout.style,
            program,
            context: &context_of(thread, sample_id.cpu),
            name: Some(&name),
            cpu: sample_id.cpu,
            time: sample_id.time,
            event: &layout.traits.name,
            period: 0,
            subject: Subject::Record(record),
            extras: &SampleExtras::NONE,
        };
        if passes(self.filter, &view) {
            // The records that perf makes up at the start have the time 0, from which nothing should count.
            let time = layout.style.shown_time(view.time.filter(|&time| time != 0)).or(view.time);
            layout.records.write(text, &SampleView { time, ..view }, &mut self.state);
        }
    }
}

fn context_of(thread: Thread, cpu: Option<Cpu>) -> Context {
    Context { thread, cpu: cpu.unwrap_or_default(), ..Context::UNKNOWN }
}

/// What an event did not record cannot be held against it.
fn passes(filter: &Filter, view: &SampleView<'_>) -> bool {
    filter.passes_thread(view.context.thread.pid, view.context.thread.tid, view.name.unwrap_or_default())
        & view.cpu.is_none_or(|cpu| filter.passes_cpu(cpu))
        & view.time.is_none_or(|time| filter.passes_time(time))
}
