//! Makes trace units and fragments of a recording of Intel PT.
//!
//! There are no frames and no trace IDs. Each ring is the trace of one unit, and its buffers are one stream, which only a
//! loss cuts. A decoder could not restart at every AUX record, because sync points are far rarer than those.

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::aux_records::{AnnouncedTrace, OFFSET_BIAS, SavedTrace};
use super::ring::AuxBuffer;
use crate::base::{Cpu, IntelPtConfig, PSB, Pid, Protocol, RecordTime, SharedBytes, Tid};
use crate::input::limits::MAX_CPUS;
use crate::input::{
    Change, Defect, Fragment, Framing, InputError, Recording, RingId, Sink, SinkId, TimeConversion, TraceUnit, UnitId,
};
use crate::perf_data::aux_flag::{OVERWRITE, TRUNCATED};
use crate::perf_data::{PerfEvents, words};

/// A recorder pads a buffer with fewer zeros than this.
const PADDING: usize = 8;

/// Where perf's event has `psb_period`, for which the record has no mask.
const PSB_PERIOD_MASK: u64 = 0xf << 24;

/// The values of [`PtInfo::switch_mode`] that need special care.
const SWITCHES_BY_TRACEPOINT: u64 = 1;
const SWITCHES_OF_WHOLE_CPUS: u64 = 3;

/// What Intel PT's AUXTRACE_INFO record says. Its masks pick options out of the trace event's `config`.
#[derive(Clone, Debug, Default)]
pub(super) struct PtInfo {
    pmu_type: u64,
    conversion: Option<TimeConversion>,
    tsc_mask: u64,
    noretcomp_mask: u64,
    switch_mode: u64,
    pub is_snapshot: bool,
    mtc_mask: u64,
    mtc_period_mask: u64,
    tsc_ratio_numerator: u64,
    tsc_ratio_denominator: u64,
    cyc_mask: u64,
    max_nonturbo_ratio: u64,
    is_cut: bool,
}

impl PtInfo {
    /// Reads what follows the record's kind of trace. Older recorders write fewer values, down to ten.
    pub fn parse(settings: &[u8]) -> Self {
        let value = |index| words(settings).nth(index).unwrap_or(0);
        let conversion =
            TimeConversion { shift: value(1) as u32, multiplier: value(2) as u32, zero: value(3), short_counter: None };
        Self {
            pmu_type: value(0),
            conversion: (value(4) != 0 && conversion.multiplier != 0).then_some(conversion),
            tsc_mask: value(5),
            noretcomp_mask: value(6),
            switch_mode: value(7),
            is_snapshot: value(8) != 0,
            mtc_mask: value(10),
            mtc_period_mask: value(11),
            tsc_ratio_numerator: value(12),
            tsc_ratio_denominator: value(13),
            cyc_mask: value(14),
            max_nonturbo_ratio: value(15),
            is_cut: words(settings).count() < 10,
        }
    }

    fn unit_config(&self, config: u64, traces_kernel: bool) -> IntelPtConfig {
        let field = |mask: u64| (config & mask).checked_shr(mask.trailing_zeros()).unwrap_or(0) as u8;
        IntelPtConfig {
            has_tsc: config & self.tsc_mask != 0,
            mtc_period: (config & self.mtc_mask != 0).then(|| field(self.mtc_period_mask)),
            has_cyc: config & self.cyc_mask != 0,
            has_uncompressed_returns: config & self.noretcomp_mask != 0,
            psb_period: field(PSB_PERIOD_MASK),
            tsc_ratio_numerator: self.tsc_ratio_numerator as u32,
            tsc_ratio_denominator: self.tsc_ratio_denominator as u32,
            max_nonturbo_ratio: self.max_nonturbo_ratio as u8,
            recent_tsc: 0,
            traces_thread_switches: traces_kernel && self.switch_mode == SWITCHES_OF_WHOLE_CPUS,
        }
    }

