//! The single calls of a timeline: which are wanted, in order, the slowest, and their statistics.

mod distribution;
mod listing;
mod selection;
mod slowest;
mod summary;

pub use listing::{CallListing, ListedLine};
pub use selection::{CallChoice, CallSelector};
pub use slowest::{CalleeCost, SlowCall, SlowestCalls};
pub use summary::{CallSummary, FunctionSummary};

use crate::analysis::timeline::{CallStart, Mark, Reading, TimelineNames, TrackId};

/// A call that has begun.
#[derive(Clone, Copy)]
pub struct Call<'p> {
    pub track: TrackId,
    pub start: CallStart<'p>,
    /// The track's clocks at its start.
    pub reading: Reading,
    /// How many of its callers are wanted too.
    pub depth: usize,
    /// Whether its function is one that was named, or none was.
    pub is_named: bool,
}

/// How a call ended.
#[derive(Clone, Copy)]
pub struct CallEnd {
    /// How far the clocks advanced in it and in all that it called.
    pub cost: Reading,
    /// Whether the trace shows it end.
    pub is_seen: bool,
}

/// A mark within the calls that are wanted.
#[derive(Clone, Copy)]
pub struct PlacedMark<'p> {
    pub track: TrackId,
    pub mark: Mark<'p>,
    /// The track's clocks at the mark, or at the end of a pause.
    pub reading: Reading,
    /// How many wanted calls it lies in.
    pub depth: usize,
}

/// Takes the wanted calls. On each track they nest, and come in order.
///
/// One that needs no names takes any `Names`, and so can run on another thread than the timeline.
pub trait CallSink<'p, Names = TimelineNames<'p>> {
    fn begin(&mut self, call: &Call<'p>, names: &Names);

    fn end(&mut self, call: &Call<'p>, end: CallEnd);

    fn mark(&mut self, _mark: &PlacedMark<'p>, _names: &Names) {}
}

/// A track's own value in a list that has one for each.
#[inline]
fn of_track<T: Default>(values: &mut Vec<T>, track: TrackId) -> &mut T {
    if values.len() <= track.index() {
        values.resize_with(track.index() + 1, T::default);
    }
    &mut values[track.index()]
}
