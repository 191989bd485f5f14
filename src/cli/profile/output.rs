//! Writes the profiles: one to a file, or each to a file of its own in a folder.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::choice::BinaryChoice;
use super::format::OutputFormat;
use crate::analysis::profile::{
    BinaryId, BranchLists, Compiler, CountedBinary, ProfileFormat, ProfileKind, ProfileSum, source_profile,
};
use crate::cli::input::shown;
use crate::cli::outcome::{Usage, note};
use crate::cli::overwrite;
use crate::diagnostics::profile::{self as wording, list_binaries};
use crate::output::profile::{ListForm, write_branch_lists, write_for_clang, write_for_gcc, write_like_simpleperf};
use crate::output::{Destination, STANDARD_STREAM};
use crate::workers::{Pending, Workers};

/// A file system may wait for the disk when a file is replaced, so several are written at once.
const MOST_WRITERS: NonZeroUsize = NonZeroUsize::new(8).unwrap();

const UNNAMED: &str = "(a profile that names no binary)";

#[derive(clap::Args)]
pub struct OutputArgs {
    /// The file for a single binary's profile, or DIR/ for a file per binary
    #[arg(short, long, value_name = "FILE|DIR/", default_value = STANDARD_STREAM)]
    pub output: PathBuf,

    /// Give the text of `simpleperf inject`, which may hold several binaries
    #[arg(long)]
    pub like_simpleperf: bool,
}

type WriteFile<'p> = Box<dyn Fn(&mut Destination) -> io::Result<()> + Sync + 'p>;

/// The profile of one binary, ready to be written.
struct ProfileFile<'p> {
    /// `None` for a profile that does not say which binary it is of.
    binary: Option<(BinaryId, String)>,
    extension: &'static str,
    write: WriteFile<'p>,
}

impl OutputArgs {
    pub fn check(&self, format: OutputFormat) -> Result<(), Usage> {
        let simpleperf_has_it = matches!(
            format,
            OutputFormat::Counts(ProfileKind::ByAddress(ProfileFormat::Autofdo(_) | ProfileFormat::Bolt))
        );
        if self.like_simpleperf && !simpleperf_has_it {
            return Err(Usage("--like-simpleperf is only for the autofdo and bolt formats".into()));
        }
        Ok(())
    }

    /// A folder of profiles is made if need be, but the folder of a single file is not.
    pub fn require_folder(&self) -> Result<()> {
        if self.is_folder() { Ok(()) } else { overwrite::require_folder_of(&self.output) }
    }

    pub fn refuse_to_overwrite(&self, input: &Path) -> Result<()> {
        overwrite::refuse_to_overwrite(input, &self.output)
    }

    fn is_folder(&self) -> bool {
        let last = self.output.as_os_str().as_encoded_bytes().last();
        last.is_some_and(|&byte| path::is_separator(byte.into()))
            || (self.output != Path::new(STANDARD_STREAM) && self.output.is_dir())
    }

    /// Writes a sum that is not empty, and says what may keep its consumer from using it.
    pub fn write_counts(&self, sum: ProfileSum, kind: ProfileKind, choice: &BinaryChoice) -> Result<()> {
        let ProfileSum { profiles, binaries, usage } = sum;
        if !self.is_folder() && !self.like_simpleperf {
            let by_address = profiles.iter().map(|(id, profile)| (id, profile.name.as_deref().unwrap_or(UNNAMED)));
            let mut all: Vec<_> =
                by_address.chain(binaries.iter().map(|(id, binary)| (Some(id), &*binary.name))).collect();
            all.sort_by_key(|&(id, _)| Reverse(id.map(|id| usage.instructions(id))));
            if all.len() > 1 {
                bail!(
                    "a profile is of one binary, but there are {}: {}; choose one with --binary-file ELF or \
                     --binary REGEX, or write a file for each with -o DIR/",
                    all.len(),
                    list_binaries(&all)
                );
            }
        }
        match kind {
            ProfileKind::ByLine(compiler) => {
                let described = binaries.into_iter().map(|(id, mut binary)| {
                    // The file that was named has the debug information, whichever copy gave the code.
                    binary.described_by =
                        choice.file.clone().filter(|file| file.has_line_table()).unwrap_or(binary.described_by);
                    (id, binary)
                });
                self.write_files(self.compile(described, compiler)?)?;
            }
            ProfileKind::ByAddress(_) if self.like_simpleperf && !self.is_folder() => {
                let all = profiles.iter().map(|(_, profile)| profile).collect();
                Destination::write_whole(&self.output, |file| write_like_simpleperf(all, file))?;
            }
            ProfileKind::ByAddress(format) => {
                let files = profiles.iter().map(|(id, profile)| ProfileFile {
                    binary: id.cloned().zip(profile.name.clone()),
                    extension: format.extension(),
                    write: Box::new(|file| profile.write(file)),
                });
                self.write_files(files.collect())?;
            }
        }
        wording::warnings(&usage).for_each(note);
        Ok(())
    }

