//! A program's files in an archive: which belong there, and looking for them there.

use super::Program;
use crate::image::{LoadedImage, SearchOptions};
use crate::input::Recording;

/// Makes an archive's own files stand for each option that the user did not give.
pub(super) fn with_archive(mut search: SearchOptions, recording: &Recording) -> SearchOptions {
    if let Some(archive) = &recording.archive {
        search.symfs.get_or_insert_with(|| archive.root());
        search.build_id_dir.get_or_insert_with(|| archive.cache());
        search.kallsyms = search.kallsyms.or_else(|| Some(archive.kallsyms()).filter(|path| path.is_file()));
        search.symdirs.push(archive.root());
        search.symdir_index = None;
    }
    search
}

impl Program {
    /// The image of every mapping, none of which is opened for this.
    pub fn loaded_images(&self) -> impl Iterator<Item = &LoadedImage> {
        (0..self.history.mapping_count() as u32).map(|id| &**self.loaded_image(crate::process::MappingId(id)))
    }

    /// The images whose files have been looked for so far.
    pub fn consulted_images(&self) -> impl Iterator<Item = &LoadedImage> {
        self.loaded_images().filter(|image| image.is_consulted())
    }
}
