//! Which binaries get a profile, and where their files are.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use regex::Regex;

use crate::analysis::profile::BinaryUsage;
use crate::base::{BuildId, KERNEL_NAME};
use crate::cli::input::shown;
use crate::cli::search::SearchArgs;
use crate::diagnostics;
use crate::image::{Image, Missing};

#[derive(clap::Args)]
pub struct ChoiceArgs {
    /// Only binaries whose recorded path matches; the kernel also goes by vmlinux
    #[arg(long, value_name = "REGEX")]
    binary: Option<Regex>,

    /// Only the binary with this file's build ID; its code and debug information come from the file
    #[arg(long, value_name = "ELF", conflicts_with = "binary")]
    binary_file: Option<PathBuf>,
}

/// Which binaries get a profile.
pub struct BinaryChoice {
    path: Option<Regex>,
    /// The file of `--binary-file`, which has a build ID.
    pub file: Option<Arc<Image>>,
    /// Where binaries are looked for. That file is among them.
    pub search: SearchArgs,
}

impl ChoiceArgs {
    pub fn open(&self, search: &SearchArgs) -> Result<BinaryChoice> {
        let Some(path) = &self.binary_file else {
            return Ok(BinaryChoice { path: self.binary.clone(), file: None, search: search.clone() });
        };
        let file = Image::open(path, search.options()).map_err(|missing| match missing {
            Missing::NotFound => anyhow!("--binary-file {}: no such file", shown(path)),
            other => anyhow!("--binary-file {other}"),
        })?;
        file.build_id().with_context(|| {
            format!(
                "--binary-file {} has no build ID to know it by; link it with -Wl,--build-id, \
                 or choose it by its path with --binary REGEX",
                shown(path)
            )
        })?;
        Ok(BinaryChoice { path: None, file: Some(Arc::new(file)), search: search.clone().with_binary(path) })
    }
}

impl BinaryChoice {
    pub fn leaves_binaries_out(&self) -> bool {
        self.path.is_some() || self.file.is_some()
    }

    /// Whether it takes the binary with a recorded path and a build ID.
    pub fn chooses(&self, name: &str, build_id: Option<BuildId>) -> bool {
        let matches =
            |regex: &Regex| regex.is_match(name) || name.starts_with(KERNEL_NAME) && regex.is_match("vmlinux");
        self.path.as_ref().is_none_or(matches) && self.file.as_ref().is_none_or(|file| file.build_id() == build_id)
    }

    /// The error for a run that has no counts of any chosen binary.
    pub fn nothing_chosen(&self, usage: &BinaryUsage) -> anyhow::Error {
        anyhow!("the profile is empty: {}", diagnostics::profile::why_empty(usage, self.file.as_deref()))
    }
}
