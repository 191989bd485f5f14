//! The arguments that all commands share, and opening the input with them.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::capture::CaptureArgs;
use super::clock::Frequency;
use super::filters::FilterArgs;
use super::outcome::{announce, conclusion_of, require_trace, verdict};
use super::progress;
use super::search::SearchArgs;
use super::values::count;
use crate::analysis::executions::Executions;
use crate::base::Escaped;
use crate::code::Program;
use crate::decode::{DecodeInput, DecodeOptions};
use crate::input::{Input, Recording, open_live};
use crate::session::{Outcome, Session};

pub const HEADING: &str = "Decoding";

/// More threads than this only cost memory.
const MOST_JOBS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(clap::Args)]
pub struct InputArgs {
    /// A perf.data file, the folder of an archive, a snapshot or --kcore, a capture with --raw, or - for standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", help_heading = None, display_order = 0)]
    pub input: PathBuf,

    #[command(flatten)]
    pub run: RunArgs,
}

// Each option has its own heading, since one for the struct would also cover whatever is flattened after it.
#[derive(clap::Args, Default)]
pub struct RunArgs {
    /// How many threads decode [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = count, help_heading = HEADING)]
    jobs: Option<NonZeroUsize>,

    /// Exit with status 1 if anything was lost
    #[arg(long, help_heading = HEADING)]
    pub strict: bool,

    /// Take the trace's timestamps for kernel time, as --itrace=T does
    #[arg(long, help_heading = HEADING)]
    trust_timestamps: bool,

    /// How fast timestamps that are not kernel time count, such as 50MHz; or `fit`, to estimate that
    #[arg(long, value_name = "HZ", conflicts_with = "trust_timestamps", help_heading = HEADING)]
    timestamp_frequency: Option<Frequency>,

    /// Accepted for perf's sake; it changes nothing
    #[arg(short, long, help_heading = HEADING)]
    force: bool,

    /// How many bytes of trace one job decodes
    #[arg(long, value_name = "BYTES", hide = true)]
    piece_size: Option<NonZeroUsize>,

    #[command(flatten)]
    pub capture: CaptureArgs,
}

pub fn shown(path: &Path) -> Escaped<'_> {
    Escaped::path(path)
}

impl InputArgs {
    pub fn open(&self) -> Result<Recording> {
        self.run.open(&self.input)
    }

    /// Opens the recording, without waiting for the end of a pipe that has no trace.
    pub fn open_live(&self) -> Result<Input> {
        self.run.capture.open_with(&self.input, open_live).with_context(|| shown(&self.input).to_string())
    }
}

impl RunArgs {
    pub fn open(&self, path: &Path) -> Result<Recording> {
        self.capture.open(path).with_context(|| shown(path).to_string())
    }

    pub fn jobs(&self) -> NonZeroUsize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN).min(MOST_JOBS)
    }

    /// Makes a recording ready to decode.
    pub fn decode_input(&self, mut recording: Recording, search: &SearchArgs, trust_timestamps: bool) -> DecodeInput {
        self.capture.firmware().add_to(&mut recording, &search.options());
        let program = Program::new(&recording, search.options());
        let trust_timestamps = trust_timestamps || self.trust_timestamps;
        DecodeInput::new(recording, program, DecodeOptions { trust_timestamps, piece_size: self.piece_size })
    }

    /// A session that decodes all of a recording, with these options.
    pub fn session(&self, recording: Recording, search: &SearchArgs) -> Session {
        self.session_of(self.decode_input(recording, search, false))
    }

    pub fn session_of(&self, input: DecodeInput) -> Session {
        self.session_among_many(input, self.jobs())
    }

    /// The session of one of several recordings, which may use `jobs` of the threads.
    pub fn session_among_many(&self, input: DecodeInput, jobs: NonZeroUsize) -> Session {
        let mut session = Session::new(input).with_jobs(jobs);
        // Recordings that are decoded side by side would fight over the progress bar.
        if jobs == self.jobs() {
            session = session.with_progress(progress::watch);
        }
        match self.timestamp_frequency {
            Some(frequency) => frequency.apply_to(session),
            None => session,
        }
    }
}

/// The threads and the binaries of an input whose events are read, rather than its trace.
pub fn program_of_events(input: &mut Input, search: &SearchArgs) -> Program {
    match input.rest {
        Some(_) => Program::live(&mut input.recording, search.options()),
        None => Program::new(&input.recording, search.options()),
    }
}

/// The options of a command that decodes one recording, and can leave parts of it out.
#[derive(clap::Args)]
pub struct SessionArgs {
    #[command(flatten)]
    pub input: InputArgs,

    #[command(flatten)]
    pub filters: FilterArgs,
}

impl SessionArgs {
    pub fn path(&self) -> &Path {
        &self.input.input
    }

    pub fn strict(&self) -> bool {
        self.input.run.strict
    }

    /// Opens the recording, which must have trace.
    pub fn open(&self, search: &SearchArgs) -> Result<Session> {
        self.session(self.input.open()?, search)
    }

    /// Counts how often each instruction ran, reports the losses, and leaves the rest to `answer`.
    pub fn with_executions(
        &self,
        search: &SearchArgs,
        answer: impl for<'s> FnOnce(&'s Program, &Executions<'s>, &Outcome<'s>) -> Result<()>,
    ) -> Result<()> {
        let session = self.open(search)?.without_sample_times();
        let (executions, outcome) = session.count_instructions();
        let conclusion = conclusion_of(&outcome);
        let of_losses = verdict(&conclusion, self.strict());
        announce(conclusion, false)?;
        let answered = answer(session.program(), &executions, &outcome);
        of_losses.and(answered)
    }

    /// Fails if the recording has no trace.
    pub fn session(&self, recording: Recording, search: &SearchArgs) -> Result<Session> {
        require_trace(&recording)?;
        self.filters.apply_to(self.input.run.session(recording, search))
    }
}
