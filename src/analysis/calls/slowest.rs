//! The longest calls, and what each spent its time on.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::{Call, CallEnd, CallSink, of_track};
use crate::analysis::call_tree::PlaceId;
use crate::analysis::timeline::{Reading, TimeAxis, TimelineNames};

/// How many different callees of one call are counted apart. The rest are summed, since the search is linear.
const MOST_CALLEES: usize = 64;

/// All the calls that one call made to one function.
#[derive(Clone, Copy)]
pub struct CalleeCost {
    /// `None` for all that are not told apart.
    pub function: Option<PlaceId>,
    pub calls: u64,
    pub cost: Reading,
}

/// One of the longest calls.
pub struct SlowCall<'p> {
    pub call: Call<'p>,
    pub end: CallEnd,
    /// The most costly first.
    pub callees: Vec<CalleeCost>,
}

/// The callees of all open calls of a track, those of the outermost first.
#[derive(Default)]
struct OpenCallees {
    callees: Vec<CalleeCost>,
    /// Where each open call's callees start.
    starts: Vec<usize>,
}

/// Keeps the longest calls of the named functions.
pub struct SlowestCalls<'p> {
    axis: TimeAxis,
    count: NonZeroUsize,
    /// By length, the longest first, and then by the order of their ends.
    kept: BTreeMap<(Reverse<u64>, u64), SlowCall<'p>>,
    ended: u64,
    /// The length that a call must exceed, once enough are kept.
    to_beat: Option<u64>,
    open: Vec<OpenCallees>,
}

impl<'p> SlowestCalls<'p> {
    pub fn new(axis: TimeAxis, count: NonZeroUsize) -> Self {
        Self { axis, count, kept: BTreeMap::new(), ended: 0, to_beat: None, open: Vec::new() }
    }

    /// The longest first.
    pub fn into_calls(self) -> impl Iterator<Item = SlowCall<'p>> {
        self.kept.into_values()
    }
}

impl OpenCallees {
    /// Counts a call for the innermost open one.
    fn add(&mut self, function: PlaceId, cost: Reading) {
        let Some(&start) = self.starts.last() else { return };
        let known = &mut self.callees[start..];
        let function = (known.len() < MOST_CALLEES || known.iter().any(|callee| callee.function == Some(function)))
            .then_some(function);
        match known.iter_mut().find(|callee| callee.function == function) {
            Some(callee) => {
                callee.calls += 1;
                callee.cost += cost;
            }
            None => self.callees.push(CalleeCost { function, calls: 1, cost }),
        }
    }
}

impl<'p> CallSink<'p> for SlowestCalls<'p> {
    fn begin(&mut self, call: &Call<'p>, _: &TimelineNames<'p>) {
        let open = of_track(&mut self.open, call.track);
        open.starts.push(open.callees.len());
    }

    fn end(&mut self, call: &Call<'p>, end: CallEnd) {
        let (open, length) = (of_track(&mut self.open, call.track), end.cost.on(self.axis));
        let start = open.starts.pop().unwrap_or(0);
        self.ended += 1;
        if call.is_named && self.to_beat < Some(length) {
            let mut callees = open.callees[start..].to_vec();
            callees.sort_by_key(|callee| Reverse(callee.cost.on(self.axis)));
            self.kept.insert((Reverse(length), self.ended), SlowCall { call: *call, end, callees });
            if self.kept.len() > self.count.get() {
                self.kept.pop_last();
            }
            if self.kept.len() == self.count.get() {
                self.to_beat = self.kept.keys().next_back().map(|&(Reverse(shortest), _)| shortest);
            }
        }
        open.callees.truncate(start);
        open.add(call.start.function, end.cost);
    }
}