    /// Puts the units, the fragments and what was lost of them into `recording`.
    pub fn add_trace(
        &self,
        events: &PerfEvents,
        aux_records: &[AnnouncedTrace],
        traces: Vec<SavedTrace>,
        recording: &mut Recording,
    ) -> Result<(), InputError> {
        let event = events.iter().find(|event| u64::from(event.pmu_type) == self.pmu_type);
        recording.trace_modifiers = event.map(|event| event.modifiers()).unwrap_or_default();
        recording.time_conversion = self.conversion;
        let problems = [
            (self.is_cut, "is cut short"),
            (event.is_none(), "names no recorded event, so the trace's times are not read"),
            (self.switch_mode == SWITCHES_BY_TRACEPOINT, "leaves threads to sched_switch, which is not followed"),
        ];
        recording.defects.extend(problems.into_iter().filter(|problem| problem.0).map(|(_, text)| Defect::Units(text)));
        let traces_kernel = !recording.trace_modifiers.contains('u') || recording.trace_modifiers.contains('k');
        let config = self.unit_config(event.map_or(0, |event| event.config), traces_kernel);

        let is_snapshot = self.is_snapshot || aux_records.iter().any(|aux| aux.has(OVERWRITE));
        let names_threads = recording
            .side_band
            .iter()
            .any(|record| matches!(record.change, Change::TraceStart | Change::Switch { .. }) && record.cpu.is_some());
        let (rings, mut missing) = sort_into_rings(aux_records, traces);
        if rings.len() > MAX_CPUS {
            return Err(InputError::TooManyCpus);
        }
        for (ring, number) in rings.iter().zip(0..) {
            recording.units.push(TraceUnit {
                cpu: ring.cpu.unwrap_or_default(),
                protocol: Protocol::IntelPt(IntelPtConfig { recent_tsc: ring.reference, ..config }),
                trace_id: None,
                counts_kernel_time: self.conversion.is_some(),
            });
            recording.sinks.push(Sink { units: vec![UnitId(number)], ..Sink::default() });
            // A CPU's ring has only the first of its threads in its records.
            let is_one_thread = ring.tid.0 > 0 && (ring.cpu.is_none() || !names_threads);
            let empty = Fragment {
                ring: RingId(number),
                sink: SinkId(number),
                framing: Framing::Raw(UnitId(number)),
                parts: Default::default(),
                offset: 0,
                moment: RecordTime(0),
                thread: is_one_thread.then(|| (ring.pid(), ring.tid)),
                per_thread: ring.cpu.is_none(),
                gap_before: false,
                gap_after: false,
            };
            let mut stream = RingStream { empty, fragments: Vec::new(), is_open: false };
            if is_snapshot {
                stream.join_snapshots(&ring.buffers);
            } else {
                missing = missing.saturating_add(stream.join_buffers(ring));
            }
            recording.fragments.append(&mut stream.fragments);
        }
        recording.fragments.sort_by_key(|fragment| fragment.moment);
        recording.defects.extend((missing > 0 && !is_snapshot).then_some(Defect::MissingTrace { bytes: missing }));
        Ok(())
    }
}

/// All that the file has of one CPU's or one thread's ring.
struct PtRing<'a> {
    cpu: Option<Cpu>,
    tid: Tid,
    /// The time-stamp counter when its first buffer was saved.
    reference: u64,
    buffers: Vec<AuxBuffer>,
    aux_records: Vec<&'a AnnouncedTrace>,
}

impl PtRing<'_> {
    fn pid(&self) -> Pid {
        let own = self.aux_records.iter().filter_map(|aux| aux.thread).find(|&(_, tid)| tid == self.tid);
        own.map_or(Pid(self.tid.0), |(pid, _)| pid)
    }
}

/// Also returns how many bytes the AUX records of no ring announce.
fn sort_into_rings(aux_records: &[AnnouncedTrace], traces: Vec<SavedTrace>) -> (Vec<PtRing<'_>>, u64) {
    let mut rings = Vec::new();
    let (mut by_cpu, mut by_thread) = (FxHashMap::default(), FxHashMap::default());
    for SavedTrace { buffer, tid, cpu, reference } in traces.into_iter().filter(|trace| !trace.buffer.bytes.is_empty())
    {
        let index = match cpu {
            Some(cpu) => *by_cpu.entry(cpu).or_insert(rings.len()),
            None => *by_thread.entry(tid).or_insert(rings.len()),
        };
        if index == rings.len() {
            rings.push(PtRing { cpu, tid, reference, buffers: Vec::new(), aux_records: Vec::new() });
        }
        rings[index].buffers.push(buffer);
    }
    let mut missing = 0_u64;
    for aux in aux_records {
        let of_thread = aux.thread.and_then(|(_, tid)| by_thread.get(&tid));
        let only_ring = (rings.len() == 1 && aux.cpu.is_none()).then_some(&0);
        match of_thread.or_else(|| by_cpu.get(&aux.cpu?)).or(only_ring) {
            Some(&index) => rings[index].aux_records.push(aux),
            None => missing = missing.saturating_add(aux.range.end - aux.range.start),
        }
    }
    (rings, missing)
}

/// The fragments of one ring, while its buffers are joined.
struct RingStream {
    /// What all its fragments have in common.
    empty: Fragment,
    fragments: Vec<Fragment>,
    /// Whether the next bytes go on from the last fragment.
    is_open: bool,
}

