//! A recording as the packets of its queues.

use std::collections::VecDeque;
use std::fmt;

use super::{Context, Range};
use crate::base::{Address, ExceptionClass};
use crate::code::Program;
use crate::decode::{DecodeInput, Scheduler};
use crate::queue::{self, LossCause, Merger, QueueId};
use crate::workers::Workers;

/// How many packets are taken from the drain at once.
const REFILL: usize = 64;

/// One step of a queue's execution. Every protocol makes the same ones.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Packet<'r> {
    /// Instructions ran.
    Range(Range<'r>),
    /// An exception was taken.
    #[non_exhaustive]
    Exception {
        /// What caused it.
        class: ExceptionClass,
        /// The protocol's own number for it.
        number: u16,
        /// The next instruction of the code that it interrupted. After a branch, that is its target.
        return_address: Option<Address>,
    },
    /// The trace says that an exception handler returned.
    ExceptionReturn,
    /// Tracing was off, as whoever recorded it asked.
    Pause,
    /// Part of the execution is unknown.
    Loss(Loss<'r>),
    /// Who runs the ranges that follow. One comes before the first range, and again after each pause or loss.
    Context(Context<'r>),
    /// The time of what follows. See [`Recording::has_kernel_time`](crate::Recording::has_kernel_time).
    Timestamp(u64),
    /// Cycles since the last count.
    Cycles(u32),
}

/// A hole in what is known to have run. Decoding goes on after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss<'r> {
    /// Why it is unknown.
    pub cause: LossCause,
    /// Where execution was last known to be.
    pub address: Option<Address>,
    /// The binary that is missing or does not fit, if one is to blame.
    pub binary: Option<&'r str>,
}

impl<'r> Loss<'r> {
    pub(super) fn new(program: &'r Program, loss: &queue::Loss) -> Self {
        Self {
            cause: loss.cause,
            address: Some(loss.address).filter(|&address| address != Address(0)),
            binary: loss.mapping.map(|mapping| program.loaded_image(mapping).name()),
        }
    }
}

/// The iterator of [`Recording::packets`](crate::Recording::packets).
#[must_use = "nothing is decoded until it is iterated"]
pub struct Packets<'r> {
    program: &'r Program,
    drain: Merger<Scheduler<'r, 'r>>,
    ready: VecDeque<(QueueId, Packet<'r>)>,
}

impl<'r> Packets<'r> {
    pub(super) fn new(trace: &'r DecodeInput) -> Self {
        let drain = trace.drain(Workers::INLINE, trace.natural_order());
        Self { program: &trace.program, drain, ready: VecDeque::new() }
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
            self.drain.turn(|turn| {
                let queue = turn.chunk.queue;
                for packet in turn.take(REFILL) {
                    unpack(self.program, packet, |packet| self.ready.push_back((queue, packet)));
                }
            })?;
        }
        self.ready.pop_front()
    }
}

fn unpack<'r>(program: &'r Program, packet: &queue::Packet, mut take: impl FnMut(Packet<'r>)) {
    match *packet {
        queue::Packet::Path(run) => run.ranges(program).for_each(|range| take(Packet::Range(Range(range)))),
        queue::Packet::Partial(part) => take(Packet::Range(Range(part.range(program)))),
        queue::Packet::Exception(queue::Exception { class, number, return_address }) => {
            take(Packet::Exception { class, number, return_address });
        }
        queue::Packet::ExceptionReturn => take(Packet::ExceptionReturn),
        queue::Packet::Pause => take(Packet::Pause),
        queue::Packet::Loss(loss) => take(Packet::Loss(Loss::new(program, &loss))),
        queue::Packet::Context(inner) => take(Packet::Context(Context { program, inner })),
        queue::Packet::Timestamp(time) => take(Packet::Timestamp(time)),
        queue::Packet::Cycles(cycles) => take(Packet::Cycles(cycles)),
    }
}
