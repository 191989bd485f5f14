//! The calls of each track in the order of their starts, each with its cost.
//!
//! A call's cost is known only at its end, so lines wait. Once too many do, all are given out. A call that is still open
//! then has a line without a cost, and gets a second line when it ends.

use super::{Call, CallEnd, CallSink, PlacedMark, of_track};
use crate::analysis::timeline::{TimelineNames, TrackId};

/// How many lines wait at most.
const MOST_WAITING: usize = 1 << 17;

/// One line of the tree of calls.
pub enum ListedLine<'p> {
    /// A call, and its end unless that is too far off.
    Call(Call<'p>, Option<CallEnd>),
    /// The end of a call that was listed without it.
    Return(Call<'p>, CallEnd),
    Mark(PlacedMark<'p>),
}

#[derive(Default)]
struct TrackLines<'p> {
    lines: Vec<ListedLine<'p>>,
    /// The places of the lines that wait for their call's end.
    open: Vec<usize>,
}

/// Puts calls and marks in order for a reader.
#[derive(Default)]
pub struct CallListing<'p> {
    tracks: Vec<TrackLines<'p>>,
    waiting: usize,
}

impl ListedLine<'_> {
    pub fn track(&self) -> TrackId {
        match self {
            Self::Call(call, _) | Self::Return(call, _) => call.track,
            Self::Mark(mark) => mark.track,
        }
    }
}

impl<'p> CallListing<'p> {
    /// Whether its lines must be taken before it gets more.
    pub fn is_full(&self) -> bool {
        self.waiting >= MOST_WAITING
    }

    /// Gives out all lines so far, one track after another.
    pub fn take_lines(&mut self) -> impl Iterator<Item = ListedLine<'p>> {
        self.waiting = 0;
        self.tracks.iter_mut().flat_map(|track| std::mem::take(track).lines)
    }

    fn add(&mut self, line: ListedLine<'p>) {
        self.waiting += 1;
        of_track(&mut self.tracks, line.track()).lines.push(line);
    }
}

impl<'p> CallSink<'p> for CallListing<'p> {
    fn begin(&mut self, call: &Call<'p>, _: &TimelineNames<'p>) {
        let track = of_track(&mut self.tracks, call.track);
        track.open.push(track.lines.len());
        self.add(ListedLine::Call(*call, None));
    }

    fn end(&mut self, call: &Call<'p>, end: CallEnd) {
        let track = of_track(&mut self.tracks, call.track);
        match track.open.pop() {
            Some(place) => track.lines[place] = ListedLine::Call(*call, Some(end)),
            None => self.add(ListedLine::Return(*call, end)),
        }
    }

    fn mark(&mut self, mark: &PlacedMark<'p>, _: &TimelineNames<'p>) {
        self.add(ListedLine::Mark(*mark));
    }
}
