//! The only seam between decoder and frontend: packets, their queues, and the order of merging.

mod arrival;
mod chunk;
mod condensed;
mod loss;
mod merger;
mod packet;
mod range;
#[cfg(test)]
mod tests;

pub use arrival::{Arrival, ArrivalCode, Route};
pub use chunk::{Chunk, PacketPool, QueueId, Recycle};
pub use condensed::{CondensedChunks, Condenser};
pub use loss::{DecodeTotals, Loss, LossAmount, LossCause, LossKey};
pub use merger::{ChunkSet, ChunkSource, LOOKAHEAD, MergeSlice, Merger, Order, Timed};
pub use packet::{Context, Exception, Packet, ThreadKey, fetch_ahead};
pub use range::{AtomString, BlockPath, PartialBlock, Range};
