//! A file per format that csdecode writes.

mod atomic_file;
pub mod dump;
pub mod events;
pub mod export;
pub mod info;
pub mod inject;
mod ordered;
mod out_buf;
pub mod profile;
pub mod report;
pub mod script;
mod table;

pub use atomic_file::{AtomicFile, write_whole};
pub use ordered::{Renderer, write_batches};
pub use out_buf::{OutBuf, hex_column};
