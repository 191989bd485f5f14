//! Runs a decode into the steps by which two runs are compared.

use super::{Outcome, Session};
use crate::analysis::diff::{ComparedCode, Divergence, PathReplay, Step, StepObserver, first_divergence};
use crate::code::Program;

/// A session, and what came of its last replay.
struct ReplayedSession<'s> {
    session: &'s Session,
    outcome: Option<Outcome<'s>>,
}

impl<'s> PathReplay<'s> for ReplayedSession<'s> {
    fn program(&self) -> &'s Program {
        self.session.program()
    }

    fn for_each_step(&mut self, compared: ComparedCode, take: impl FnMut(&Step<'_, 's>)) -> Vec<Option<u64>> {
        let mut observer = StepObserver::new(compared, take);
        self.outcome = Some(self.session.replay(&mut observer));
        observer.cut_blocks()
    }
}

impl Session {
    /// Where the path of `new` first parts from this one's, and the outcomes of the two.
    pub fn first_divergence<'s>(&'s self, new: &'s Self) -> (Option<Divergence>, [Outcome<'s>; 2]) {
        let mut runs = [self, new].map(|session| ReplayedSession { session, outcome: None });
        let divergence = first_divergence(&mut runs);
        (divergence, runs.map(|run| run.outcome.expect("each run is replayed at least once")))
    }
}
