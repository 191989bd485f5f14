//! A profile in one consumer's terms, and its text.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use super::counts::tally;
use crate::base::BuildId;

/// What AutoFDO's addresses count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The start of the file, for AutoFDO 0.20.1 and later.
    File,
    /// The address of the first `PT_LOAD`, for earlier releases.
    FirstLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// For `create_gcov` and `create_llvm_prof --profiler=text`.
    Autofdo(Origin),
    /// For `llvm-profgen --unsymbolized-profile`.
    Llvm,
    /// For `perf2bolt --pa`.
    Bolt,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Autofdo(Origin::File) => "autofdo",
            Self::Autofdo(Origin::FirstLoad) => "autofdo with the older address convention",
            Self::Llvm => "llvm",
            Self::Bolt => "bolt",
        })
    }
}

/// The comment that marks [`Origin::FirstLoad`].
pub const FIRST_LOAD_NOTE: &str = "addresses: relative to the first PT_LOAD";
pub const BUILD_ID_NOTE: &str = "build_id: 0x";

/// The profile of one binary, with addresses as its format writes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileText {
    pub format: Format,
    /// Escaped. Only AutoFDO's text has room for the name and the build ID.
    pub name: Option<String>,
    pub build_id: Option<BuildId>,
    pub(super) ranges: BTreeMap<(u64, u64), u64>,
    /// AutoFDO's samples of single addresses, which only other tools write.
    pub(super) addresses: BTreeMap<u64, u64>,
    pub(super) branches: BTreeMap<(u64, u64), u64>,
    /// BOLT's count of those branches that were mispredicted, which only other tools write.
    pub(super) mispredictions: BTreeMap<(u64, u64), u64>,
}

/// Why two profiles cannot be added up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    #[error("its format is {found}, but earlier profiles are {expected}")]
    OtherFormat { expected: Format, found: Format },
    #[error("it is for build ID {found}, but earlier profiles are for {expected}")]
    OtherBuild { expected: BuildId, found: BuildId },
}

impl ProfileText {
    pub(super) fn new(format: Format) -> Self {
        Self {
            format,
            name: None,
            build_id: None,
            ranges: BTreeMap::new(),
            addresses: BTreeMap::new(),
            branches: BTreeMap::new(),
            mispredictions: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.addresses.is_empty() && self.branches.is_empty()
    }

    /// Changes nothing if it fails.
    pub fn add(&mut self, other: Self) -> Result<(), MergeError> {
        if self.format != other.format {
            return Err(MergeError::OtherFormat { expected: self.format, found: other.format });
        }
        if let Some((expected, found)) = self.build_id.zip(other.build_id).filter(|(ours, theirs)| ours != theirs) {
            return Err(MergeError::OtherBuild { expected, found });
        }
        self.build_id = self.build_id.or(other.build_id);
        // One build can have many paths. Taking the least keeps the sum the same in any order.
        self.name = self.name.take().into_iter().chain(other.name).min();
        other.addresses.into_iter().for_each(|(key, count)| tally(&mut self.addresses, key, count));
        for (sums, counts) in [
            (&mut self.ranges, other.ranges),
            (&mut self.branches, other.branches),
            (&mut self.mispredictions, other.mispredictions),
        ] {
            counts.into_iter().for_each(|(key, count)| tally(sums, key, count));
        }
        Ok(())
    }

    /// Writes what the format's consumer takes unedited. `out` should be buffered.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_counts(out)?;
        // The other consumers refuse comments.
        if matches!(self.format, Format::Autofdo(_)) { self.write_notes(out) } else { Ok(()) }
    }

    fn write_counts(&self, out: &mut impl Write) -> io::Result<()> {
        if self.format == Format::Bolt {
            for ((first, last), count) in &self.ranges {
                writeln!(out, "F {first:x} {last:x} {count}")?;
            }
            for (branch @ (from, to), count) in &self.branches {
                writeln!(out, "B {from:x} {to:x} {count} {}", self.mispredictions.get(branch).unwrap_or(&0))?;
            }
            return Ok(());
        }
        writeln!(out, "{}", self.ranges.len())?;
        self.ranges.iter().try_for_each(|((first, last), count)| writeln!(out, "{first:x}-{last:x}:{count}"))?;
        if self.format != Format::Llvm {
            writeln!(out, "{}", self.addresses.len())?;
            self.addresses.iter().try_for_each(|(address, count)| writeln!(out, "{address:x}:{count}"))?;
        }
        writeln!(out, "{}", self.branches.len())?;
        self.branches.iter().try_for_each(|((from, to), count)| writeln!(out, "{from:x}->{to:x}:{count}"))
    }

    fn write_notes(&self, out: &mut impl Write) -> io::Result<()> {
        if self.format == Format::Autofdo(Origin::FirstLoad) {
            writeln!(out, "// {FIRST_LOAD_NOTE}")?;
        }
        let Some(name) = &self.name else { return Ok(()) };
        let build_id = self.build_id.map(|id| id.to_string()).unwrap_or_default();
        writeln!(out, "// {BUILD_ID_NOTE}{build_id:0<40}\n// {name}")
    }
}

/// Writes any number of profiles into one text, each followed by its build ID and path, as
/// `simpleperf inject` does.
pub fn write_like_simpleperf(profiles: &[ProfileText], out: &mut impl Write) -> io::Result<()> {
    if profiles.len() > 1 {
        writeln!(out, "// Several binaries follow. Give the consumer one at a time.")?;
    }
    let mut by_path: Vec<_> = profiles.iter().collect();
    by_path.sort_by_key(|profile| &profile.name);
    for profile in by_path {
        profile.write_counts(out)?;
        profile.write_notes(out)?;
        if profile.format != Format::Bolt {
            writeln!(out)?;
        }
    }
    Ok(())
}
