//! The image layer of a build without the feature `files`. All code then comes from the library's
//! user, so an image is no more than its mapping's name.

mod code;
mod options;

use std::sync::Arc;

pub use code::Code;
pub use options::{RecordedHints, SearchOptions};

use crate::base::{Address, Escaped, Mapping};

/// The binaries of a recording, none of which can be opened.
pub struct Images;

impl Images {
    pub fn new(_options: SearchOptions, _hints: RecordedHints) -> Self {
        Self
    }

    pub fn place(&self, mapping: &Arc<Mapping>) -> LoadedImage {
        LoadedImage { name: Escaped(&mapping.path).to_string() }
    }
}

/// A mapping with no file behind it.
pub struct LoadedImage {
    name: String,
}

impl LoadedImage {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn code_at(&self, _address: Address) -> Option<Code> {
        None
    }
}
