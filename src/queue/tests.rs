//! The order of the merge, on queues whose packets are numbered by their cycle counts.

use std::collections::VecDeque;

use super::Packet::{Cycles, Timestamp};
use super::{Chunk, ChunkSet, ChunkSource, Merger, Order, Packet, QueueId};
use crate::base::{RecordTime, TraceId};
use crate::input::RingId;

/// One sink group, which gives one chunk set at a time.
struct ScriptedSource(VecDeque<ChunkSet>);

impl ChunkSource for ScriptedSource {
    fn sink_groups(&self) -> Vec<usize> {
        vec![usize::MAX]
    }

    fn pull(&mut self, _group: usize) -> Option<Vec<ChunkSet>> {
        self.0.pop_front().map(|set| vec![set])
    }
}

/// Units with higher numbers have lower trace IDs.
fn chunk_set(end: u64, window_end: u64, units: &[(u8, &[Packet])]) -> ChunkSet {
    let chunk = |&(unit, packets): &(u8, &[Packet])| {
        let (queue, trace_id) = (QueueId(unit.into()), TraceId(0x20 - unit));
        let (ring, recorded, packets) = (RingId(0), RecordTime(0), packets.to_vec());
        (unit.into(), Chunk { queue, ring, recorded, trace_id, packets, recycle: None })
    };
    ChunkSet { chunks: units.iter().map(chunk).collect(), end, window_end }
}

fn merged<const N: usize>(order: Order, sets: [ChunkSet; N]) -> Vec<u32> {
    let (mut merger, mut packets) = (Merger::new(ScriptedSource(sets.into()), order), Vec::new());
    while merger.next_slice(|slice| packets.extend(slice.copied())).is_some() {}
    packets.into_iter().filter_map(|packet| if let Cycles(number) = packet { Some(number) } else { None }).collect()
}

#[test]
fn at_equal_times_the_first_queue_goes_first() {
    let both = chunk_set(16, 16, &[(0, &[Timestamp(10), Cycles(1)]), (1, &[Timestamp(10), Cycles(2)])]);
    assert_eq!(merged(Order::Time, [both]), [1, 2]);
}

#[test]
fn a_queue_that_is_still_empty_may_have_the_earliest_packets() {
    let sets = [
        chunk_set(16, 48, &[(0, &[Timestamp(20), Cycles(2)])]),
        chunk_set(32, 48, &[(0, &[Timestamp(30), Cycles(3)])]),
        chunk_set(48, 48, &[(1, &[Timestamp(10), Cycles(1)])]),
    ];
    assert_eq!(merged(Order::Time, sets), [1, 2, 3]);
}

#[test]
fn without_time_a_fragment_is_merged_by_trace_id_wherever_it_is_cut() {
    let sets = [
        chunk_set(16, 32, &[(0, &[Cycles(3)]), (1, &[Cycles(1)])]),
        chunk_set(32, 32, &[(0, &[Cycles(4)]), (1, &[Cycles(2)])]),
        chunk_set(48, 48, &[(1, &[Cycles(5)])]),
    ];
    assert_eq!(merged(Order::Fragments, sets), [1, 2, 3, 4, 5]);
}
