//! Divides a recording's fragments into groups that can be read independently of one another.

use crate::input::{Framing, Recording};
use crate::queue::Order;

/// Fragments that must be read in the order in which they were recorded, usually all those of one sink.
#[derive(Clone, Default)]
pub struct SinkGroup {
    /// How many trace units can have trace in it.
    pub units: usize,
    /// Indices into the recording's fragments.
    pub fragments: Vec<usize>,
}

/// Divides the fragments so that all those of a trace unit are in one group, and no group is empty.
pub fn sink_groups(recording: &Recording, order: Order) -> Vec<SinkGroup> {
    // Only time can put the trace of different sinks in one order.
    let mut groups = match order {
        Order::Time => by_sink(recording),
        Order::Fragments | Order::Arrival => {
            vec![SinkGroup { units: usize::MAX, fragments: (0..recording.fragments.len()).collect() }]
        }
    };
    groups.retain(|group| !group.fragments.is_empty());
    groups
}

/// Makes a group of each sink. Sinks that have a unit in common, as when only some of its trace is in frames, are joined.
fn by_sink(recording: &Recording) -> Vec<SinkGroup> {
    let declared = recording.sinks.iter().enumerate();
    let declared = declared.flat_map(|(index, sink)| sink.units.iter().map(move |&unit| (index, unit)));
    let raw = recording.fragments.iter().filter_map(|fragment| match fragment.framing {
        Framing::Raw(unit) => Some((fragment.sink.0 as usize, unit)),
        Framing::Frames => None,
    });
    let mut sets = DisjointSets((0..recording.sinks.len()).collect());
    let mut first_sinks = vec![None; recording.units.len()];
    for (sink, unit) in declared.chain(raw) {
        sets.join(sink, *first_sinks[unit.0 as usize].get_or_insert(sink));
    }

    let mut groups = vec![SinkGroup::default(); recording.sinks.len()];
    for sink in first_sinks.into_iter().flatten() {
        groups[sets.leader(sink)].units += 1;
    }
    for (index, fragment) in recording.fragments.iter().enumerate() {
        groups[sets.leader(fragment.sink.0 as usize)].fragments.push(index);
    }
    groups
}

/// Disjoint sets. Each member names an earlier one of its set, or itself if it is the first.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn leader(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, one: usize, other: usize) {
        let one = self.leader(one);
        let other = self.leader(other);
        self.0[one.max(other)] = one.min(other);
    }
}
