//! When each thread was off its CPU, by the recording's switch records.

use rustc_hash::FxHashMap;

use crate::base::Tid;
use crate::input::{Change, Recording};

/// The time from a thread's switch out to its next switch in, in nanoseconds of kernel time.
#[derive(Clone, Copy)]
pub struct OffCpuSpan {
    pub start: u64,
    pub end: u64,
    /// Whether it could have run on, rather than waiting for something.
    pub is_preempted: bool,
}

/// The spans in which each thread was off its CPU.
#[derive(Default)]
pub struct OffCpuSpans(FxHashMap<Tid, Vec<OffCpuSpan>>);

impl OffCpuSpans {
    pub fn new(recording: &Recording) -> Self {
        let (mut spans, mut open) = (Self::default(), FxHashMap::default());
        for record in recording.side_band.iter().filter(|record| recording.has_time && record.tid.0 > 0) {
            let time = record.moment.0;
            match record.change {
                Change::Switch { is_out: true, is_preempted, .. } => {
                    open.insert(record.tid, OffCpuSpan { start: time, end: time, is_preempted });
                }
                Change::Switch { .. } => {
                    let span = open.remove(&record.tid).map(|span| OffCpuSpan { end: time, ..span });
                    spans.0.entry(record.tid).or_default().extend(span);
                }
                // The ID's next thread is another one.
                Change::Fork { .. } => _ = open.remove(&record.tid),
                _ => {}
            }
        }
        spans
    }

    /// A thread's spans, in order.
    pub fn of(&self, tid: Tid) -> &[OffCpuSpan] {
        self.0.get(&tid).map_or(&[], Vec::as_slice)
    }

    /// A thread's spans that share some time with the one from `start` to `end`.
    pub fn overlapping(&self, tid: Tid, start: u64, end: u64) -> impl Iterator<Item = &OffCpuSpan> {
        let spans = self.of(tid);
        spans[spans.partition_point(|span| span.end <= start)..].iter().take_while(move |span| span.start < end)
    }
}

impl OffCpuSpan {
    /// How much of it lies between two times.
    pub fn within(&self, start: u64, end: u64) -> u64 {
        self.end.min(end).saturating_sub(self.start.max(start))
    }
}
