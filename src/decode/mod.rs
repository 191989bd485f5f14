//! Turns trace bytes into queue packets.

pub mod element;
mod follow;
pub mod frames;
mod input;
mod lanes;
pub mod listing;
mod piece;
mod plan;
pub mod protocol;
mod seam;
mod source;
mod supply;
mod unsure;

pub use input::{DecodeInput, DecodeOptions};
pub use supply::Scheduler;