    /// The compiler's file for each binary that has the debug information for one. Fails if none has.
    fn compile(
        &self,
        binaries: impl Iterator<Item = (BinaryId, CountedBinary)>,
        compiler: Compiler,
    ) -> Result<Vec<ProfileFile<'static>>> {
        let (mut files, mut failures) = (Vec::new(), Vec::new());
        for (id, binary) in binaries {
            let profile = source_profile(&binary, compiler);
            if profile.functions.is_empty() {
                failures.push((Reverse(profile.bytes_run), wording::why_no_lines(&binary, &profile)));
                continue;
            }
            wording::source_warnings(&binary, &profile, compiler).into_iter().for_each(note);
            let mut bytes = Vec::new();
            match compiler {
                Compiler::Clang => write_for_clang(&profile, &mut bytes)?,
                Compiler::Gcc(_) => write_for_gcc(&profile, &mut bytes)?,
            }
            let write: WriteFile<'_> = Box::new(move |file| file.write_all(&bytes));
            files.push(ProfileFile { binary: Some((id, binary.name)), extension: compiler.extension(), write });
        }
        failures.sort();
        let mut failures: Vec<_> = failures.into_iter().map(|(_, reason)| reason).collect();
        let fatal = (files.is_empty() && !failures.is_empty()).then(|| failures.remove(0));
        wording::first_few(&failures).for_each(|reason| note(format_args!("no profile: {reason}")));
        match fatal {
            Some(reason) => bail!("the profile is empty: {reason}"),
            None => Ok(files),
        }
    }

    /// One file of branch lists holds any number of binaries.
    pub fn write_lists(&self, lists: &BranchLists, form: ListForm) -> Result<()> {
        if !self.is_folder() {
            return Ok(Destination::write_whole(&self.output, |file| write_branch_lists(lists.iter(), form, file))?);
        }
        let mut all: Vec<_> = lists.iter().map(|entry| (entry.0.id(), entry)).collect();
        all.sort_by(|first, second| first.0.cmp(&second.0));
        let files = all.chunk_by(|first, second| first.0 == second.0).map(|of_build| {
            let (id, (binary, _)) = &of_build[0];
            let write =
                move |file: &mut Destination| write_branch_lists(of_build.iter().map(|entry| entry.1), form, file);
            ProfileFile { binary: Some((id.clone(), binary.name())), extension: "branch-list", write: Box::new(write) }
        });
        self.write_files(files.collect())
    }

    fn write_files(&self, files: Vec<ProfileFile<'_>>) -> Result<()> {
        if !self.is_folder() {
            return Ok(files.iter().try_for_each(|file| Destination::write_whole(&self.output, &file.write))?);
        }
        let name = |file: &ProfileFile<'_>| file.binary.as_ref().map(|(id, path)| id.file_name(path, file.extension));
        let names: Vec<_> = files.iter().map(name).collect::<Option<_>>().context(
            "some profiles do not say which binary they are of, so they have no name in a folder; \
             add them up on their own, with -o FILE",
        )?;
        fs::create_dir_all(&self.output).with_context(|| format!("cannot create {}", shown(&self.output)))?;
        let writers = NonZeroUsize::new(files.len()).map_or(NonZeroUsize::MIN, |files| files.min(MOST_WRITERS));
        Workers::scoped(writers, |workers| {
            let jobs = names.iter().zip(&files).map(|(name, file)| {
                workers.start(move |_| Destination::write_whole(&self.output.join(name), &file.write))
            });
            Ok(jobs.collect::<Vec<_>>().into_iter().try_for_each(Pending::wait)?)
        })
    }
}