impl RingStream {
    fn append(&mut self, buffer: &AuxBuffer, from: usize, to: usize) {
        let Some(bytes) = buffer.bytes.part(from..to).filter(|bytes| !bytes.is_empty()) else { return };
        if !std::mem::replace(&mut self.is_open, true) {
            let offset = buffer.offset.wrapping_add(from as u64).wrapping_sub(OFFSET_BIAS);
            let (moment, gap_before) =
                self.fragments.last().map_or((buffer.moment, false), |last| (last.moment, !last.gap_after));
            self.fragments.push(Fragment { offset, moment, gap_before, ..self.empty.clone() });
        }
        if let Some(last) = self.fragments.last_mut() {
            last.parts.push(bytes);
            last.moment = last.moment.max(buffer.moment);
        }
    }

    /// Ends the fragment, because what the core went on to trace was lost.
    fn truncate(&mut self) {
        self.is_open = false;
        if let Some(last) = self.fragments.last_mut() {
            last.gap_after = true;
        }
    }

    /// Joins buffers that each go on from the one before. Returns how many bytes are missing between and after them.
    fn join_buffers(&mut self, ring: &PtRing<'_>) -> u64 {
        let mut cuts: Vec<_> =
            ring.aux_records.iter().filter(|aux| aux.has(TRUNCATED)).map(|aux| aux.range.end).collect();
        cuts.sort_unstable();
        let (mut cuts, mut missing) = (cuts.into_iter().peekable(), 0_u64);
        let announced_end = ring.aux_records.iter().map(|aux| aux.range.end).max().unwrap_or(0);
        for (index, buffer) in ring.buffers.iter().enumerate() {
            let next_offset = ring.buffers.get(index + 1).map(|next| next.offset);
            let padded_end = buffer.offset.saturating_add(buffer.bytes.len() as u64);
            let padding = next_offset.and_then(|next| padded_end.checked_sub(next)).filter(|&len| len < PADDING as u64);
            let len = buffer.bytes.len() - trailing_zeros(&buffer.bytes).min(padding.unwrap_or(0) as usize);
            let mut from = 0;
            while let Some(cut) = cuts.next_if(|&cut| cut <= buffer.offset.saturating_add(len as u64)) {
                let to = (cut.saturating_sub(buffer.offset) as usize).max(from);
                self.append(buffer, from, to);
                self.truncate();
                from = to;
            }
            if self.is_open || buffer.bytes[from..len].iter().any(|&byte| byte != 0) {
                self.append(buffer, from, len);
            }
            if let skipped @ 1.. = next_offset.unwrap_or(announced_end).saturating_sub(padded_end) {
                missing = missing.saturating_add(skipped);
                self.truncate();
            }
        }
        if let (Some(last), Some(latest)) =
            (self.fragments.last_mut(), ring.aux_records.iter().map(|aux| aux.moment).max())
        {
            last.moment = last.moment.max(latest);
        }
        missing
    }

    /// Joins copies of a ring that was being overwritten. Only their content shows what they share.
    fn join_snapshots(&mut self, buffers: &[AuxBuffer]) {
        let mut shared = None;
        for (index, buffer) in buffers.iter().enumerate() {
            let len = buffer.bytes.len();
            // Zeros at the end may be padding. The next buffer has those that are not.
            let unpadded = len - trailing_zeros(&buffer.bytes);
            let shared_with_next =
                buffers.get(index + 1).and_then(|next| overlap(&buffer.bytes[..unpadded], &next.bytes));
            self.is_open = shared.is_some();
            self.append(buffer, shared.unwrap_or(0), if shared_with_next.is_some() { unpadded } else { len });
            shared = shared_with_next;
        }
    }
}

/// How many of the last bytes may be a recorder's padding.
fn trailing_zeros(bytes: &SharedBytes) -> usize {
    bytes.iter().rev().take(PADDING - 1).take_while(|&&byte| byte == 0).count()
}

/// How many bytes at the start of `later` are also at the end of `earlier`, if they include a sync point.
fn overlap(earlier: &[u8], later: &[u8]) -> Option<usize> {
    // The last sync point may be cut off before its time, which is what tells it from the others.
    const LONGEST_STATUS: usize = 128;
    let whole = &earlier[..earlier.len().saturating_sub(LONGEST_STATUS)];
    let mut starts = [whole, earlier].into_iter().filter_map(|bytes| memmem::rfind(bytes, &PSB));
    starts.find_map(|start| {
        let tail = &earlier[start..];
        let end = memmem::find(later, tail)? + tail.len();
        // A short tail proves little, unless what comes before it agrees too.
        (tail.len() >= LONGEST_STATUS || earlier.ends_with(&later[..end])).then_some(end)
    })
}
