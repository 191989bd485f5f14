//! Dates trace that has no kernel time, by matching its changes of thread with the CPU's switch records.
//!
//! ```text
//! records   in A    in B    in A    in B           B execs           AUX
//! trace     A A A   B B B   A A A   kernel  user   kernel    user   kernel
//! B's name          old             old     old    old       new    new
//! ```
//!
//! Within a turn, user code shows by its fit whether it ran before or after an exec. Kernel code fits either way, so it
//! keeps the date of the user code before it, or else that of the turn's start.
//!
//! Only a decoder that has come from the start of the fragment can count the turns, so the slices that need this are
//! decoded one after another. It therefore stops as soon as the time of the AUX record will do for the rest.

use super::{FollowerConfig, ThreadSource};
use crate::base::{ExceptionLevel, RecordTime, Tid};
use crate::process::{Interval, Turn};

/// How far the trace has come among the switch records of its fragment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SwitchOrder {
    /// The turn of the running thread, once one has run.
    current: Option<Turn>,
    /// The date of kernel code in that turn, or before the first turn the start of the trace.
    reached: RecordTime,
    /// The end of the last turn that needs a date of its own.
    until: RecordTime,
}

impl SwitchOrder {
    /// `None` if the time of the AUX record will do for the whole fragment.
    pub fn at_start(config: &FollowerConfig<'_>) -> Option<Self> {
        let has_ids = matches!(config.threads, ThreadSource::Vmid(_) | ThreadSource::ContextId(_));
        let history = &config.program.history;
        if !has_ids || !history.has_switches() || !config.needs_fitting() {
            return None;
        }
        let first = config.interval.first.max(history.trace_start(config.cpu).unwrap_or(config.interval.first));
        let turns = history.turns(config.cpu, Interval { first, ..config.interval });
        let outdated =
            turns.filter(|turn| history.has_changed(turn.tid, Interval { last: config.end(), ..turn.interval }));
        outdated.last().map(|turn| Self { current: None, reached: first, until: turn.interval.last })
    }

    /// The order once `tid` runs at `level`. `None` if it is of no more use, or if it cannot be followed.
    pub fn with(self, tid: Tid, level: Option<ExceptionLevel>, config: &FollowerConfig<'_>) -> Option<Self> {
        if self.current.is_some_and(|turn| turn.tid == tid) {
            return Some(self);
        }
        // Threads are switched in the kernel. If that is not traced, some turns leave no trace.
        level.filter(|&level| level != ExceptionLevel::El0)?;
        let first = self.current.map_or(self.reached, |turn| RecordTime(turn.interval.last.0.saturating_add(1)));
        let turns = config.program.history.turns(config.cpu, Interval { first, last: config.end() });
        let turn = turns.take_while(|turn| turn.interval.last <= self.until).find(|turn| turn.tid == tid)?;
        // Without user code, nothing would ever move the date on from the turn's start.
        let reached = if config.traces_user { turn.interval.first } else { turn.interval.last };
        Some(Self { current: Some(turn), reached, ..self })
    }

    /// The date to try first for code at `level`. User code moves it on to the turn's end, unless an exec lies between.
    pub fn likeliest(self, level: Option<ExceptionLevel>, config: &FollowerConfig<'_>) -> Option<RecordTime> {
        let turn = self.current?;
        let process_at = |time| config.program.history.thread(turn.tid, time).0.process;
        let moves_on = level == Some(ExceptionLevel::El0) && process_at(self.reached) == process_at(turn.interval.last);
        Some(if moves_on { turn.interval.last } else { self.reached })
    }

    /// The end of the running thread's turn.
    pub fn turn_end(self) -> Option<RecordTime> {
        self.current.map(|turn| turn.interval.last)
    }

    /// The order once code of the running thread was found to fit `time`. `None` if it is of no more use.
    pub fn reaching(self, time: RecordTime, config: &FollowerConfig<'_>) -> Option<Self> {
        let Some(turn) = self.current else { return Some(self) };
        let rest = Interval { first: time, last: config.end() };
        let is_done = turn.interval.last == self.until && !config.program.history.has_changed(turn.tid, rest);
        (!is_done).then_some(Self { reached: time, ..self })
    }
}
