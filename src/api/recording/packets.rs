//! A recording as the packets of its queues.

use std::collections::VecDeque;
use std::fmt;

use super::Packet;
use crate::api::packet::unpack;
use crate::code::Program;
use crate::decode::Scheduler;
use crate::queue::{Merger, QueueId};
use crate::session::Session;

/// How many packets are taken from the merger at once.
const REFILL: usize = 64;

/// The iterator of [`Recording::packets`](crate::Recording::packets).
#[must_use = "nothing is decoded until it is iterated"]
pub struct Packets<'r> {
    program: &'r Program,
    merger: Merger<Scheduler<'r, 'r>>,
    ready: VecDeque<(QueueId, Packet<'r>)>,
}

impl<'r> Packets<'r> {
    pub(super) fn new(session: &'r Session) -> Self {
        let merger = session.on_demand();
        Self { program: session.program(), merger, ready: VecDeque::new() }
    }
}

impl fmt::Debug for Packets<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packets").finish_non_exhaustive()
    }
}

impl<'r> Iterator for Packets<'r> {
    type Item = (QueueId, Packet<'r>);

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            self.merger.next_slice(|slice| {
                let queue = slice.chunk.queue;
                for packet in slice.take(REFILL) {
                    unpack(self.program, packet, |packet| self.ready.push_back((queue, packet)));
                }
            })?;
        }
        self.ready.pop_front()
    }
}
