//! simpleperf's branch lists as an input: reading them, and counting them with their binaries.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::choice::BinaryChoice;
use crate::analysis::profile::{BinaryUsage, BranchLists, ProfileKind, ProfileSum, Verdict, count_lists};
use crate::cli::outcome::note;
use crate::cli::overwrite::protect;
use crate::diagnostics;
use crate::image::{Images, RecordedHints};
use crate::input::Recording;
use crate::output::profile::{is_branch_list, read_branch_lists};
use crate::perf_data::Feature;

/// The branch lists of one input.
pub struct ReadLists {
    lists: BranchLists,
    /// Why there are no more of them, if part of the input could not be read.
    pub defect: Option<String>,
}

impl ReadLists {
    /// `None` if it is any other kind of input. A pipe is not looked into, since that would use up its start.
    pub fn of_file(path: &Path) -> Result<Option<Self>> {
        if path.is_file() && File::open(path).is_ok_and(is_branch_list) {
            return Self::of_bytes(&fs::read(path)?).map(Some);
        }
        Ok(None)
    }

    /// `None` unless it was made with `simpleperf record --decode-etm`.
    pub fn of_recording(recording: &Recording) -> Result<Option<Self>> {
        let stored = recording.perf.as_ref().and_then(|perf| perf.features.get(Feature::SIMPLEPERF_BRANCH_LISTS));
        stored.filter(|_| !recording.has_trace()).map(Self::of_bytes).transpose()
    }

    fn of_bytes(bytes: &[u8]) -> Result<Self> {
        match read_branch_lists(bytes) {
            (lists, Some(error)) if lists.is_empty() => Err(error.into()),
            (lists, error) => Ok(Self { lists, defect: error.map(|error| error.to_string()) }),
        }
    }

    /// The lists that could be read. A defect is reported, and with `strict` it is an error.
    pub fn accept(self, path: &Path, strict: bool) -> Result<BranchLists> {
        if let Some(defect) = self.defect {
            protect(path);
            ensure!(!strict, "{defect}, and --strict was given");
            note(format_args!("{}: {defect}; the rest is used", crate::cli::input::shown(path)));
        }
        Ok(self.lists)
    }
}

/// Drops the lists of the binaries that are not chosen, and notes those in `usage`.
///
/// With `--binary-file`, lists without a build ID stay: the file that is found for them decides.
pub fn keep_chosen(lists: &mut BranchLists, choice: &BinaryChoice, usage: &mut BinaryUsage) {
    lists.retain(|binary| {
        let build_id = binary.build_id().or_else(|| {
            let file = choice.file.as_ref()?;
            let name = file.path().file_name()?.as_encoded_bytes();
            file.build_id().filter(|_| binary.path.rsplit(|&byte| byte == b'/').next() == Some(name))
        });
        let is_chosen = choice.chooses(&binary.name(), build_id);
        if !is_chosen {
            usage.count(binary.id(), binary.name(), 0, Verdict::NotChosen);
        }
        is_chosen
    });
}

/// Walks the lists through their binaries. What cannot be walked is reported, and with `strict` it is an error.
pub fn count(
    lists: &BranchLists,
    kind: ProfileKind,
    choice: &BinaryChoice,
    like_simpleperf: bool,
    strict: bool,
) -> Result<ProfileSum> {
    if lists.is_empty() {
        return Ok(ProfileSum::default());
    }
    let images = Images::new(choice.search.options(), RecordedHints::default());
    let placed: Vec<_> = lists.iter().map(|(binary, _)| images.place(&Arc::new(binary.mapping()))).collect();
    let (mut counts, mut losses) = (Vec::new(), Vec::new());
    for ((binary, lists), loaded_image) in lists.iter().zip(&placed) {
        match count_lists(binary, lists, loaded_image, kind.origin_detail(), like_simpleperf) {
            Ok(walked) => {
                if walked.lost_atoms > 0 {
                    losses.push(diagnostics::profile::lists_astray(binary, walked.lost_atoms));
                }
                counts.push(walked.counts);
            }
            Err(missing) => losses.push(diagnostics::profile::lists_without_binary(binary, missing)),
        }
    }
    diagnostics::profile::first_few(&losses).for_each(note);
    if strict && !losses.is_empty() {
        bail!("branch lists were lost, and --strict was given");
    }
    Ok(ProfileSum::of_counts(&counts, kind, |name, build_id| choice.chooses(name, build_id))?)
}
