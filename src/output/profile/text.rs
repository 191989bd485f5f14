//! A profile in one consumer's terms, and its text.

use std::fmt;
use std::io::{self, Write};

use super::counts::Counts;
use super::naming::stem;
use crate::base::BuildId;
use crate::output::OutBuf;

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

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Autofdo(_) => "autofdo",
            Self::Llvm => "llvm",
            Self::Bolt => "bolt",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = if *self == Self::Autofdo(Origin::FirstLoad) { " with --legacy-addresses" } else { "" };
        write!(f, "{}{origin}", self.extension())
    }
}

/// The comment that marks [`Origin::FirstLoad`].
pub const FIRST_LOAD_NOTE: &str = "addresses: relative to the first PT_LOAD";
pub const BUILD_ID_NOTE: &str = "build_id: 0x";

/// The profile of one binary, with addresses as its format writes them.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfileText {
    pub format: Format,
    /// Escaped. Only AutoFDO's text has room for the name and the build ID.
    pub name: Option<String>,
    pub build_id: Option<BuildId>,
    pub(super) ranges: Counts<(u64, u64)>,
    /// AutoFDO's samples of single addresses, which only other tools write.
    pub(super) addresses: Counts<u64>,
    pub(super) branches: Counts<(u64, u64)>,
    /// BOLT's count of those branches that were mispredicted, which only other tools write.
    pub(super) mispredictions: Counts<(u64, u64)>,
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
            ranges: Counts::default(),
            addresses: Counts::default(),
            branches: Counts::default(),
            mispredictions: Counts::default(),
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
        self.name = self.name.take().into_iter().chain(other.name).min_by_key(|name| (stem(name), name.clone()));
        self.ranges.add_all(other.ranges);
        self.addresses.add_all(other.addresses);
        self.branches.add_all(other.branches);
        self.mispredictions.add_all(other.mispredictions);
        Ok(())
    }

    /// Writes what the format's consumer takes unedited.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut printer = Printer { text: OutBuf::default(), out };
        self.print_counts(&mut printer)?;
        // The other consumers refuse comments.
        if matches!(self.format, Format::Autofdo(_)) {
            self.print_notes(&mut printer.text);
        }
        printer.flush()
    }

    fn print_counts(&self, printer: &mut Printer<'_, impl Write>) -> io::Result<()> {
        let (ranges, branches) = (self.ranges.sums(), self.branches.sums());
        if self.format == Format::Bolt {
            let mispredictions = self.mispredictions.sums();
            ranges.iter().try_for_each(|&range| printer.pair(["F ", " ", " ", "\n"], range))?;
            return branches.iter().try_for_each(|&branch| {
                match mispredictions.binary_search_by_key(&branch.0, |entry| entry.0) {
                    Ok(at) => printer.pair(["B ", " ", " ", &format!(" {}\n", mispredictions[at].1)], branch),
                    Err(_) => printer.pair(["B ", " ", " ", " 0\n"], branch),
                }
            });
        }
        writeln!(printer.text, "{}", ranges.len());
        ranges.iter().try_for_each(|&range| printer.pair(["", "-", ":", "\n"], range))?;
        if self.format != Format::Llvm {
            let addresses = self.addresses.sums();
            writeln!(printer.text, "{}", addresses.len());
            addresses.iter().for_each(|(address, count)| writeln!(printer.text, "{address:x}:{count}"));
        }
        writeln!(printer.text, "{}", branches.len());
        branches.iter().try_for_each(|&branch| printer.pair(["", "->", ":", "\n"], branch))
    }

    fn print_notes(&self, text: &mut OutBuf) {
        if self.format == Format::Autofdo(Origin::FirstLoad) {
            writeln!(text, "// {FIRST_LOAD_NOTE}");
        }
        if let Some(name) = &self.name {
            let build_id = self.build_id.map(|id| id.to_string()).unwrap_or_default();
            writeln!(text, "// {BUILD_ID_NOTE}{build_id:0<40}\n// {name}");
        }
    }
}

/// Writes any number of profiles into one text, each followed by its build ID and path, as
/// `simpleperf inject` does.
pub fn write_like_simpleperf(mut profiles: Vec<&ProfileText>, out: &mut impl Write) -> io::Result<()> {
    let mut printer = Printer { text: OutBuf::default(), out };
    if profiles.len() > 1 {
        printer.text.push("// Several binaries follow. Give the consumer one at a time.\n");
    }
    profiles.sort_by_key(|profile| &profile.name);
    for profile in profiles {
        profile.print_counts(&mut printer)?;
        profile.print_notes(&mut printer.text);
        if profile.format != Format::Bolt {
            printer.text.push("\n");
        }
    }
    printer.flush()
}

struct Printer<'o, W> {
    text: OutBuf,
    out: &'o mut W,
}

impl<W: Write> Printer<'_, W> {
    const BUFFER_SIZE: usize = 1 << 16;

    /// Prints two addresses and their count, with `around` before, between and after the three.
    #[inline(always)]
    fn pair(&mut self, around: [&str; 4], ((first, second), count): ((u64, u64), u64)) -> io::Result<()> {
        self.text.push(around[0]);
        self.text.push_hex(first);
        self.text.push(around[1]);
        self.text.push_hex(second);
        self.text.push(around[2]);
        self.text.push(itoa::Buffer::new().format(count));
        self.text.push(around[3]);
        if self.text.len() < Self::BUFFER_SIZE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.text.bytes())?;
        self.text.clear();
        Ok(())
    }
}
