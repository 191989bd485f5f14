//! The order of the drain, on queues whose packets are numbered by their cycle counts.

use std::collections::VecDeque;

use super::Packet::{Cycles, Timestamp};
use super::{Chunk, ChunkSet, ChunkSource, Merger, Order, Packet, QueueId};
use crate::base::{RecordTime, TraceId};
use crate::input::RingId;

/// One lane, which gives a delivery at a time.
struct Script(VecDeque<ChunkSet>);

impl ChunkSource for Script {
    fn sink_groups(&self) -> Vec<usize> {
        vec![usize::MAX]
    }

    fn pull(&mut self, _lane: usize) -> Option<Vec<ChunkSet>> {
        self.0.pop_front().map(|delivery| vec![delivery])
    }
}

/// Streams with higher numbers have lower trace IDs.
fn cut(end: u64, window_end: u64, streams: &[(u8, &[Packet])]) -> ChunkSet {
    let chunk = |&(stream, packets): &(u8, &[Packet])| {
        let (queue, trace_id) = (QueueId(stream.into()), TraceId(0x20 - stream));
        let (ring, recorded, packets) = (RingId(0), RecordTime(0), packets.to_vec());
        (stream.into(), Chunk { queue, ring, recorded, trace_id, packets, recycle: None })
    };
    ChunkSet { chunks: streams.iter().map(chunk).collect(), end, window_end }
}

fn drained<const N: usize>(order: Order, cuts: [ChunkSet; N]) -> Vec<u32> {
    let (mut drain, mut packets) = (Merger::new(Script(cuts.into()), order), Vec::new());
    while drain.turn(|turn| packets.extend(turn.copied())).is_some() {}
    packets.into_iter().filter_map(|packet| if let Cycles(number) = packet { Some(number) } else { None }).collect()
}

#[test]
fn at_equal_times_the_first_stream_goes_first() {
    let both = cut(16, 16, &[(0, &[Timestamp(10), Cycles(1)]), (1, &[Timestamp(10), Cycles(2)])]);
    assert_eq!(drained(Order::Time, [both]), [1, 2]);
}

#[test]
fn a_stream_that_is_still_empty_may_have_the_earliest_packets() {
    let cuts = [
        cut(16, 48, &[(0, &[Timestamp(20), Cycles(2)])]),
        cut(32, 48, &[(0, &[Timestamp(30), Cycles(3)])]),
        cut(48, 48, &[(1, &[Timestamp(10), Cycles(1)])]),
    ];
    assert_eq!(drained(Order::Time, cuts), [1, 2, 3]);
}

#[test]
fn without_time_a_fragment_is_drained_by_trace_id_wherever_it_is_cut() {
    let cuts = [
        cut(16, 32, &[(0, &[Cycles(3)]), (1, &[Cycles(1)])]),
        cut(32, 32, &[(0, &[Cycles(4)]), (1, &[Cycles(2)])]),
        cut(48, 48, &[(1, &[Cycles(5)])]),
    ];
    assert_eq!(drained(Order::Fragments, cuts), [1, 2, 3, 4, 5]);
}
