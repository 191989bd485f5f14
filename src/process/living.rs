//! Lets a live pipe forget the threads that have exited, so that it can run for days.

use std::collections::BTreeMap;

use super::History;
use crate::base::Tid;
use crate::input::{Change, SideBand};

/// A thread can still be sampled on its way out, so it is kept for this many changes after its exit record.
const GRACE: u64 = 1000;

/// Fewer changes than this are not worth a new history.
const FEWEST_CHANGES: u64 = 8 * GRACE;

/// Counts the changes to a history, and says when to start it afresh from the threads that are left.
#[derive(Default)]
pub struct ExitedThreads {
    changes: u64,
    /// The number of each one's exit record.
    exits: BTreeMap<Tid, u64>,
    last_restart: u64,
    kept_at_last_restart: u64,
}

impl ExitedThreads {
    /// Takes a change that `history` has just been given. Now and then, it returns the records for a new history.
    pub fn after(&mut self, record: &SideBand, history: &History) -> Option<Vec<SideBand>> {
        self.changes += 1;
        match record.change {
            Change::Exit { .. } => self.exits.insert(record.tid, self.changes),
            Change::Fork { .. } | Change::Name { .. } => self.exits.remove(&record.tid),
            _ => None,
        };
        // Waiting for as many changes as were kept makes the cost of each constant.
        if self.changes - self.last_restart < FEWEST_CHANGES.max(self.kept_at_last_restart) {
            return None;
        }
        let is_gone = |exit: u64| exit + GRACE < self.changes;
        let kept = history.present_state(|tid| self.exits.get(&tid).is_none_or(|&exit| !is_gone(exit)));
        self.exits.retain(|_, &mut exit| !is_gone(exit));
        self.last_restart = self.changes;
        self.kept_at_last_restart = kept.len() as u64;
        Some(kept)
    }
}
