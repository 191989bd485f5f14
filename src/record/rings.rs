//! Opens the events, with a ring for each CPU or thread, and takes out what the kernel writes.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Result, ensure};
use rustix::io::Errno;

use super::explain::{refused_event, refused_filter, refused_ring};
use super::output::RecordOutput;
use super::plan::{ATTR_SIZE, EventRole, READ_LOST, RecordPlan};
use super::ring_reader::RingReader;
use super::scope::{EventTarget, RecordScope};
use crate::base::Tid;
use crate::perf_data::{AuxTraceRecord, PerfEvent, RingOwner, TimeConvRecord, attr_flag};
use crate::platform::recording::{MappedRing, OpenEvent};

/// The attribute flags that older kernels lack, the newest first: those of Linux 5.12, 5.9 and 5.1.
const NEWER_FLAGS: [u64; 3] = [attr_flag::BUILD_ID, attr_flag::TEXT_POKE, attr_flag::KSYMBOL | attr_flag::BPF_EVENT];

/// One copy of an event.
pub struct EventCopy {
    pub open: OpenEvent,
    pub role: EventRole,
    thread: Option<Tid>,
    ring: RingOwner,
}

struct OpenRing {
    memory: MappedRing,
    /// The place in the list of the event that mapped it.
    mapped_by: usize,
    records: RingReader,
    trace: RingReader,
}

/// All open events and their rings.
pub struct OpenRings {
    rings: BTreeMap<RingOwner, OpenRing>,
    pub events: Vec<EventCopy>,
    head_wraps: bool,
    buffer: Vec<u8>,
}

/// Opens an event. If the kernel is too old for its newer options, they are taken out of it.
fn open_event(event: &mut PerfEvent, target: EventTarget) -> io::Result<OpenEvent> {
    loop {
        let result = OpenEvent::open(&event.encode_attr(ATTR_SIZE), target.thread, target.ring.cpu());
        if result.as_ref().err().and_then(Errno::from_io_error) != Some(Errno::INVAL) {
            return result;
        } else if event.read_format & READ_LOST != 0 {
            event.read_format &= !READ_LOST;
        } else if let Some(flags) = NEWER_FLAGS.into_iter().find(|flags| event.flags & flags != 0) {
            event.flags &= !flags;
        } else {
            return result;
        }
    }
}

impl OpenRings {
    /// Opens the plan's events, still disabled, and gives each its IDs.
    pub fn open(plan: &mut RecordPlan, scope: &RecordScope) -> Result<Self> {
        let head_wraps = plan.trace.as_ref().is_some_and(|trace| trace.head_wraps());
        let mut all = Self { rings: BTreeMap::new(), events: Vec::new(), head_wraps, buffer: Vec::new() };
        for planned in &mut plan.events {
            for target in scope.targets(&planned.cpus, planned.role == EventRole::KernelChanges) {
                let open = match open_event(&mut planned.event, target) {
                    // The thread has exited since it was listed.
                    Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => continue,
                    opened => opened.map_err(|error| refused_event(&error, planned, scope.is_of_cpus()))?,
                };
                planned.event.ids.push(open.id()?);
                if let Some(filter) = &planned.filter {
                    open.set_filter(filter).map_err(|error| refused_filter(&error, planned, filter))?;
                }
                if let Some(ring) = all.rings.get(&target.ring) {
                    open.redirect_to(&all.events[ring.mapped_by].open)?;
                } else {
                    let size = plan.ring_size;
                    let mut memory = MappedRing::new(&open, size).map_err(|error| refused_ring(&error, size, false))?;
                    if let Some(trace) = plan.trace.as_ref().filter(|_| planned.role == EventRole::Trace) {
                        let mapped = memory.map_aux(&open, trace.ring_size, trace.is_snapshot);
                        mapped.map_err(|error| refused_ring(&error, trace.ring_size, true))?;
                    }
                    let (records, trace) = Default::default();
                    all.rings.insert(target.ring, OpenRing { memory, mapped_by: all.events.len(), records, trace });
                }
                all.events.push(EventCopy { open, role: planned.role, thread: target.thread, ring: target.ring });
            }
            ensure!(!planned.event.ids.is_empty(), "the process exited before it could be recorded");
        }
        Ok(all)
    }

