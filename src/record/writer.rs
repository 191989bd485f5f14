//! Writes the records and the trace that the rings give, and gathers what must go with them.

use std::io;

use anyhow::Result;

use super::bpf::BpfPrograms;
use super::build_ids::BuildIdList;
use super::kernel::describe_kernel;
use super::machine::describe_machine;
use super::output::RecordOutput;
use super::plan::RecordPlan;
use super::rings::OpenRings;
use super::scope::RecordScope;
use super::tasks::{all_processes, describe_process, made_up};
use super::{RecordOptions, RecordSummary};
use crate::base::{Pid, Tid};
use crate::perf_data::{
    AuxTraceInfoRecord, Feature, FieldReader, MapRecord, PerfEvent, RECORD_HEADER_SIZE, RawRecord, RecordKind,
    UntypedRecord, aux_flag, push_record,
};

/// A recording's output, with what has been learnt from the records that went into it.
pub struct RecordingWriter {
    output: RecordOutput,
    /// The event whose form the made-up records have. It has no ID, which tells readers that they are made up.
    made_up_event: PerfEvent,
    is_snapshot: bool,
    build_ids: BuildIdList,
    bpf: BpfPrograms,
    has_open_round: bool,
    pub summary: RecordSummary,
}

impl RecordingWriter {
    /// Starts the output, and describes the trace.
    pub fn start(options: &RecordOptions, plan: &RecordPlan, scope: &RecordScope, rings: &OpenRings) -> Result<Self> {
        let (mut features, mut build_ids) = (describe_machine(plan, scope), BuildIdList::default());
        if let Some(vdso) = crate::platform::read_vdso() {
            build_ids.add_vdso(&vdso);
            features.set(Feature::VDSO_IMAGE, &vdso);
        }
        build_ids.write_into(&mut features);
        let events: Vec<_> = plan.events.iter().map(|planned| planned.event.clone()).collect();
        let mut output = RecordOutput::start(options.output.as_deref(), options.is_folder, &events, features)?;

        if let Some(trace) = &plan.trace {
            let (mut records, time) = (Vec::new(), rings.time_conversion());
            if let Some(time) = &time {
                push_record(&mut records, time);
            }
            let (kind, words) = trace.describe(scope, time)?;
            let fits = push_record(&mut records, &AuxTraceInfoRecord { kind, settings: bytemuck::cast_slice(&words) });
            anyhow::ensure!(fits, "perf.data cannot describe so many trace units; choose fewer CPUs with -C");
            output.writer.write_records(&records)?;
        }
        Ok(Self {
            output,
            made_up_event: PerfEvent { ids: Vec::new(), ..events[0].clone() },
            is_snapshot: options.snapshot.is_some(),
            build_ids,
            bpf: BpfPrograms::default(),
            has_open_round: false,
            summary: RecordSummary { has_trace_event: plan.trace.is_some(), ..RecordSummary::default() },
        })
    }

    /// Writes records for the kernel, the BPF programs and the processes that are there already.
    pub fn describe_present(&mut self, plan: &RecordPlan, scope: &RecordScope) -> io::Result<()> {
        let mut records = Vec::new();
        if plan.covers_kernel() {
            let parts = describe_kernel(&self.made_up_event, &mut records);
            self.summary.lacks_kernel_addresses = parts.is_empty();
            parts.into_iter().for_each(|(name, notes)| self.build_ids.add_kernel(name, &notes));
            self.bpf.add_loaded(&self.made_up_event, &mut records);
        }
        let running = if scope.is_of_cpus() { all_processes() } else { scope.pids.clone() };
        for pid in running.into_iter().filter(|_| !scope.starts_at_exec) {
            describe_process(pid, &self.made_up_event, &mut records);
        }
        self.write_records(&records)?;
        self.output.writer.flush()
    }

    /// Empties the rings once. `is_running` says whether trace is to go on.
    pub fn collect(&mut self, rings: &mut OpenRings, saves_snapshot: bool, is_running: bool) -> io::Result<()> {
        let trace_before = self.output.trace_bytes;
        rings.drain_records(|records| self.write_records(records))?;
        if saves_snapshot {
            self.summary.snapshots += 1;
            rings.save_snapshot(&mut self.output)?;
        } else if !self.is_snapshot {
            rings.drain_trace(&mut self.output, is_running)?;
        }
        // Empty rounds tell the reader of a pipe that time goes on.
        if self.output.is_pipe || self.has_open_round || self.output.trace_bytes > trace_before {
            self.has_open_round = false;
            let mut round = Vec::new();
            push_record(&mut round, &UntypedRecord { kind: RecordKind::FINISHED_ROUND, misc: 0, parts: &[] });
            self.output.writer.write_records(&round)?;
        }
        self.output.writer.flush()
    }

    fn write_records(&mut self, records: &[u8]) -> io::Result<()> {
        let mut rest = records;
        while let Some(record) = RawRecord::parse(0, rest) {
            self.learn_from(&record);
            self.has_open_round = true;
            rest = record.payload;
        }
        self.output.writer.write_records(records)
    }

    fn learn_from(&mut self, record: &RawRecord<'_>) {
        let word = |index: usize| FieldReader::at(record.bytes, RECORD_HEADER_SIZE + 8 * index).u64().unwrap_or(0);
        match record.kind {
            RecordKind::SAMPLE => self.summary.samples += 1,
            RecordKind::LOST => self.summary.lost_records += word(1),
            RecordKind::AUX if word(2) & aux_flag::TRUNCATED != 0 => {
                // Trace that never started has neither an offset nor a size.
                if word(0) == 0 && word(1) == 0 {
                    self.summary.failed_starts += 1;
                } else {
                    self.summary.full_trace_buffers += 1;
                }
            }
            RecordKind::MMAP2 => MapRecord::parse(record).iter().for_each(|it| self.build_ids.add_mapping(it)),
            RecordKind::BPF_EVENT => self.bpf.follow(&record.bytes[RECORD_HEADER_SIZE..]),
            _ => {}
        }
    }

    /// Ends the output. `lost_records` is the kernel's own count, which includes those that it had no room to tell of.
    pub fn finish(mut self, lost_records: u64) -> io::Result<(RecordSummary, BpfPrograms)> {
        if let untold @ 1.. = lost_records.saturating_sub(self.summary.lost_records) {
            let (mut record, no_id) = (Vec::new(), [0; 8]);
            let lost = UntypedRecord { kind: RecordKind::LOST, misc: 0, parts: &[&no_id, &untold.to_le_bytes()] };
            self.made_up_event.push_record(&mut record, &lost, &made_up(Pid::NONE, Tid::NONE));
            self.write_records(&record)?;
        }
        if let Some(features) = self.output.writer.features() {
            self.build_ids.write_into(features);
            if let Some(section) = self.bpf.section() {
                features.set(Feature::BPF_PROG_INFO, &section);
            }
        }
        self.output.writer.finish()?;
        Ok((RecordSummary { trace_bytes: self.output.trace_bytes, ..self.summary }, self.bpf))
    }
}
