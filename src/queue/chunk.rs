//! A batch of one trace source's packets.

use std::sync::Arc;

use super::Packet;
use crate::base::{Moment, TraceId};
use crate::input::RingId;
use crate::workers::Spares;

/// Names a queue of packets. There is one for each trace unit, or in a recording made with `--per-thread` one for each ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub u32);

impl QueueId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

pub type PacketSpares = Spares<Vec<Packet>>;

pub struct Chunk<P = Packet> {
    pub queue: QueueId,
    pub ring: RingId,
    /// The moment of its fragment's AUX record.
    pub recorded: Moment,
    pub trace_id: TraceId,
    pub packets: Vec<P>,
    /// Where `packets` goes afterwards, if it came from there.
    pub spares: Option<Arc<Spares<Vec<P>>>>,
}

impl<P> Drop for Chunk<P> {
    fn drop(&mut self) {
        if let Some(spares) = &self.spares {
            self.packets.clear();
            spares.give(std::mem::take(&mut self.packets));
        }
    }
}
