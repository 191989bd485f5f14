//! The library's public face: plain values over the private stages.

mod code;
mod decoder;
mod packet;
mod packets;
mod recording;
mod samples;

pub use code::{Context, Instruction, Range};
pub use decoder::{DecodeSummary, Decoder, MemoryReader};
pub use packet::{Loss, Packet};
pub use packets::Packets;
pub use recording::{OpenError, OpenErrorKind, OpenOptions, Recording};
pub use samples::{Event, Sample, Samples, Sampling};
