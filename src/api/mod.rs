//! The library's public face: plain values over the private stages.

mod code;
mod packets;
mod recording;
mod samples;

pub use code::{Context, Instruction, Range};
pub use packets::{Loss, Packet, Packets};
pub use recording::{OpenError, OpenErrorKind, OpenOptions, Recording};
pub use samples::{Event, Sample, Samples, Sampling};
