//! Follows a pipe that has no trace while it is being recorded.

use std::io;

use crate::code::Program;
use crate::input::{Arrival, Change, InputError, LivePipe, PerfData, RoundSorter};
use crate::perf_data::TimedRecord;
use crate::process::ExitedThreads;

/// What happens next in a live pipe.
pub enum LiveEvent<'a> {
    /// A record, with the program as it is at that time.
    Record(&'a Program, &'a TimedRecord<'a>),
    /// The recorder has ended a round, so nothing more may come for a while.
    Pause,
    /// Threads that have exited were forgotten, so all that was cached about threads and mappings is void.
    Restart(&'a Program),
}

/// Gives `take` a pipe's records in the order of time, as each round of the recorder ends.
///
/// The outer error is that of `take`. The inner one is the pipe's, and comes after all that could be read.
pub fn follow_pipe(
    pipe: &mut LivePipe,
    perf: &PerfData,
    program: &mut Program,
    mut take: impl FnMut(LiveEvent<'_>) -> io::Result<()>,
) -> io::Result<Result<(), InputError>> {
    let mut rounds = RoundSorter::default();
    let mut exited = ExitedThreads::default();
    loop {
        let (ends_round, ending) = match pipe.next() {
            Some(Ok(arrival)) => {
                let ends_round = matches!(arrival, Arrival::Round);
                rounds.add(arrival);
                (ends_round, None)
            }
            last => {
                rounds.end();
                (true, Some(last.transpose().map(|_| ())))
            }
        };
        while let Some(held) = rounds.pop_due() {
            // Only trace needs to know who ran where, and keeping that has no bound.
            if let Some(change) = held.change.as_ref().filter(|it| !matches!(it.change, Change::Switch { .. })) {
                program.apply(change);
                if let Some(records) = exited.after(change, &program.history) {
                    program.restart(&records);
                    take(LiveEvent::Restart(program))?;
                }
            }
            if let Some(record) = held.parse(&perf.events) {
                take(LiveEvent::Record(program, &record))?;
            }
        }
        if ends_round {
            take(LiveEvent::Pause)?;
        }
        if let Some(ending) = ending {
            return Ok(ending);
        }
    }
}
