//! Takes a recording's records in the order of time, and prints those that were asked for.

use std::iter::Peekable;

use rustc_hash::{FxHashMap, FxHashSet};

use super::details::Machine;
use super::kinds::{Kind, TASK_RECORDS};
use super::line::LineStyle;
use super::seen::{Origin, SeenSample};
use super::{EventOptions, json};
use crate::analysis::events::thread_at;
use crate::base::{Escaped, Tid};
use crate::code::Program;
use crate::input::{PerfData, Recording};
use crate::output::OutBuf;
use crate::output::script::{EventSource, Field, Fields};
use crate::perf_data::{RecordKind, SampleRecord, TimedRecord};
use crate::process::Thread;
use crate::session::Filter;

/// Borrows nothing, so that a live pipe's history can grow between two records.
pub struct EventPrinter {
    options: EventOptions,
    kinds: Vec<Kind>,
    style: LineStyle,
    /// The last reading of each counter that is read with samples.
    readings: FxHashMap<(u64, Option<Tid>), u64>,
    cgroups: FxHashMap<u64, String>,
    /// Threads that have exited. Unless there is trace, perf shows them by their ID from then on.
    exited: Option<FxHashSet<Tid>>,
}

impl EventPrinter {
    pub fn new(perf: &PerfData, options: &EventOptions) -> Self {
        let (formats, machine) = (perf.formats(), Machine::of(&perf.features));
        let kinds: Vec<_> = perf.events.iter().map(|event| Kind::new(event, &formats, machine, options)).collect();
        let style = LineStyle {
            nanoseconds: options.nanoseconds,
            name_width: kinds.iter().map(|kind| kind.name.len()).fold(options.name_width, usize::max),
            machine,
            data_source_width: 0,
            source_lines: FxHashMap::default(),
        };
        Self {
            options: options.clone(),
            kinds,
            style,
            readings: FxHashMap::default(),
            cgroups: FxHashMap::default(),
            exited: perf.mode.is_none().then(FxHashSet::default),
        }
    }

    /// The fields that were asked for by name, and that no event recorded.
    pub fn unrecorded_fields(&self) -> Fields {
        let unrecorded = self.kinds.iter().fold(Fields::default(), |all, kind| all.with(kind.unrecorded));
        self.kinds.iter().filter_map(|kind| kind.fields).fold(unrecorded, Fields::without)
    }

    /// Appends a record's lines, if it has any and passes the filter.
    pub fn print(&mut self, text: &mut OutBuf, scene: (&PerfData, &Program, &Filter), record: &TimedRecord<'_>) {
        let (perf, program, filter) = scene;
        let task = TASK_RECORDS.contains(&record.raw.kind).then(|| record.subject()).flatten();
        let is_exit = record.raw.kind == RecordKind::EXIT;
        if let (Some(exited), Some((_, tid)), false) = (&mut self.exited, task, is_exit) {
            exited.remove(&tid);
        }
        if let Some(sample) = &record.sample {
            self.print_counters(text, scene, sample);
        } else if let Some((id, path)) = record.raw.cgroup() {
            self.cgroups.insert(id, Escaped(path).to_string());
        } else if self.options.shows(record.raw.kind)
            && let Some(kind) = self.kinds.get(perf.events.index_of(&record.raw).unwrap_or(0))
        {
            // The name is that of the thread that the record is about, and the IDs those of its writer.
            let (sample_id, subject) = (record.sample_id, record.subject());
            let [thread, named] = [sample_id.thread.or(subject), subject.or(sample_id.thread)]
                .map(|ids| thread_at(&program.history, ids, record.moment));
            let (fields, name) = (kind.fields.unwrap_or_default(), self.name(program, &named));
            let origin = Origin { fields, thread, name, cpu: sample_id.cpu, time: sample_id.time };
            match passes(filter, &origin) {
                false => {}
                true if self.options.json => json::record(text, &origin, record),
                true => self.style.record(text, &origin, kind.shows_call_chain, &record.raw),
            }
        }
        if let (Some(exited), Some((_, tid)), true) = (&mut self.exited, task, is_exit) {
            exited.insert(tid);
        }
    }

