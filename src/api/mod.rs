//! The library's public face: plain values over the private stages.

mod code;
mod decoder;
mod packet;
#[cfg(feature = "files")]
pub mod recording;

pub use code::{Context, Instruction, Range};
pub use decoder::{DecodeSummary, Decoder, MemoryReader};
pub use packet::{Loss, Packet};
