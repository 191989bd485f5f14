//! A file or folder for each format that csdecode writes. Nothing here computes.

mod atomic_file;
mod destination;
pub mod dump;
pub mod event_tables;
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

pub use destination::{Destination, STANDARD_STREAM};
pub use ordered::{Renderer, write_batches};
pub use out_buf::{OutBuf, hex_column};
