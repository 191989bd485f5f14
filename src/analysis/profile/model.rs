//! The profile of one binary, in one consumer's addresses.

use std::fmt;

use super::counts::CountList;
use super::naming::stem;
use crate::base::BuildId;

/// What AutoFDO's addresses count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressOrigin {
    /// The start of the file, for AutoFDO 0.20.1 and later.
    File,
    /// The address of the first `PT_LOAD`, for earlier releases.
    FirstLoad,
}

/// The tool that a profile is for, which decides how its addresses are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileFormat {
    /// For `create_gcov` and `create_llvm_prof --profiler=text`.
    Autofdo(AddressOrigin),
    /// For `llvm-profgen --unsymbolized-profile`.
    Llvm,
    /// For `perf2bolt --pa`.
    Bolt,
    /// For `perf2bolt --pa` from BOLT 21 on, with each branch tied to the range after it.
    BoltTrace,
}

impl ProfileFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Autofdo(_) => "autofdo",
            Self::Llvm => "llvm",
            Self::Bolt => "bolt",
            Self::BoltTrace => "bolt-trace",
        }
    }

    pub fn is_bolt(self) -> bool {
        matches!(self, Self::Bolt | Self::BoltTrace)
    }

    /// Whether a branch out of the binary is written, with the target 0.
    ///
    /// llvm-profgen would see a call to whatever function starts the executable segment.
    pub fn marks_exits(self) -> bool {
        self != Self::Llvm
    }
}

impl fmt::Display for ProfileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = if *self == Self::Autofdo(AddressOrigin::FirstLoad) { " with --legacy-addresses" } else { "" };
        write!(f, "{}{origin}", self.extension())
    }
}

/// A taken branch and the range that it leads to: BOLT's record `T`, or `R` for a return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BoltTrace {
    pub source: u64,
    pub target: u64,
    /// The last instruction of the range.
    pub end: u64,
    pub is_return: bool,
}

/// The profile of one binary, with addresses as its format writes them.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub format: ProfileFormat,
    /// Escaped. Only AutoFDO's text has room for the name and the build ID.
    pub name: Option<String>,
    pub build_id: Option<BuildId>,
    pub ranges: CountList<(u64, u64)>,
    /// BOLT's `f` records: ranges that were entered from outside their function. They are not among `ranges`.
    pub returned_ranges: CountList<(u64, u64)>,
    /// They are among neither `ranges` nor `branches`.
    pub traces: CountList<BoltTrace>,
    /// AutoFDO's samples of single addresses, which only other tools write.
    pub addresses: CountList<u64>,
    pub branches: CountList<(u64, u64)>,
    /// BOLT's count of those branches that were mispredicted, which only other tools write.
    pub mispredictions: CountList<(u64, u64)>,
}

/// Why two profiles cannot be added up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    #[error("its format is {found}, but earlier profiles are {expected}")]
    OtherFormat { expected: ProfileFormat, found: ProfileFormat },
    #[error("it is for build ID {found}, but earlier profiles are for {expected}")]
    OtherBuild { expected: BuildId, found: BuildId },
}

impl Profile {
    pub fn new(format: ProfileFormat) -> Self {
        Self {
            format,
            name: None,
            build_id: None,
            ranges: CountList::default(),
            returned_ranges: CountList::default(),
            traces: CountList::default(),
            addresses: CountList::default(),
            branches: CountList::default(),
            mispredictions: CountList::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
            && self.returned_ranges.is_empty()
            && self.traces.is_empty()
            && self.addresses.is_empty()
            && self.branches.is_empty()
    }

    /// The ranges of all kinds of record.
    pub fn all_ranges(&self) -> CountList<(u64, u64)> {
        let mut ranges = self.ranges.clone();
        ranges.add_all(self.returned_ranges.clone());
        self.traces.sums().iter().for_each(|&(trace, count)| ranges.add((trace.target, trace.end), count));
        ranges
    }

    /// The branches of all kinds of record.
    pub fn all_branches(&self) -> CountList<(u64, u64)> {
        let mut branches = self.branches.clone();
        self.traces.sums().iter().for_each(|&(trace, count)| branches.add((trace.source, trace.target), count));
        branches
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
        self.name = self.name.take().into_iter().chain(other.name).min_by_key(|name| (stem(name), name.clone()));
        self.ranges.add_all(other.ranges);
        self.returned_ranges.add_all(other.returned_ranges);
        self.traces.add_all(other.traces);
        self.addresses.add_all(other.addresses);
        self.branches.add_all(other.branches);
        self.mispredictions.add_all(other.mispredictions);
        Ok(())
    }
}
