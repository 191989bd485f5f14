//! The library's public face: plain values over the private stages.

mod code;
mod decoder;
mod packet;
#[cfg(feature = "files")]
mod packets;
#[cfg(feature = "files")]
mod recording;
#[cfg(feature = "files")]
mod samples;

pub use code::{Context, Instruction, Range};
pub use decoder::{DecodeSummary, Decoder, MemoryReader};
pub use packet::{Loss, Packet};
#[cfg(feature = "files")]
pub use packets::Packets;
#[cfg(feature = "files")]
pub use recording::{OpenError, OpenErrorKind, OpenOptions, Recording};
#[cfg(feature = "files")]
pub use samples::{Event, Sample, Samples, Sampling};
