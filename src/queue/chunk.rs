//! The unit in which packets travel from the decoder to their consumer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Packet;
use crate::base::{RecordTime, TraceId};
use crate::input::RingId;
use crate::workers::Pool;

/// Names a queue of packets. There is one for each trace unit, or in a recording made with `--per-thread` one for each ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub u32);

impl QueueId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Empty packet buffers, kept for reuse.
pub type PacketPool = Pool<Vec<Packet>>;

/// Consecutive packets of one trace source, decoded from one slice of a fragment.
pub struct Chunk<P = Packet> {
    pub queue: QueueId,
    pub ring: RingId,
    /// The time of its fragment's AUX record.
    pub recorded: RecordTime,
    pub trace_id: TraceId,
    pub packets: Vec<P>,
    pub recycle: Option<Recycle<P>>,
}

/// What a chunk gives back to its decoder once it is used up.
pub struct Recycle<P> {
    /// The pool to which the packets' buffer returns, if it came from one.
    pub buffers: Option<Arc<Pool<Vec<P>>>>,
    /// The chunk's share of the trace's bytes, and the count of progress that it is added to.
    pub progress: Option<(u64, Arc<AtomicU64>)>,
}

impl<P> Chunk<P> {
    /// A chunk from the same slice of trace that holds something else.
    pub fn with_packets<Q>(&self, packets: Vec<Q>) -> Chunk<Q> {
        let Self { queue, ring, recorded, trace_id, .. } = *self;
        Chunk { queue, ring, recorded, trace_id, packets, recycle: None }
    }
}

impl<P> Drop for Chunk<P> {
    fn drop(&mut self) {
        let Some(recycle) = &self.recycle else { return };
        if let Some((bytes, done)) = &recycle.progress {
            done.fetch_add(*bytes, Ordering::Relaxed);
        }
        if let Some(spares) = &recycle.buffers {
            self.packets.clear();
            spares.give(std::mem::take(&mut self.packets));
        }
    }
}
