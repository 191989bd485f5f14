//! The options that say where the binaries are.

use std::io;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::input::shown;
use super::outcome::note;
use super::overwrite::protect;
use super::perf::cache::{self, UnpackedCache};
use crate::image::{SearchOptions, SharedSymdirIndex, check_kallsyms};

pub const HEADING: &str = "Finding binaries";

// These are not clap's global options, which would keep only the last `--symdir` around a command's
// name, and would be offered by commands that need no binaries.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct SearchArgs {
    /// Look for binaries under this copy of the traced machine's root
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// perf's build-id cache, or what `perf archive` wrote [default: buildid.dir of .perfconfig, or ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,

    /// Search this folder by build ID, then by name; may be repeated
    #[arg(long, value_name = "DIR")]
    symdir: Vec<PathBuf>,

    /// The kernel's ELF file
    #[arg(short = 'k', long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(existing_file))]
    vmlinux: Option<PathBuf>,

    /// A copy of the traced machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| check_kallsyms(&path).map(|()| path)))]
    kallsyms: Option<PathBuf>,

    /// Use a binary even though its build ID is not the recorded one
    #[arg(long)]
    ignore_build_ids: bool,

    /// Show C++ and Rust names as they are in the binary
    #[arg(long, overrides_with = "demangle")]
    no_demangle: bool,

    /// Undo --no-demangle
    #[arg(long, hide = true)]
    demangle: bool,

    #[arg(skip)]
    symdir_index: SharedSymdirIndex,
}

fn existing_file(path: PathBuf) -> io::Result<PathBuf> {
    if path.metadata()?.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(path) }
}

/// perf takes `DIR,flat` and `DIR,hierarchy`. Returns the folder, and whether it is flat.
fn without_layout(symfs: &Path) -> (&Path, bool) {
    match symfs.to_str().and_then(|text| text.rsplit_once(',')) {
        Some((folder, layout @ ("flat" | "hierarchy"))) if !symfs.exists() => (Path::new(folder), layout == "flat"),
        _ => (symfs, false),
    }
}

impl SearchArgs {
    /// Adds the options that stood before the command's name.
    pub fn after(self, earlier: Self) -> Self {
        Self {
            symfs: self.symfs.or(earlier.symfs),
            buildid_dir: self.buildid_dir.or(earlier.buildid_dir),
            symdir: [earlier.symdir, self.symdir].concat(),
            vmlinux: self.vmlinux.or(earlier.vmlinux),
            kallsyms: self.kallsyms.or(earlier.kallsyms),
            ignore_build_ids: self.ignore_build_ids || earlier.ignore_build_ids,
            no_demangle: self.no_demangle || earlier.no_demangle && !self.demangle,
            demangle: self.demangle,
            symdir_index: SharedSymdirIndex::default(),
        }
    }

    /// Has one more binary found by its build ID or its name, before those in any `--symdir`.
    pub fn with_binary(mut self, path: &Path) -> Self {
        self.symdir.insert(0, path.to_owned());
        self
    }

    /// Unpacks `--buildid-dir` if it is a tarball. The options hold only while the result is kept.
    pub fn unpack_cache(&mut self) -> anyhow::Result<Option<UnpackedCache>> {
        let Some(tarball) = self.buildid_dir.as_mut().filter(|path| path.is_file()) else { return Ok(None) };
        protect(tarball);
        let cache = UnpackedCache::new(tarball)?;
        *tarball = cache.path().to_owned();
        Ok(Some(cache))
    }

    /// A mistyped folder would otherwise show only as advice to give the very option that was given.
    pub fn note_absent_folders(&self) {
        let symfs = self.symfs.iter().map(|symfs| ("--symfs", without_layout(symfs).0));
        let cache = self.buildid_dir.iter().map(|folder| ("--buildid-dir", &**folder));
        for (option, folder) in symfs.chain(cache).chain(self.symdir.iter().map(|folder| ("--symdir", &**folder))) {
            match folder.metadata() {
                Err(error) => note(format_args!("{option} {}: {error}", shown(folder))),
                // `--symdir` may name a single binary.
                Ok(found) if !found.is_dir() && option != "--symdir" => {
                    note(format_args!("{option} {}: not a directory", shown(folder)));
                }
                Ok(_) => {}
            }
        }
    }

    pub fn options(&self) -> SearchOptions {
        self.vmlinux.iter().chain(&self.kallsyms).chain(&self.symdir).for_each(|path| protect(path));
        let symfs = self.symfs.as_deref().map(without_layout);
        let flat = symfs.and_then(|(folder, is_flat)| is_flat.then(|| folder.to_owned()));
        SearchOptions {
            symfs: symfs.map(|(folder, _)| folder.to_owned()),
            build_id_dir: self.buildid_dir.clone().or_else(cache::configured_folder),
            symdirs: flat.into_iter().chain(self.symdir.iter().cloned()).collect(),
            symdir_index: Some(self.symdir_index.clone()),
            vmlinux: self.vmlinux.clone(),
            kallsyms: self.kallsyms.clone(),
            ignore_build_ids: self.ignore_build_ids,
            keep_mangled: self.no_demangle,
        }
    }
}
