//! Times that count from an earlier line, for `--reltime` and `--deltatime`.

use std::sync::{Mutex, PoisonError};

/// Which line a time counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceLine {
    First,
    Previous,
}

/// The time of the reference line. The lines of trace and of other events share it.
#[derive(Debug)]
pub struct TimeOrigin {
    line: ReferenceLine,
    time: Mutex<Option<u64>>,
}

impl TimeOrigin {
    pub fn new(line: ReferenceLine) -> Self {
        Self { line, time: Mutex::new(None) }
    }

    /// Takes the time of each line, in order. One that lies before the origin shows as 0.
    pub fn relative(&self, time: u64) -> u64 {
        let mut origin = self.time.lock().unwrap_or_else(PoisonError::into_inner);
        let relative = time.saturating_sub(*origin.get_or_insert(time));
        if self.line == ReferenceLine::Previous {
            *origin = Some(time);
        }
        relative
    }
}