    fn with_role(&self, role: EventRole) -> impl Iterator<Item = &EventCopy> {
        self.events.iter().filter(move |event| event.role == role)
    }

    pub fn enable(&self, role: EventRole) -> io::Result<()> {
        self.with_role(role).try_for_each(|event| event.open.enable())
    }

    pub fn disable(&self, role: EventRole) -> io::Result<()> {
        self.with_role(role).try_for_each(|event| event.open.disable())
    }

    /// How the hardware's counter becomes kernel time, if the kernel says.
    pub fn time_conversion(&self) -> Option<TimeConvRecord> {
        let memory = &self.rings.values().next()?.memory;
        let (page, (is_valid, is_short)) = (memory.control(), memory.counter_capabilities());
        is_valid.then_some(TimeConvRecord {
            shift: page.time_shift.into(),
            multiplier: page.time_mult.into(),
            zero: page.time_zero,
            short_counter: is_short.then_some((page.time_cycles, page.time_mask)),
        })
    }

    /// How many records the kernel could not write, as far as it counts them.
    pub fn lost_records(&self) -> u64 {
        self.events.iter().filter_map(|event| event.open.lost_records()).sum()
    }

    /// Gives `take` each ring's new records.
    pub fn drain_records(&mut self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        for ring in self.rings.values_mut() {
            self.buffer.clear();
            ring.records.drain(&ring.memory.records(), &mut self.buffer);
            take(&self.buffer)?;
        }
        Ok(())
    }

    /// Writes each ring's new trace, and gives its room back. With `restarts`, it then starts the trace again, which the
    /// kernel stops when a ring is full.
    pub fn drain_trace(&mut self, output: &mut RecordOutput, restarts: bool) -> io::Result<()> {
        let drained = self.write_trace(output, |ring, buffer| Some(ring.trace.drain(&ring.memory.aux()?, buffer)))?;
        let stopped = self.with_role(EventRole::Trace).filter(|event| restarts && drained.contains(&event.ring));
        stopped.into_iter().try_for_each(|event| event.open.enable())
    }

    /// Writes what the overwritten rings hold. The trace must be disabled.
    pub fn save_snapshot(&mut self, output: &mut RecordOutput) -> io::Result<()> {
        let head_wraps = self.head_wraps;
        let take = |OpenRing { memory, trace, .. }: &mut OpenRing, buffer: &mut Vec<u8>| {
            let aux = memory.aux()?;
            Some(if head_wraps { trace.take_without_count(&aux, buffer) } else { trace.take(&aux, buffer) })
        };
        self.write_trace(output, take).map(drop)
    }

    /// `take` fills the buffer and gives its position. Returns the rings that had any trace.
    fn write_trace(
        &mut self,
        output: &mut RecordOutput,
        take: impl Fn(&mut OpenRing, &mut Vec<u8>) -> Option<u64>,
    ) -> io::Result<Vec<RingOwner>> {
        let mut written = Vec::new();
        for (index, (&owner, ring)) in (0..).zip(&mut self.rings) {
            self.buffer.clear();
            let Some(offset) = take(ring, &mut self.buffer).filter(|_| !self.buffer.is_empty()) else { continue };
            let tid = self.events[ring.mapped_by].thread.unwrap_or(Tid::NONE);
            let record = AuxTraceRecord { size: 0, offset, reference: 0, index, tid, cpu: owner.cpu() };
            output.write_trace(record, &self.buffer)?;
            written.push(owner);
        }
        Ok(written)
    }
}
