//! Records: their types, and the fields of each.

mod aux_trace;
mod body;
mod build_id;
mod kind;
mod mmap;
mod raw;
mod sample;
mod sample_id;
mod text_poke;
mod thread;

pub use aux_trace::*;
pub use body::*;
pub use build_id::*;
pub use kind::*;
pub use mmap::*;
pub use raw::*;
pub use sample::*;
pub use sample_id::*;
pub use text_poke::*;
pub use thread::*;
