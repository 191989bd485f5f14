//! The arguments that all commands share, and opening the input with them.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::base::Escaped;
use crate::code::Program;
use crate::decode::{DecodeOptions, Trace};
use crate::image::{SearchOptions, check_kallsyms};
use crate::input::{self, Recording};

/// More threads than this only cost memory.
const MOST_JOBS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(clap::Args)]
pub struct InputArgs {
    /// A perf.data file, a snapshot or --kcore folder, or - for standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub input: PathBuf,

    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// Accepted for perf's sake; it changes nothing
    #[arg(short, long)]
    force: bool,

    /// How many threads decode [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Exit with status 1 if anything was lost
    #[arg(long)]
    pub strict: bool,

    /// How many bytes of trace one job decodes
    #[arg(long, value_name = "BYTES", hide = true)]
    piece_size: Option<NonZeroUsize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Finding binaries")]
pub struct SearchArgs {
    /// Look for binaries under this copy of the traced machine's root
    #[arg(long, global = true, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// perf's build-id cache, or an unpacked `perf archive` [default: ~/.debug]
    #[arg(long, global = true, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,

    /// Search this folder by build ID, then by name; may be repeated
    #[arg(long, global = true, value_name = "DIR")]
    symdir: Vec<PathBuf>,

    /// The kernel's ELF file
    #[arg(short = 'k', long, global = true, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// A copy of the traced machine's /proc/kallsyms
    #[arg(long, global = true, value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| check_kallsyms(&path).map(|()| path)))]
    kallsyms: Option<PathBuf>,

    /// Use a binary even though its build ID is not the recorded one
    #[arg(long, global = true)]
    ignore_build_ids: bool,

    /// Show C++ and Rust names as they are in the binary
    #[arg(long, global = true)]
    no_demangle: bool,
}

pub fn shown(path: &Path) -> Escaped<'_> {
    Escaped(path.as_os_str().as_encoded_bytes())
}

pub fn open_recording(path: &Path) -> Result<Recording> {
    input::open(path).with_context(|| shown(path).to_string())
}

impl RunArgs {
    pub fn jobs(&self) -> NonZeroUsize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN).min(MOST_JOBS)
    }

    /// Makes a recording ready to decode.
    pub fn trace(&self, recording: Recording, search: &SearchArgs, trust_timestamps: bool) -> Trace {
        let program = Program::new(&recording, search.options());
        Trace::new(recording, program, DecodeOptions { trust_timestamps, piece_size: self.piece_size })
    }
}

impl SearchArgs {
    pub fn options(&self) -> SearchOptions {
        SearchOptions {
            symfs: self.symfs.clone(),
            build_id_dir: self.buildid_dir.clone(),
            symdirs: self.symdir.clone(),
            vmlinux: self.vmlinux.clone(),
            kallsyms: self.kallsyms.clone(),
            ignore_build_ids: self.ignore_build_ids,
            keep_mangled: self.no_demangle,
        }
    }
}
