//! Runs a decode into an observer of ranges and call stacks.

mod filtered;

use std::convert::Infallible;

use self::filtered::FilteredFlow;
use super::{Outcome, Session};
use crate::analysis::call_tree::{Piece, PlaceDetail, Stretch, Summarizer, Symbolizer};
use crate::analysis::report::{ReportCounter, ReportRequest};
use crate::analysis::stacks::{FlowObserver, Foresight, StackReplay, WithForesight};
use crate::queue::{CondensedChunks, MergeSlice, Merger};

impl Session {
    /// Shows an observer all that passes the filter. Its stacks are those of the whole execution, with the callers
    /// that only later returns reveal. A quick first pass over the trace finds those.
    pub fn replay<'s>(&'s self, observer: &mut impl FlowObserver<'s>) -> Outcome<'s> {
        let Ok(outcome) = self.replay_in_steps::<_, Infallible>(observer, |_| Ok(()));
        outcome
    }

    /// Like [`Self::replay`], but calls `between` again and again, so that results can be written as they come.
    pub fn replay_in_steps<'s, O: FlowObserver<'s>, E>(
        &'s self,
        observer: &mut O,
        mut between: impl FnMut(&mut O) -> Result<(), E>,
    ) -> Result<Outcome<'s>, E> {
        let mut replay = StackReplay::new(self.program());
        if self.filter.is_open() {
            let mut foreseen = WithForesight::new(self.foresight(), observer);
            return self.for_each_slice(|slice| {
                replay.take_slice(slice, &mut foreseen);
                between(foreseen.observer)
            });
        }
        let mut filtered = FilteredFlow::new(self.program(), &self.filter, observer);
        let mut foreseen = WithForesight::new(self.foresight(), &mut filtered);
        self.for_each_slice(|slice| {
            replay.take_slice(slice, &mut foreseen);
            between(foreseen.observer.observer)
        })
    }

    /// Counts the report of all that passes the filter.
    pub fn count_report<'s>(&'s self, request: ReportRequest<'s>) -> (ReportCounter<'s>, Outcome<'s>) {
        let mut counter = request.counter(self.program());
        if request.shows_inlining || self.filter.tests_locations() || self.filter.tests_times() {
            let outcome = self.replay(&mut counter);
            return (counter, outcome);
        }
        if self.filter.is_open() {
            let outcome = self.replay_stretches(&counter.symbolizer().fork(), &mut counter, ReportCounter::count);
            if !counter.has_missed_callers() {
                return (counter, outcome);
            }
            counter = request.counter(self.program());
        }
        let symbolizer = counter.symbolizer().fork();
        let mut filtered = FilteredFlow::new(self.program(), &self.filter, &mut counter);
        let mut foreseen = WithForesight::new(self.foresight(), &mut filtered);
        let outcome = self.replay_stretches(&symbolizer, &mut foreseen, |foreseen, stretch| {
            if let Some(counter) = foreseen.observer.observer_of_leap() {
                counter.count(stretch);
            }
        });
        (counter, outcome)
    }

    pub(super) fn foresight(&self) -> Foresight<'_> {
        let mut foresight = Foresight::default();
        self.replay_stretches(&Symbolizer::new(self.program(), PlaceDetail::NONE), &mut foresight, |_, _| {});
        foresight
    }

    /// Shows an observer what happens between stretches, unfiltered, and gives `count` the stretches themselves.
    fn replay_stretches<'s, O: FlowObserver<'s>>(
        &'s self,
        symbolizer: &Symbolizer<'s>,
        observer: &mut O,
        count: impl Fn(&mut O, &Stretch<'s>),
    ) -> Outcome<'s> {
        let mut replay = StackReplay::new(self.program());
        let mut take_slice = |slice: &mut MergeSlice<'_, Piece<'s>>| {
            let queue = slice.chunk.queue;
            replay.turn_to(&slice.chunk.with_packets(Vec::new()), observer);
            for piece in slice {
                match piece {
                    Piece::Packet(packet) => replay.take_packet(queue, packet, observer),
                    Piece::Stretch(stretch) => replay.leap(queue, &stretch.leap, observer, |it| count(it, stretch)),
                }
            }
        };
        let Ok(((), outcome)) = self.run::<_, Infallible>(self.order, |workers, chunks| {
            let stretches =
                CondensedChunks::new(workers, chunks, || Summarizer::new(self.program(), symbolizer.fork()));
            let mut merger = Merger::new(stretches, self.order);
            while merger.next_slice(&mut take_slice).is_some() {}
            Ok(())
        });
        outcome
    }
}
