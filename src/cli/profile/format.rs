//! The options that say which tool a profile is for.

use clap::builder::{RangedU64ValueParser, TypedValueParser};

use crate::analysis::profile::{AddressOrigin, Compiler, GccVersion, ProfileFormat, ProfileKind};
use crate::cli::outcome::Usage;
use crate::output::profile::ListForm;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Consumer {
    /// clang -fprofile-sample-use
    Clang,
    /// gcc -fauto-profile
    Gcc,
    /// perf2bolt --pa
    Bolt,
    /// perf2bolt --pa, from BOLT 21 on
    BoltTrace,
    /// llvm-profgen --unsymbolized-profile
    Llvm,
    /// create_gcov or create_llvm_prof --profiler=text
    Autofdo,
    /// simpleperf inject
    BranchList,
}

/// What a command writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Counts(ProfileKind),
    BranchLists(ListForm),
}

/// The options that belong to one format.
#[derive(clap::Args)]
pub struct FormatArgs {
    /// With autofdo, count addresses from the first PT_LOAD, for AutoFDO before 0.20.1
    #[arg(long)]
    legacy_addresses: bool,

    /// With gcc, the major version that will read the profile [default: the one that built the binary]
    #[arg(long, value_name = "N", value_parser = gcc_version())]
    gcc_version: Option<GccVersion>,

    /// With branch-list, write the newer, compressed form
    #[arg(short = 'z', long)]
    compress: bool,
}

fn gcc_version() -> impl TypedValueParser<Value = GccVersion> {
    let supported = u64::from(GccVersion::OLDEST.0)..=u64::from(GccVersion::NEWEST.0);
    RangedU64ValueParser::<u32>::new().range(supported).map(GccVersion)
}

impl FormatArgs {
    /// Fails if an option is given that is not for `consumer`.
    pub fn check(&self, consumer: Option<Consumer>) -> Result<(), Usage> {
        let options = [
            (self.legacy_addresses, Consumer::Autofdo, "--legacy-addresses is only for --format autofdo"),
            (self.gcc_version.is_some(), Consumer::Gcc, "--gcc-version is only for --format gcc"),
            (self.compress, Consumer::BranchList, "--compress is only for --format branch-list"),
        ];
        let misplaced = options.into_iter().find(|&(is_given, owner, _)| is_given && consumer != Some(owner));
        misplaced.map_or(Ok(()), |(.., message)| Err(Usage(message.into())))
    }

    pub fn format(&self, consumer: Consumer) -> OutputFormat {
        let origin = if self.legacy_addresses { AddressOrigin::FirstLoad } else { AddressOrigin::File };
        OutputFormat::Counts(match consumer {
            Consumer::Clang => ProfileKind::ByLine(Compiler::Clang),
            Consumer::Gcc => ProfileKind::ByLine(Compiler::Gcc(self.gcc_version)),
            Consumer::Bolt => ProfileKind::ByAddress(ProfileFormat::Bolt),
            Consumer::BoltTrace => ProfileKind::ByAddress(ProfileFormat::BoltTrace),
            Consumer::Llvm => ProfileKind::ByAddress(ProfileFormat::Llvm),
            Consumer::Autofdo => ProfileKind::ByAddress(ProfileFormat::Autofdo(origin)),
            Consumer::BranchList if self.compress => return OutputFormat::BranchLists(ListForm::Compressed),
            Consumer::BranchList => return OutputFormat::BranchLists(ListForm::OneMessage),
        })
    }
}
