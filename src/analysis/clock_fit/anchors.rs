//! Finds the moments that both the trace and the recording's records tell of.

use std::collections::BTreeMap;

use super::{ClockLine, TraceActivity};
use crate::analysis::events::OffCpuSpans;
use crate::base::Tid;
use crate::input::{Change, Recording};

/// One moment on both clocks. The two differ by the time that the kernel took to start or to stop a thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClockAnchor {
    pub timestamp: u64,
    pub nanoseconds: u64,
}

/// What the records say of a thread's first and last time on a CPU.
#[derive(Default)]
struct RecordedLife {
    traced_from: Option<u64>,
    /// `None` if its first switch is one out, since it was running when the recording began.
    switched_in: Option<u64>,
    is_waiting_to_exec: bool,
    has_switched: bool,
    end: Option<u64>,
    has_exited: bool,
}

fn lives(recording: &Recording) -> BTreeMap<Tid, RecordedLife> {
    let mut lives = BTreeMap::<Tid, RecordedLife>::new();
    for record in recording.side_band.iter().filter(|record| record.tid.0 > 0) {
        let (life, time) = (lives.entry(record.tid).or_default(), record.moment.0);
        match record.change {
            Change::TraceStart if !life.has_switched => _ = life.traced_from.get_or_insert(time),
            // perf starts trace some way into the exec of the command that it runs.
            Change::Name { ref name, is_exec } => {
                if is_exec && life.is_waiting_to_exec {
                    life.traced_from = Some(time);
                }
                life.is_waiting_to_exec = **name == *b"perf-exec";
            }
            Change::Switch { is_out, .. } => {
                if !life.has_switched && !is_out {
                    life.switched_in = Some(time);
                }
                life.has_switched = true;
                if !life.has_exited {
                    life.end = is_out.then_some(time);
                }
            }
            Change::Exit { .. } => {
                life.end = Some(time);
                life.has_exited = true;
            }
            _ => {}
        }
    }
    lives
}

/// The start and the end of each thread, and of all trace. Where trace was lost there, they are left out.
pub fn at_starts_and_ends(activity: &TraceActivity, recording: &Recording) -> Vec<ClockAnchor> {
    let has_starts = !recording.fragments.iter().any(|fragment| fragment.gap_before);
    let has_ends = !recording.fragments.last().is_some_and(|fragment| fragment.gap_after);
    // Of the records for one timestamp, the latest start and the earliest end are the nearest.
    let (mut starts, mut ends) = (BTreeMap::<u64, u64>::new(), BTreeMap::<u64, u64>::new());
    for (tid, life) in lives(recording) {
        let Some(thread) = activity.threads.get(&tid) else { continue };
        starts.extend(life.switched_in.max(life.traced_from).map(|time| (thread.first, time)));
        ends.extend(life.end.map(|time| (thread.last, time)));
    }
    let first = activity.threads.values().map(|thread| thread.first).min();
    let trace_start = recording.side_band.iter().find(|record| matches!(record.change, Change::TraceStart));
    if let Some((first, record)) = first.zip(trace_start) {
        starts.entry(first).or_insert(record.moment.0);
    }
    let last = activity.threads.values().map(|thread| thread.last).max();
    if let Some((last, moment)) = last.zip(recording.fragments.iter().map(|fragment| fragment.moment).max()) {
        ends.entry(last).and_modify(|time| *time = moment.0.min(*time)).or_insert(moment.0);
    }
    let all = starts.into_iter().filter(|_| has_starts).chain(ends.into_iter().filter(|_| has_ends));
    all.filter(|&(_, time)| time > 0).map(|(timestamp, nanoseconds)| ClockAnchor { timestamp, nanoseconds }).collect()
}

/// Both ends of each gap in a thread's trace that, by a rough fit, is mostly one span off the CPU.
pub fn at_switches(activity: &TraceActivity, recording: &Recording, rough: ClockLine) -> Vec<ClockAnchor> {
    let (spans, mut anchors) = (OffCpuSpans::new(recording), Vec::new());
    for (&tid, thread) in &activity.threads {
        for (before, after) in thread.gaps() {
            let (start, end) = (rough.nanoseconds(before), rough.nanoseconds(after));
            let longer = |length: u64| length.max(end.saturating_sub(start));
            let mut overlapping = spans.overlapping(tid, start, end);
            if let Some(span) = overlapping.find(|span| span.within(start, end) > longer(span.end - span.start) / 2) {
                anchors.push(ClockAnchor { timestamp: before, nanoseconds: span.start });
                anchors.push(ClockAnchor { timestamp: after, nanoseconds: span.end });
            }
        }
    }
    anchors
}
