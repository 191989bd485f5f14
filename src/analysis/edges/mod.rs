//! Counts every range and taken branch exactly, for profiles.
//!
//! A range here runs from a taken branch's target to the next taken branch. The workers count the
//! inside of each unbroken stretch of a chunk, which is nearly everything. What is left is drained
//! in order, and its open ends are joined across chunks, interrupts and migrations.

mod counts;
mod family;
mod inner;
mod joiner;
mod like_simpleperf;
#[cfg(test)]
mod tests;
mod thinning;
mod totals;

pub use counts::{BinaryCounts, BranchEnds};
pub use like_simpleperf::count_like_simpleperf;

use self::joiner::Joiner;
use self::thinning::ParallelCounter;
use crate::code::Program;
use crate::queue::{ChunkSource, Merger, Order};
use crate::workers::Workers;

/// Counts all that `supply` has, calling `watch` now and then, and gives the supply back.
pub fn count_edges<'p, S: ChunkSource>(
    program: &'p Program,
    workers: &Workers<'p>,
    supply: S,
    order: Order,
    mut watch: impl FnMut(&S),
) -> (Vec<BinaryCounts<'p>>, S) {
    let mut drain = Merger::new(ParallelCounter::new(program, workers, supply), order);
    let mut joiner = Joiner::new(program);
    while let Some(is_new_chunk) = drain.turn(|turn| {
        let (queue, is_new_chunk) = (turn.chunk.queue, turn.index() == 0);
        turn.for_each(|boundary| joiner.take(queue, boundary));
        is_new_chunk
    }) {
        if is_new_chunk {
            watch(drain.supply().source());
        }
    }
    let (counts, supply) = drain.into_supply().finish();
    (counts::by_binary(vec![counts, joiner.finish()]), supply)
}
