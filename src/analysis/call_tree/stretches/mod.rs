//! Has the workers sum up each chunk, so that one thread has little left to do with the stacks.
//!
//! A *stretch* is a series of ranges that does the same to any stack: each of its returns goes to one of its own calls,
//! and each of its jumps leaves the stack alone. A worker can count it without knowing the thread or its callers.
//!
//! ```text
//! depth      ┌─┐   ┌───┐           ┌──
//!          ┌─┘ └───┘   └─┐   ┌─┐ ┌─┘
//!                        └───┘ └─┘
//!          |<- stretch ->|<- stretch ->|      the return between them is left to the thread's own stack
//! ```
//!
//! A stretch may end at any range without changing a result, and does so at the end of its chunk.

mod packed;
mod runs;
mod steps;
mod summarizer;

use smallvec::SmallVec;

pub use self::runs::{RunCutter, RunPiece};
pub use self::summarizer::Summarizer;
use super::{FlowCounts, PlaceId, RunCounts};
use crate::analysis::stacks::Leap;
use crate::queue::{Packet, Timed};

/// What is left of a chunk once its stretches are counted.
pub enum Piece<'p> {
    Packet(Packet),
    Stretch(Box<Stretch<'p>>),
}

/// What a stretch does to the stack, and what ran in it.
pub struct Stretch<'p> {
    pub leap: Leap<'p>,
    pub total: RunCounts,
    pub places: SmallVec<[(PlaceId, PlaceCounts); 4]>,
}

/// The counts of one place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct PlaceCounts {
    pub own: FlowCounts,
    /// With all that ran while it was on the stack, however many times it was there.
    pub inclusive: RunCounts,
}

impl Timed for Piece<'_> {
    fn time(&self) -> Option<u64> {
        if let Self::Packet(packet) = self { packet.time() } else { None }
    }
}
