//! Puts the records of a live pipe into the order of time, holding back as few as it can.
//!
//! The recorder empties each CPU's buffer in turn, and then ends the round. So whatever is yet to
//! come is no older than the newest record of the round before the last.

use std::collections::BTreeMap;

use super::deferred::ChainJoiner;
use super::pipe::{Arrival, HeldRecord};
use crate::base::RecordTime;
use crate::input::limits::MAX_HELD_SIZE;

/// Holds the records of a live pipe until no older one can arrive.
#[derive(Default)]
pub struct RoundSorter {
    /// By moment, and then by order of arrival.
    held: BTreeMap<(RecordTime, u64), HeldRecord>,
    held_size: usize,
    arrivals: u64,
    newest: RecordTime,
    newest_of_last_round: Option<RecordTime>,
    due_until: Option<RecordTime>,
    has_ended: bool,
    joiner: ChainJoiner,
}

impl RoundSorter {
    pub fn add(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Round => self.due_until = self.newest_of_last_round.replace(self.newest),
            Arrival::Record(record) => {
                self.newest = self.newest.max(record.moment);
                self.held_size += record.size();
                self.arrivals += 1;
                self.held.insert((record.moment, self.arrivals), record);
            }
        }
    }

    /// Makes all records due, since no more will come.
    pub fn end(&mut self) {
        self.due_until = Some(self.newest);
        self.has_ended = true;
    }

    /// The next record that is due, and does not wait for the rest of its call chain.
    pub fn pop_due(&mut self) -> Option<HeldRecord> {
        while self.joiner.ready.is_empty()
            && let Some(record) = self.pop_oldest()
        {
            self.joiner.add(record);
        }
        if self.has_ended && self.held.is_empty() {
            self.joiner.stop_waiting();
        }
        self.joiner.ready.pop_front()
    }

    /// The oldest record, if none that is older can still arrive, or if there is no room to wait.
    fn pop_oldest(&mut self) -> Option<HeldRecord> {
        let oldest = self.held.first_entry()?;
        let is_due = Some(oldest.key().0) <= self.due_until || self.held_size > MAX_HELD_SIZE;
        let record = is_due.then(|| oldest.remove())?;
        self.held_size -= record.size();
        Some(record)
    }
}
