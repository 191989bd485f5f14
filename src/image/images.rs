//! The way into this layer: a recording's mappings go in, and loaded images come out.

use std::sync::Arc;

use super::catalogue::Catalogue;
use super::{LoadedImage, RecordedHints, SearchOptions};
use crate::base::Mapping;

/// The binaries of one recording.
pub struct Images(Arc<Catalogue>);

impl Images {
    pub fn new(options: SearchOptions, hints: RecordedHints) -> Self {
        Self(Arc::new(Catalogue::new(options, hints)))
    }

    /// Opens nothing: that waits until the image is asked for something.
    pub fn place(&self, mapping: &Arc<Mapping>) -> LoadedImage {
        LoadedImage::new(Arc::clone(mapping), Arc::clone(&self.0))
    }
}
