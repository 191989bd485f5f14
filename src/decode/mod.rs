//! Turns trace bytes into queue packets.

pub mod element;
mod follow;
pub mod frames;
mod lanes;
pub mod listing;
mod piece;
mod plan;
pub mod protocol;
mod source;
mod supply;
mod trace;

pub use supply::Decoding;
pub use trace::{DecodeOptions, Trace};
