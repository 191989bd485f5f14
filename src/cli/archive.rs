//! `csdecode archive`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::input::{InputArgs, RunArgs, shown};
use super::outcome::{Usage, announce};
use super::overwrite::require_folder_of;
use super::search::SearchArgs;
use crate::base::{MappingKind, compression};
use crate::diagnostics::Conclusion;
use crate::input::{self, Recording};
use crate::output::STANDARD_STREAM;
use crate::output::archive::ArchiveWriter;
use crate::platform;
use crate::session::Session;

/// Write a folder with the recording and exactly the files that it needs, which -i then takes with no other option
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode archive -i perf.data --symfs sysroot -o fixture")]
pub struct Args {
    /// The folder to make
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if args.output == Path::new(STANDARD_STREAM) {
        bail!(Usage("an archive is a folder; name one with -o".into()));
    }
    require_folder_of(&args.output)?;
    let cannot_write = || format!("cannot write {}", shown(&args.output));
    let mut archive = ArchiveWriter::create(&args.output).with_context(cannot_write)?;
    let recording = args.copy_recording(&archive)?;
    let session = args.input.run.session(recording, search);
    find_needed_files(&session, args.input.run.strict)?;

    let program = session.program();
    let has_kernel_code = program.consulted_images().any(|image| !matches!(image.mapping().kind, MappingKind::User));
    if let Some(folder) = session.recording().kcore_dir.as_ref().filter(|_| has_kernel_code) {
        archive.add_kcore_dir(folder).with_context(cannot_write)?;
    }
    archive.add_images(program.consulted_images()).with_context(cannot_write)?;
    archive.finish().with_context(cannot_write)
}

/// Makes the folder that `record` wrote into the archive `target`, without copying the recording.
#[allow(dead_code, reason = "only hosts that can record use it")]
pub fn complete(recorded: &Path, target: &Path, search: &SearchArgs) -> Result<()> {
    let cannot_write = || format!("cannot write {}", shown(target));
    let mut archive = ArchiveWriter::create(target).with_context(cannot_write)?;
    let run = RunArgs::default();
    let session = run.session(run.open(recorded)?, search);
    find_needed_files(&session, false)?;
    archive.add_images(session.program().consulted_images()).with_context(cannot_write)?;
    archive.finish_in(recorded).with_context(cannot_write)
}

/// Has the session's program look for each file that the recording needs, and reports what is lost.
fn find_needed_files(session: &Session, strict: bool) -> Result<()> {
    let (recording, program) = (session.recording(), session.program());
    let has_samples = recording.perf.as_ref().is_some_and(|perf| perf.sample_count > 0);

    // A decode looks for just the files that the trace leads into. An ordinary sample can lie in any code.
    let conclusion = match Conclusion::of_missing_trace(recording) {
        None => Conclusion::of_decode(&session.code_stats().1),
        Some(_) if has_samples => Conclusion::of_input(recording),
        Some(failure) => failure,
    };
    announce(conclusion, strict)?;
    for image in program.loaded_images().filter(|image| has_samples && image.mapping().executable) {
        let _found_or_not = image.file();
    }
    Ok(())
}

impl Args {
    /// Puts the recording into the archive, and opens it.
    fn copy_recording(&self, archive: &ArchiveWriter) -> Result<Recording> {
        let path = &self.input.input;
        let cannot_copy = || format!("cannot copy {} into {}", shown(path), shown(&self.output));
        let is_stdin = path == Path::new(STANDARD_STREAM);
        if is_stdin || path.exists() && !path.is_file() && !path.is_dir() {
            // A pipe can be read only once.
            let pipe = if is_stdin { platform::raw_stdin() } else { File::open(path) };
            pipe.and_then(input::checked_stream)
                .and_then(|pipe| archive.add_recording(pipe))
                .with_context(cannot_copy)?;
            return input::open(&archive.folder().recording()).with_context(|| shown(path).to_string());
        }
        let recording = self.input.open()?;
        ensure!(
            recording.perf.is_some(),
            "only a perf.data is archived; a snapshot or a raw capture names its own files"
        );
        let copied = if path.is_dir() {
            archive.add_recording_folder(path)
        } else {
            File::open(path).and_then(compression::decompressed).and_then(|plain| archive.add_recording(plain))
        };
        copied.with_context(cannot_copy)?;
        Ok(recording)
    }
}
