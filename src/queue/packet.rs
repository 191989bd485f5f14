//! The packets that pass from decoder to frontend. Every protocol makes the same ones.

use super::{Arrival, BlockPath, Loss, PartialBlock};
use crate::base::{Address, Cpu, ExceptionClass, ExceptionLevel, Tid};
use crate::platform::prefetch;
use crate::process::Thread;

/// One step of a queue's execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// Whole blocks, one after another.
    Path(BlockPath),
    /// The start of a block, cut short by an exception or by the end of its mapping.
    Partial(PartialBlock),
    Arrival(Arrival),
    Exception(Exception),
    ExceptionReturn,
    /// Tracing was off as the user asked. Every fragment starts with one.
    Pause,
    Loss(Loss),
    /// Who runs the ranges that follow. One comes before the first range after a pause or a loss.
    Context(Context),
    /// The time of what follows: nanoseconds if it is kernel time, and otherwise a count.
    Timestamp(u64),
    /// Cycles since the last count.
    Cycles(u32),
}

const _: () = assert!(size_of::<Packet>() <= 32, "packets are most of the memory that a run touches");

/// Starts to fetch the packet that a loop will come to a little after the one at `place`.
///
/// Buffers of packets are too large for a core's own cache, and are often read on another core than the one that wrote them.
#[inline(always)]
pub fn fetch_ahead<P>(packets: &[P], place: usize) {
    const PACKETS_AHEAD: usize = 24;
    prefetch(packets, place + PACKETS_AHEAD);
}

/// A thread on a CPU, at an exception level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub thread: Thread,
    pub cpu: Cpu,
    pub level: ExceptionLevel,
}

impl Context {
    /// What holds before a queue's first context.
    pub const UNKNOWN: Self = Self { thread: Thread::NONE, cpu: Cpu(0), level: ExceptionLevel::El0 };

    /// Tells its thread from all others.
    pub fn thread_key(&self) -> ThreadKey {
        ThreadKey::new(self.thread.tid, self.cpu)
    }
}

/// Identifies a thread, for whatever keeps something for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadKey {
    Thread(Tid),
    /// Every CPU has an idle thread of its own, and all have the ID 0.
    Idle(Cpu),
    /// What runs on a CPU whose trace names no thread.
    Unknown(Cpu),
}

impl ThreadKey {
    pub fn new(tid: Tid, cpu: Cpu) -> Self {
        match tid {
            Tid(..0) => Self::Unknown(cpu),
            Tid(0) => Self::Idle(cpu),
            tid => Self::Thread(tid),
        }
    }
}

/// An exception that the core took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception {
    pub class: ExceptionClass,
    /// The protocol's own number for it.
    pub number: u16,
    /// The next instruction of the code that was interrupted. After a branch, that is its target.
    pub return_address: Option<Address>,
}
