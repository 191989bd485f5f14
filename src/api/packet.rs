//! The steps of execution that the library gives.

use super::{Context, Range};
use crate::base::{Address, ExceptionClass};
use crate::code::Program;
use crate::queue::{self, LossCause};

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
    /// The time of what follows. It is a count of the trace's own clock, unless `Recording::has_kernel_time`.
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
            address: loss.address,
            binary: loss.mapping.map(|mapping| program.loaded_image(mapping).name()),
        }
    }
}

/// Gives `take` the public packets that one queue packet stands for.
#[inline]
pub(super) fn unpack<'r>(program: &'r Program, packet: &queue::Packet, mut take: impl FnMut(Packet<'r>)) {
    match *packet {
        queue::Packet::Path(path) => path.ranges(program).for_each(|range| take(Packet::Range(Range(range)))),
        queue::Packet::Partial(part) => take(Packet::Range(Range(part.range(program)))),
        queue::Packet::Exception(queue::Exception { class, number, return_address }) => {
            take(Packet::Exception { class, number, return_address });
        }
        queue::Packet::Arrival(_) => {}
        queue::Packet::ExceptionReturn => take(Packet::ExceptionReturn),
        queue::Packet::Pause => take(Packet::Pause),
        queue::Packet::Loss(loss) => take(Packet::Loss(Loss::new(program, &loss))),
        queue::Packet::Context(inner) => take(Packet::Context(Context { program, inner })),
        queue::Packet::Timestamp(time) => take(Packet::Timestamp(time)),
        queue::Packet::Cycles(cycles) => take(Packet::Cycles(cycles)),
    }
}
