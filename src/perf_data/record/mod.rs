//! Records: their types, and the fields of each.

mod kind;
mod mmap;
mod sample;
mod timed;

pub use kind::*;
pub use mmap::*;
pub use sample::*;
pub use timed::*;
