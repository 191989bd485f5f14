//! The arguments that all commands share, and opening the input with them.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::search::SearchArgs;
use crate::base::Escaped;
use crate::code::Program;
use crate::decode::{DecodeInput, DecodeOptions};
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

/// `2` or `0-3`.
pub fn cpu_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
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
    pub fn trace(&self, recording: Recording, search: &SearchArgs, trust_timestamps: bool) -> DecodeInput {
        let program = Program::new(&recording, search.options());
        DecodeInput::new(recording, program, DecodeOptions { trust_timestamps, piece_size: self.piece_size })
    }
}
