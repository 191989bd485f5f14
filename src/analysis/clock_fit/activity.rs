//! When each thread ran, on the trace's own clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::base::Tid;
use crate::queue::{MergeSlice, Packet};

/// How many of a thread's longest gaps are kept, to be matched with its time off the CPU.
const MOST_GAPS: usize = 16;

/// The timestamps that were traced while one thread ran.
pub struct ThreadActivity {
    pub first: u64,
    pub last: u64,
    /// The length and the start of each gap, the shortest on top.
    gaps: BinaryHeap<Reverse<(u64, u64)>>,
}

impl ThreadActivity {
    /// The two timestamps around each of the longest times for which the thread was away.
    pub fn gaps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.gaps.iter().map(|&Reverse((length, start))| (start, start + length))
    }

    fn resume(&mut self, timestamp: u64) {
        if timestamp > self.last {
            self.gaps.push(Reverse((timestamp - self.last, self.last)));
            if self.gaps.len() > MOST_GAPS {
                self.gaps.pop();
            }
        }
        self.first = self.first.min(timestamp);
        self.last = self.last.max(timestamp);
    }
}

#[derive(Clone, Copy, Default)]
struct QueueActivity {
    timestamp: Option<u64>,
    running: Option<Tid>,
}

/// Collects the activity of all threads from the merged packets.
#[derive(Default)]
pub struct TraceActivity {
    pub(super) threads: BTreeMap<Tid, ThreadActivity>,
    queues: Vec<QueueActivity>,
}

impl TraceActivity {
    pub fn take(&mut self, slice: &mut MergeSlice<'_>) {
        let index = slice.chunk.queue.index();
        self.queues.resize(self.queues.len().max(index + 1), QueueActivity::default());
        let queue = &mut self.queues[index];
        for packet in slice {
            match *packet {
                Packet::Timestamp(timestamp) => {
                    queue.timestamp = Some(timestamp);
                    if let Some(thread) = queue.running.and_then(|tid| self.threads.get_mut(&tid)) {
                        thread.last = thread.last.max(timestamp);
                    }
                }
                Packet::Context(context) => {
                    let (tid, Some(timestamp)) = (context.thread.tid, queue.timestamp) else { continue };
                    let new = || ThreadActivity { first: timestamp, last: timestamp, gaps: BinaryHeap::new() };
                    self.threads.entry(tid).or_insert_with(new).resume(timestamp);
                    queue.running = Some(tid);
                }
                Packet::Pause | Packet::Loss(_) => queue.running = None,
                _ => {}
            }
        }
    }
}
