//! Picks the wanted calls out of a timeline.

use super::{Call, CallEnd, CallSink, PlacedMark, of_track};
use crate::analysis::call_tree::PlaceId;
use crate::analysis::function_name::FunctionName;
use crate::analysis::timeline::{CallStart, Mark, Reading, TimeAxis, TimelineEntry, TimelineNames, TrackChange};

/// Which calls are wanted.
pub struct CallChoice {
    /// If there are any, only their calls are wanted, and all below those.
    pub functions: Vec<FunctionName>,
    /// How many levels of calls are wanted.
    pub depth: usize,
    /// The least length of a call, or of a pause, on the axis.
    pub shortest: u64,
    pub axis: TimeAxis,
}

/// The open calls of one track.
#[derive(Default)]
struct TrackCalls<'p> {
    /// How many calls are open outside the named functions, and how many past the wanted depth.
    outside: usize,
    too_deep: usize,
    /// The open calls between those.
    open: Vec<Call<'p>>,
    /// How many of these the sink has been told of. The others may still turn out to be too short.
    told: usize,
    /// Whether the last that the sink was told is that a call was cut off.
    was_cut: bool,
}

/// Passes the wanted calls of a timeline on to a sink.
pub struct CallSelector<'p> {
    choice: CallChoice,
    tracks: Vec<TrackCalls<'p>>,
    /// By function, whether it is named, once that is known.
    is_named: Vec<Option<bool>>,
}

impl<'p> CallSelector<'p> {
    pub fn new(choice: CallChoice) -> Self {
        Self { choice, tracks: Vec::new(), is_named: Vec::new() }
    }

    /// Finds out which functions of some entries the choice names. It must come before they are taken.
    pub fn learn_names(&mut self, entries: &[TimelineEntry<'p>], names: &TimelineNames<'p>) {
        let wanted = &self.choice.functions;
        for entry in entries.iter().take_while(|_| !wanted.is_empty()) {
            if let TrackChange::Begin(CallStart { function, .. }) = entry.change {
                self.is_named.resize(self.is_named.len().max(function.index() + 1), None);
                let matches = || wanted.iter().any(|wanted| wanted.matches_with_clones(&names.function(function).name));
                self.is_named[function.index()].get_or_insert_with(matches);
            }
        }
    }

    /// Takes all the entries out of a list. The names are only passed on.
    pub fn take<N>(&mut self, entries: &mut Vec<TimelineEntry<'p>>, names: &N, sink: &mut impl CallSink<'p, N>) {
        entries.iter().for_each(|entry| self.take_entry(entry, names, sink));
        entries.clear();
    }

    #[inline]
    fn take_entry<N>(&mut self, entry: &TimelineEntry<'p>, names: &N, sink: &mut impl CallSink<'p, N>) {
        let &TimelineEntry { track, reading, ref change } = entry;
        let is_named = matches!(change, TrackChange::Begin(start) if self.is_named(start.function));
        let (calls, choice) = (of_track(&mut self.tracks, track), &self.choice);
        match *change {
            TrackChange::Begin(_) if calls.open.is_empty() && !is_named => calls.outside += 1,
            TrackChange::Begin(_) if calls.open.len() >= choice.depth => calls.too_deep += 1,
            TrackChange::Begin(start) => {
                calls.open.push(Call { track, start, reading, depth: calls.open.len(), is_named });
                calls.tell_long_calls(&reading, choice, names, sink);
            }
            TrackChange::End { .. } if calls.too_deep > 0 => calls.too_deep -= 1,
            TrackChange::End { is_seen } => {
                calls.tell_long_calls(&reading, choice, names, sink);
                match calls.open.pop() {
                    Some(call) if calls.told > calls.open.len() => {
                        calls.told -= 1;
                        calls.was_cut = !is_seen;
                        sink.end(&call, CallEnd { cost: reading.since(&call.reading), is_seen });
                    }
                    Some(_) => {}
                    None => calls.outside -= 1,
                }
            }
            TrackChange::Mark(mark) => {
                calls.tell_long_calls(&reading, choice, names, sink);
                if calls.wants(mark, choice) {
                    sink.mark(&PlacedMark { track, mark, reading, depth: calls.told }, names);
                }
            }
        }
    }

    /// The named functions that had no call.
    pub fn unmatched(&self, names: &TimelineNames<'p>) -> impl Iterator<Item = &FunctionName> {
        let has_call = |wanted: &FunctionName| names.functions().any(|it| wanted.matches_with_clones(&it.name));
        self.choice.functions.iter().filter(move |wanted| !has_call(wanted))
    }

    /// Whether the choice names this function, or names none.
    #[inline]
    fn is_named(&self, function: PlaceId) -> bool {
        self.choice.functions.is_empty() || self.is_named[function.index()] == Some(true)
    }
}

impl<'p> TrackCalls<'p> {
    /// Tells the sink of the open calls that have by now lasted long enough to be wanted.
    #[inline]
    fn tell_long_calls<N>(&mut self, now: &Reading, choice: &CallChoice, names: &N, sink: &mut impl CallSink<'p, N>) {
        let is_long = |call: &&Call<'p>| now.on(choice.axis) - call.reading.on(choice.axis) >= choice.shortest;
        while let Some(call) = self.open.get(self.told).filter(is_long) {
            sink.begin(call, names);
            self.told += 1;
        }
    }

    fn wants(&mut self, mark: Mark<'p>, choice: &CallChoice) -> bool {
        let is_inside = choice.functions.is_empty() || !self.open.is_empty();
        let has_cut_a_call = std::mem::take(&mut self.was_cut);
        self.told == self.open.len()
            && match mark {
                Mark::Loss(_) => is_inside || has_cut_a_call,
                Mark::Pause { .. } if self.open.is_empty() => false,
                Mark::Pause { length, .. } if choice.axis == TimeAxis::Time => is_inside && length >= choice.shortest,
                Mark::Pause { .. } | Mark::Exception(_) => is_inside && choice.shortest == 0,
            }
    }
}
