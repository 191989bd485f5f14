//! The image layer of a build without the feature `files`. All code then comes from the library's
//! user, so an image is no more than its mapping's name.

mod code;

use std::sync::Arc;

pub use code::Code;

use crate::base::{Address, Escaped, Mapping};
use crate::input::Recording;

/// There is nowhere to look for binaries.
#[derive(Default)]
pub struct SearchOptions {}

pub fn with_archive(search: SearchOptions, _recording: &Recording) -> SearchOptions {
    search
}

/// Nothing helps to find them.
pub struct RecordedHints;

pub fn hints(_recording: &Recording) -> RecordedHints {
    RecordedHints
}

/// Only files tell of code that no record maps.
pub fn add_unrecorded_code<History>(_history: &mut History, _recording: &Recording, _images: &Images) {}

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

    pub fn symbol(&self, _address: Address) -> Option<Symbol<'_>> {
        None
    }
}

/// What a file would tell of an address.
pub struct Symbol<'a> {
    pub name: &'a str,
}
