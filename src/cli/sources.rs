//! The options that say where source files are, and how they are named.

use std::path::PathBuf;

use super::input::shown;
use super::outcome::note;
use crate::analysis::source::Sources;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Show the whole path of each source file
    #[arg(long)]
    full_source_path: bool,

    /// Look for source files in this folder first; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
}

impl SourceArgs {
    /// A folder that is not there is reported, since the only sign of it would be advice to give this very option.
    pub fn open(&self) -> Sources {
        for folder in &self.source_dir {
            if let Err(error) = folder.metadata() {
                note(format_args!("--source-dir {}: {error}", shown(folder)));
            }
        }
        Sources { full_paths: self.full_source_path, folders: self.source_dir.clone(), ..Sources::default() }
    }
}

/// Says which source files were wanted and not found.
pub fn note_missing_sources(sources: &Sources) {
    if let Some((first, others)) = sources.missing().split_first() {
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        note(format_args!("cannot read the source file {}{others}; name its folder with --source-dir", shown(first)));
    }
}
