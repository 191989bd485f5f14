//! A file or folder for each format that csdecode writes. Nothing here computes.

mod annotation;
pub mod archive;
mod atomic_file;
pub mod calls;
mod destination;
pub mod diff;
pub mod dump;
pub mod event_tables;
pub mod events;
pub mod export;
pub mod fields;
pub mod info;
pub mod inject;
mod json;
pub mod lcov;
mod out_buf;
pub mod postmortem;
pub mod profile;
pub mod report;
pub mod sample_table;
pub mod script;
mod table;
mod text_output;

pub use destination::{Destination, STANDARD_STREAM};
pub use out_buf::{OutBuf, hex_column};
pub use text_output::TextOutput;
