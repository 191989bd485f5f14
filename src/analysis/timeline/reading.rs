//! The clocks that calls are measured by.

use std::ops::AddAssign;

/// What the length of a call is measured by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeAxis {
    /// Kernel time, which all threads share.
    Time,
    /// Time without the thread's pauses.
    Running,
    Cycles,
    Instructions,
}

impl TimeAxis {
    /// Whether it counts nanoseconds.
    pub fn is_time(self) -> bool {
        matches!(self, Self::Time | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Running => "running",
            Self::Cycles => "cycles",
            Self::Instructions => "instructions",
        }
    }
}

/// Which clocks a trace has beside its instructions.
#[derive(Clone, Copy)]
pub struct TraceClocks {
    pub has_time: bool,
    pub has_cycles: bool,
}

/// A track's clocks at one moment, or how far they advanced between two. One that the trace lacks stands still.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub instructions: u64,
    pub cycles: u64,
    /// In nanoseconds, as the next one is.
    pub time: u64,
    /// The part of the time in which the track was traced as running.
    pub running: u64,
}

impl Reading {
    #[inline]
    pub fn on(&self, axis: TimeAxis) -> u64 {
        match axis {
            TimeAxis::Time => self.time,
            TimeAxis::Running => self.running,
            TimeAxis::Cycles => self.cycles,
            TimeAxis::Instructions => self.instructions,
        }
    }

    /// `earlier` must be of the same track, whose clocks never go back.
    #[inline]
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            instructions: self.instructions - earlier.instructions,
            cycles: self.cycles - earlier.cycles,
            time: self.time - earlier.time,
            running: self.running - earlier.running,
        }
    }

    pub fn paused(&self) -> u64 {
        self.time.saturating_sub(self.running)
    }
}

/// Damaged timestamps can make any length, so the sums stop at the largest number.
impl AddAssign for Reading {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.time = self.time.saturating_add(other.time);
        self.running = self.running.saturating_add(other.running);
    }
}
