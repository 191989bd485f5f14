//! Which binaries' profiles are written, and where.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::analysis::profile::{BinaryId, Profile, ProfileFormat, ProfileSet};
use crate::cli::input::shown;
use crate::cli::outcome::Usage;
use crate::cli::overwrite;
use crate::diagnostics::profile::list_some;
use crate::output::profile::write_like_simpleperf;
use crate::output::{Destination, STANDARD_STREAM};
use crate::workers::{Pending, Workers};

/// A file system may wait for the disk when a file is replaced, so several are written at once.
const MOST_WRITERS: NonZeroUsize = NonZeroUsize::new(8).unwrap();

const UNNAMED: &str = "(a profile that names no binary)";

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Only binaries whose recorded path matches; the kernel also goes by vmlinux
    #[arg(long, value_name = "REGEX")]
    binary: Option<Regex>,

    /// The file for a single binary's profile, or DIR/ for a file per binary
    #[arg(short, long, value_name = "FILE|DIR/", default_value = STANDARD_STREAM)]
    pub output: PathBuf,

    /// Give the text of `simpleperf inject`, which may hold several binaries
    #[arg(long)]
    pub like_simpleperf: bool,
}

impl OutputArgs {
    pub fn check(&self, format: ProfileFormat) -> Result<(), Usage> {
        if self.like_simpleperf && format == ProfileFormat::Llvm {
            return Err(Usage("--like-simpleperf is only for the autofdo and bolt formats".into()));
        }
        Ok(())
    }

    pub fn refuse_to_overwrite(&self, input: &Path) -> Result<()> {
        overwrite::refuse_to_overwrite(input, &self.output)
    }

    pub fn leaves_binaries_out(&self) -> bool {
        self.binary.is_some()
    }

    pub fn chooses(&self, name: &str) -> bool {
        let alias = name.starts_with("[kernel.kallsyms]").then_some("vmlinux");
        self.binary
            .as_ref()
            .is_none_or(|regex| regex.is_match(name) || alias.is_some_and(|alias| regex.is_match(alias)))
    }

    fn is_folder(&self) -> bool {
        let last = self.output.as_os_str().as_encoded_bytes().last();
        last.is_some_and(|&byte| path::is_separator(byte.into()))
            || (self.output != Path::new(STANDARD_STREAM) && self.output.is_dir())
    }

    /// `instructions` orders the binaries in a message.
    pub fn write(&self, profiles: &ProfileSet, instructions: impl Fn(&BinaryId) -> u64) -> Result<()> {
        let mut all: Vec<_> = profiles.iter().collect();
        match all[..] {
            _ if self.is_folder() => self.write_folder(&all),
            _ if self.like_simpleperf => {
                self.write_file(|file| write_like_simpleperf(all.iter().map(|&(_, profile)| profile).collect(), file))
            }
            [(_, only)] => self.write_file(|file| only.write(file)),
            _ => {
                all.sort_by_key(|&(binary, _)| Reverse(binary.map(&instructions)));
                let names: Vec<_> = all.iter().map(|(_, profile)| profile.name.as_deref().unwrap_or(UNNAMED)).collect();
                bail!(
                    "a profile is of one binary, but there are {}: {}; choose one with --binary REGEX, \
                     or write a file for each with -o DIR/",
                    names.len(),
                    list_some(&names)
                )
            }
        }
    }

    fn write_file(&self, write: impl FnOnce(&mut Destination) -> io::Result<()>) -> Result<()> {
        Ok(Destination::write_whole(&self.output, write)?)
    }

    fn write_folder(&self, profiles: &[(Option<&BinaryId>, &Profile)]) -> Result<()> {
        let name = |&(binary, profile): &(Option<&BinaryId>, &Profile)| {
            Some(binary?.file_name(profile.name.as_deref()?, profile.format))
        };
        let names: Vec<_> = profiles.iter().map(name).collect::<Option<_>>().context(
            "some profiles do not say which binary they are of, so they have no name in a folder; \
             add them up on their own, with -o FILE",
        )?;
        fs::create_dir_all(&self.output).with_context(|| format!("cannot create {}", shown(&self.output)))?;
        let writers = NonZeroUsize::new(profiles.len()).map_or(NonZeroUsize::MIN, |files| files.min(MOST_WRITERS));
        Workers::scoped(writers, |workers| {
            let jobs = names.iter().zip(profiles).map(|(name, (_, profile))| {
                workers.start(move |_| Destination::write_whole(&self.output.join(name), |file| profile.write(file)))
            });
            Ok(jobs.collect::<Vec<_>>().into_iter().try_for_each(Pending::wait)?)
        })
    }
}
