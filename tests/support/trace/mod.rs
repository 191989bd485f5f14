//! Emulates a trace unit: turns what a CPU did into packets.
//!
//! [`Tracer`] decides *when* to synchronise and to emit timestamps; an `Encoder` per protocol decides *how*. Wherever
//! the protocol leaves a choice, the tracer's [`Choices`] make it.

mod aarch32;
mod etm3;
mod etm4;
mod etm4_packets;
mod fields;
mod ptm;
mod return_stack;
mod unit;

pub use unit::{Protocol, ThreadIn, Timestamps, Unit};

use super::choices::Choices;
use super::path::{Kind, Location, Step};

/// How far a trace unit's own clock is from the kernel's.
const OWN_CLOCK_OFFSET: u64 = 0x0123_4500_0000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub tid: i32,
    pub level: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    SystemCall,
    Interrupt,
    /// One of a microcontroller's own, by its number in the protocol, which is below 16.
    Numbered(u8),
    /// The next instruction cannot be fetched, or cannot reach its data.
    InstructionAbort,
    DataAbort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    TraceOn,
    AfterOverflow,
    Periodic,
}

trait Encoder {
    /// The packets that a decoder can start from. `start` follows.
    fn synchronise(&mut self);
    fn start(&mut self, why: Start, at: Location, context: Context);
    /// Trace goes on after an exception, or in another context.
    fn enter(&mut self, at: Location, context: Context);
    fn step(&mut self, step: &Step);
    /// `last` is the last instruction that completed.
    fn exception(&mut self, exception: Exception, last: &Step);
    fn timestamp(&mut self, time: u64);
    fn overflow(&mut self);
    /// Writes whatever is held back, since trace stops here, and lends all the bytes so far.
    fn stop(&mut self) -> &mut Vec<u8>;
    fn length(&self) -> usize;
}

#[derive(Clone, Copy)]
enum State {
    /// The next trace is the first of a buffer.
    Reset,
    Paused,
    Overflowed,
    Running {
        last: Step,
        context: Context,
    },
    TakingException,
}

/// One CPU's trace unit.
pub struct Tracer {
    unit: Unit,
    encoder: Box<dyn Encoder>,
    choices: Choices,
    state: State,
    context: Context,
    synchronised_at: usize,
    owes_timestamp: bool,
    /// Bytes between periodic syncs.
    pub sync_period: usize,
    /// Advances by one for each instruction.
    pub now: u64,
}

impl Tracer {
    pub fn new(unit: Unit, mut choices: Choices) -> Self {
        let encoder: Box<dyn Encoder> = match unit.protocol {
            Protocol::Etm4 | Protocol::Ete => Box::new(etm4::Etm4::new(unit, choices.split())),
            Protocol::Etm3 | Protocol::Etm3Alternative => Box::new(etm3::Etm3::new(unit, choices.split())),
            Protocol::Ptm => Box::new(ptm::Ptm::new(unit, choices.split())),
        };
        let (state, context) = (State::Reset, Context::default());
        Self {
            unit,
            encoder,
            choices,
            state,
            context,
            synchronised_at: 0,
            owes_timestamp: false,
            sync_period: 4096,
            now: 0,
        }
    }

    /// The thread of the next instruction.
    pub fn thread(&mut self, tid: i32) -> &mut Self {
        self.context.tid = tid;
        self
    }

    /// The exception level of the next instruction.
    pub fn level(&mut self, level: u8) -> &mut Self {
        self.context.level = level;
        self
    }

    pub fn run(&mut self, steps: &[Step]) -> &mut Self {
        for step in steps {
            self.arrive(step.at);
            self.encoder.step(step);
            self.now += 1;
            self.state = State::Running { last: *step, context: self.context };
            if step.kind.is_waypoint() && (self.owes_timestamp || self.choices.one_in(64)) {
                self.timestamp();
            }
        }
        self
    }

    /// Goes on where a step led, without running an instruction yet.
    pub fn resume_after(&mut self, last: &Step) -> &mut Self {
        self.arrive(last.next);
        self.state = State::Running { last: *last, context: self.context };
        self
    }

    /// Takes an exception whose handler is traced: a system call straight after `svc`, else an interrupt.
    pub fn exception(&mut self) -> &mut Self {
        let State::Running { last, .. } = self.state else { panic!("an exception needs an instruction before it") };
        let exception = if last.kind == Kind::SystemCall { Exception::SystemCall } else { Exception::Interrupt };
        self.take(exception)
    }

    /// Takes this exception, whose handler is traced.
    pub fn take(&mut self, exception: Exception) -> &mut Self {
        let State::Running { last, .. } = self.state else { panic!("an exception needs an instruction before it") };
        self.encoder.exception(exception, &last);
        self.state = State::TakingException;
        self
    }

    /// Takes an exception into a kernel that is not traced.
    pub fn leave(&mut self) -> &mut Self {
        self.exception().pause()
    }

    /// Switches trace off.
    pub fn pause(&mut self) -> &mut Self {
        if matches!(self.state, State::Running { .. } | State::TakingException) {
            self.expect_block_end();
            self.encoder.stop();
            self.timestamp();
            self.state = State::Paused;
        }
        self
    }

    /// Drops trace from here to the next instruction that is run.
    pub fn overflow(&mut self) -> &mut Self {
        self.expect_block_end();
        self.encoder.overflow();
        self.state = State::Overflowed;
        self
    }

    /// Emits the time, if the unit has timestamps.
    pub fn timestamp(&mut self) -> &mut Self {
        match self.unit.timestamps {
            Timestamps::Off => {}
            Timestamps::KernelTime => self.encoder.timestamp(self.now),
            Timestamps::OwnClock => self.encoder.timestamp(self.now + OWN_CLOCK_OFFSET),
        }
        self.owes_timestamp = false;
        self
    }

    /// Puts bytes of the caller's own into the stream.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.encoder.stop().extend(bytes);
        self
    }

    /// Stops, and hands over the trace so far. What follows starts with a sync.
    pub fn drain(&mut self) -> Vec<u8> {
        self.pause().state = State::Reset;
        self.synchronised_at = 0;
        std::mem::take(self.encoder.stop())
    }

    /// Bytes since the last drain.
    pub fn length(&self) -> usize {
        self.encoder.length()
    }

    fn arrive(&mut self, at: Location) {
        let sync_is_due = self.length() - self.synchronised_at >= self.sync_period;
        match self.state {
            State::Reset => self.start(true, Start::TraceOn, at),
            State::Paused => self.start(sync_is_due, Start::TraceOn, at),
            State::Overflowed => self.start(true, Start::AfterOverflow, at),
            State::TakingException => self.encoder.enter(at, self.context),
            State::Running { last, context } => {
                assert_eq!(last.next, at, "the path is broken without a pause or an exception");
                if context != self.context {
                    self.expect_block_end();
                    self.encoder.enter(at, self.context);
                } else if sync_is_due && last.kind.is_waypoint() {
                    self.start(true, Start::Periodic, at);
                }
            }
        }
    }

    fn start(&mut self, synchronise: bool, why: Start, at: Location) {
        if synchronise {
            self.encoder.synchronise();
            self.synchronised_at = self.length();
        }
        self.encoder.start(why, at, self.context);
        self.owes_timestamp = true;
    }

    fn expect_block_end(&self) {
        if let State::Running { last, .. } = self.state {
            assert!(last.kind.is_waypoint(), "trace cannot show a stop at {:x?}, inside a block", last.next);
        }
    }
}
