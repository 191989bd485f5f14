//! The only seam between decoder and frontend: packets, their queues, and the order of draining.

mod chunk;
mod drain;
mod loss;
mod packet;
mod range;
#[cfg(test)]
mod tests;

pub use chunk::{Chunk, PacketSpares, QueueId, Refund};
pub use drain::{Delivery, Drain, LOOKAHEAD, Order, Supply, Timed, Turn};
pub use loss::{Loss, LossAmount, LossCause, LossKey, Tally};
pub use packet::{Context, Exception, Packet};
pub use range::{AtomString, Part, Range, Run};
