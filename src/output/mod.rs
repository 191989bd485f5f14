//! A file per format that csdecode writes.

mod atomic_file;
pub mod calls;
pub mod dump;
pub mod events;
pub mod export;
mod findings;
pub mod info;
pub mod inject;
mod ordered;
pub mod profile;
pub mod report;
pub mod script;
mod table;
mod text;

pub use atomic_file::{WholeFile, write_whole};
pub use findings::{Finding, findings, input_findings};
pub use ordered::{Renderer, write_batches};
pub use text::{Text, hex_column};
