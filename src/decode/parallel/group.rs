//! Shares the fragments out among the drain's lanes.

use crate::input::{Framing, Recording};
use crate::queue::Order;

/// Trace that is read in the order in which it was recorded.
#[derive(Clone, Default)]
pub struct Share {
    /// How many trace units can have trace in it.
    pub streams: usize,
    pub fragments: Vec<usize>,
}

/// All of a trace unit's fragments are in one share, and no share is empty.
pub fn share_out(recording: &Recording, order: Order) -> Vec<Share> {
    // Only time can put the trace of different sinks in one order.
    let mut shares = match order {
        Order::Time => by_sink(recording),
        Order::Fragments | Order::Arrival => {
            vec![Share { streams: usize::MAX, fragments: (0..recording.fragments.len()).collect() }]
        }
    };
    shares.retain(|share| !share.fragments.is_empty());
    shares
}

/// Sinks that have a unit in common, as when only some of its trace is in frames, count as one.
fn by_sink(recording: &Recording) -> Vec<Share> {
    let declared = recording.sinks.iter().enumerate();
    let declared = declared.flat_map(|(index, sink)| sink.units.iter().map(move |&unit| (index, unit)));
    let raw = recording.fragments.iter().filter_map(|fragment| match fragment.framing {
        Framing::Raw(unit) => Some((fragment.sink.0 as usize, unit)),
        Framing::Frames => None,
    });
    let mut groups = Groups((0..recording.sinks.len()).collect());
    let mut first_sinks = vec![None; recording.units.len()];
    for (sink, unit) in declared.chain(raw) {
        groups.join(sink, *first_sinks[unit.0 as usize].get_or_insert(sink));
    }

    let mut shares = vec![Share::default(); recording.sinks.len()];
    for sink in first_sinks.into_iter().flatten() {
        shares[groups.leader(sink)].streams += 1;
    }
    for (index, fragment) in recording.fragments.iter().enumerate() {
        shares[groups.leader(fragment.sink.0 as usize)].fragments.push(index);
    }
    shares
}

/// Disjoint sets. Each member names an earlier one of its set, or itself if it is the first.
struct Groups(Vec<usize>);

impl Groups {
    fn leader(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.leader(one), self.leader(other));
        self.0[one.max(other)] = one.min(other);
    }
}