    fn name(&self, program: &Program, thread: &Thread) -> String {
        let has_exited = self.exited.as_ref().is_some_and(|exited| exited.contains(&thread.tid));
        if has_exited { format!(":{}", thread.tid.0) } else { program.history.name(thread) }
    }

    /// A sample that reads counters stands for one sample of each, with its increase as the period.
    fn print_counters(&mut self, text: &mut OutBuf, scene: (&PerfData, &Program, &Filter), sample: &SampleRecord<'_>) {
        let (perf, program, filter) = scene;
        let counters = sample.counters.iter().filter_map(|counter| Some((counter.id?, counter.value)));
        let mut counters =
            counters.filter_map(|(id, value)| Some((perf.events.index_of_id(id)?, id, value))).peekable();
        if counters.peek().is_none() {
            return self.print_sample(text, program, filter, sample);
        }
        for (event, id, value) in counters {
            let owner = sample.thread.filter(|_| self.kinds[event].is_inherited).map(|(_, tid)| tid);
            let period = value.wrapping_sub(self.readings.insert((id, owner), value).unwrap_or(0));
            if period != 0 {
                self.print_sample(text, program, filter, &SampleRecord { event, period, ..*sample });
            }
        }
    }

    fn print_sample(&mut self, text: &mut OutBuf, program: &Program, filter: &Filter, sample: &SampleRecord<'_>) {
        let kind = &self.kinds[sample.event];
        let Some(fields) = kind.fields else { return };
        let thread = thread_at(&program.history, sample.thread, sample.moment);
        let origin = Origin { fields, thread, name: self.name(program, &thread), cpu: sample.cpu, time: sample.time };
        let cgroup = sample.cgroup.and_then(|id| self.cgroups.get(&id)).map(String::as_str);
        let seen = SeenSample { origin, program, sources: &self.options.sources, kind, sample, cgroup };
        match passes(filter, &seen.origin) & (!filter.tests_locations() || filter.passes_location(seen.location())) {
            false => {}
            true if self.options.json => json::sample(text, self.style.machine, &seen),
            true => self.style.sample(text, &seen),
        }
    }
}

/// What an event did not record cannot be held against it.
fn passes(filter: &Filter, origin: &Origin) -> bool {
    filter.passes_thread(origin.thread.pid, origin.thread.tid, &origin.name)
        & origin.cpu.is_none_or(|cpu| filter.passes_cpu(cpu))
        & origin.time.is_none_or(|time| filter.passes_time(time))
}

/// The events of a whole recording, one at a time.
pub struct OtherEvents<'a> {
    printer: EventPrinter,
    scene: (&'a PerfData, &'a Program, &'a Filter),
    records: Peekable<Box<dyn Iterator<Item = TimedRecord<'a>> + Send + 'a>>,
}

impl<'a> OtherEvents<'a> {
    /// `None` if there is nothing to show.
    pub fn new(
        recording: &'a Recording,
        program: &'a Program,
        filter: &'a Filter,
        options: &EventOptions,
    ) -> Option<Self> {
        let perf = recording.perf.as_ref().filter(|_| options.shows_anything_of(recording))?;
        let printer = EventPrinter::new(perf, options);
        let names_cgroups = printer.kinds.iter().filter_map(|kind| kind.fields).any(|fields| fields.has(Field::Cgroup));
        let is_wanted =
            |kind| options.shows(kind) || TASK_RECORDS.contains(&kind) || names_cgroups && kind == RecordKind::CGROUP;
        let records: Box<dyn Iterator<Item = _> + Send> = Box::new(perf.in_time_order(&is_wanted));
        Some(Self { printer, scene: (perf, program, filter), records: records.peekable() })
    }
}

impl EventSource for OtherEvents<'_> {
    /// The time of the next event, which is 0 if the recording has no times. `None` after the last.
    fn next_time(&mut self) -> Option<u64> {
        let has_time = self.scene.0.events.has_time();
        self.records.peek().map(|record| if has_time { record.moment.0 } else { 0 })
    }

    /// Appends the next event's lines. It has none if the filter holds it back.
    fn write_next(&mut self, text: &mut OutBuf) {
        if let Some(record) = self.records.next() {
            self.printer.print(text, self.scene, &record);
        }
    }
}
