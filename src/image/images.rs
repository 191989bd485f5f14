//! The way into this layer: a recording's mappings go in, and loaded images come out.

use std::sync::Arc;

use super::catalogue::Catalogue;
use super::{JitDump, LoadedImage, RecordedHints, SearchOptions};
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

    /// The modules that were loaded after the recording started, if a kallsyms of that boot lists them.
    pub fn late_modules(&self) -> Vec<Mapping> {
        let (hints, options) = (&self.0.hints, &self.0.search.options);
        if options.kallsyms.is_none() && hints.kcore_dir.is_none() && hints.kallsyms.is_none() {
            return Vec::new();
        }
        self.0.kernel(hints.kernel.as_deref()).kallsyms.late_modules().to_vec()
    }

    /// The jitdump file that a mapping announces.
    pub fn jitdump(&self, mapping: &Mapping) -> Option<JitDump> {
        JitDump::parse(self.0.find(mapping).code.ok()?.bytes())
    }
}
