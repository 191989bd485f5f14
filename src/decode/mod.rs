//! Turns trace bytes into queue packets.

pub mod element;
mod follow;
pub mod frames;
mod lanes;
pub mod listing;
mod piece;
mod plan;
pub mod protocol;
mod seam;
mod source;
mod supply;
mod trace;
mod unsure;

pub use supply::Decoding;
pub use trace::{DecodeOptions, Trace};
