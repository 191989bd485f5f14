//! What each compiler makes of names and discriminators.

use std::fmt;

use crate::image::Image;

/// The major version of GCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GccVersion(pub u32);

impl GccVersion {
    /// The first and the last that read the file which is written. Others have other layouts.
    pub const OLDEST: Self = Self(12);
    pub const NEWEST: Self = Self(15);
    /// Earlier versions write discriminators into DWARF, but take no notice of them in a profile.
    const FIRST_WITH_DISCRIMINATORS: Self = Self(13);

    pub fn is_supported(self) -> bool {
        (Self::OLDEST..=Self::NEWEST).contains(&self)
    }
}

/// The compiler that will read a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    /// Without a version, it is the one that built each function.
    Gcc(Option<GccVersion>),
}

impl Compiler {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Gcc(_) => "gcc",
        }
    }

    /// The name under which it looks a function up, which is without the endings that mark clones.
    pub(super) fn plain_name(self, name: &str) -> &str {
        let marks: &[&str] = if self == Self::Clang { &[".llvm.", ".part."] } else { &["."] };
        let end = marks.iter().filter_map(|mark| name.find(mark)).filter(|&end| end > 0).min();
        &name[..end.unwrap_or(name.len())]
    }
}

/// The compiler that built a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Producer {
    /// Clang, or another compiler that is built on LLVM.
    Llvm,
    Gcc(GccVersion),
    /// An assembler, or a compiler that is not known.
    Other,
}

impl Producer {
    /// Reads what DWARF says, such as `GNU C17 12.2.0 -O2` or `Debian clang version 19.1.7`.
    pub(super) fn named(name: &str) -> Self {
        // Under `-fno-ident`, clang leaves its name out. GCC never does.
        if name.contains("clang") || name.is_empty() {
            return Self::Llvm;
        }
        let words = name.strip_prefix("GNU ").filter(|words| !words.starts_with("AS ")).unwrap_or_default();
        let version = words.split(' ').find_map(|word| word.split_once('.')?.0.parse().ok());
        version.map_or(Self::Other, |major| Self::Gcc(GccVersion(major)))
    }
}

impl fmt::Display for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Llvm => f.write_str("clang"),
            Self::Gcc(GccVersion(major)) => write!(f, "GCC {major}"),
            Self::Other => f.write_str("another compiler"),
        }
    }
}

/// What the discriminators in a function's DWARF mean to the compiler that reads the profile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Discriminators {
    Ignored,
    /// Each is the number of a block.
    Plain,
    /// LLVM's usual ones, which pack the number of a block and how often a loop pass duplicated it.
    Packed,
    /// LLVM's flow-sensitive ones. The low byte is the number of a block, and the rest tells its copies apart.
    FlowSensitive,
}

impl Discriminators {
    /// What they are in the functions of a binary that LLVM built.
    pub fn of_llvm(image: &Image) -> Self {
        if image.has_pseudo_probes() {
            Self::Ignored
        } else if image.has_symbol("__llvm_fs_discriminator__") {
            Self::FlowSensitive
        } else {
            Self::Packed
        }
    }

    /// One compiler's numbers mean nothing to the other.
    pub fn between(producer: Producer, reader: Compiler, of_llvm: Self) -> Self {
        match (producer, reader) {
            (Producer::Llvm, Compiler::Clang) => of_llvm,
            (Producer::Gcc(built), Compiler::Gcc(reads))
                if built.min(reads.unwrap_or(built)) >= GccVersion::FIRST_WITH_DISCRIMINATORS =>
            {
                Self::Plain
            }
            _ => Self::Ignored,
        }
    }

    /// What tells apart the code whose counts must not be confused.
    pub fn block(self, discriminator: u32) -> u32 {
        match self {
            Self::Ignored => 0,
            Self::Plain | Self::FlowSensitive => discriminator,
            Self::Packed => unpack(discriminator).0,
        }
    }

    /// The bits of [`Self::block`] that the profile keeps. Counts that differ only in the others are added.
    pub fn mask(self) -> u32 {
        if self == Self::FlowSensitive { 0xff } else { 0xffff }
    }

    /// How many rounds of the source's loop one run of the code stands for.
    pub fn duplication(self, discriminator: u32) -> u64 {
        if self == Self::Packed { unpack(unpack(discriminator).1).0.max(1).into() } else { 1 }
    }
}

/// The lowest number in a packed discriminator, and the bits above it.
///
/// A set bit 0 stands for the number 0. Otherwise bits 1 to 5 are the number's low bits, and if
/// bit 6 is set, bits 7 to 13 are its high ones.
fn unpack(packed: u32) -> (u32, u32) {
    let low = packed >> 1 & 0x1f;
    match (packed & 1, packed & 0x40) {
        (1, _) => (0, packed >> 1),
        (_, 0) => (low, packed >> 7),
        _ => (low | (packed >> 7 & 0x7f) << 5, packed >> 14),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_discriminators_give_their_block_and_duplication() {
        for (packed, block, duplication) in [(0, 0, 1), (6, 3, 1), (0x11, 0, 4), (0x804, 2, 8), (0x1_00c2, 33, 2)] {
            let read = (Discriminators::Packed.block(packed), Discriminators::Packed.duplication(packed));
            assert_eq!(read, (block, duplication), "{packed:#x}");
        }
    }

    #[test]
    fn each_compiler_drops_its_own_marks_of_a_clone() {
        let gcc = Compiler::Gcc(None);
        assert_eq!(["f.constprop.0", "f.cold", ".hidden"].map(|name| gcc.plain_name(name)), ["f", "f", ".hidden"]);
        assert_eq!(["f.llvm.77", "f.__uniq.1"].map(|name| Compiler::Clang.plain_name(name)), ["f", "f.__uniq.1"]);
    }

    #[test]
    fn gcc_gets_discriminators_only_if_both_its_versions_use_them() {
        for (built, reads, block) in [(13, None, 6), (14, Some(13), 6), (14, Some(12), 0), (12, Some(14), 0)] {
            let (producer, reader) = (Producer::Gcc(GccVersion(built)), Compiler::Gcc(reads.map(GccVersion)));
            assert_eq!(Discriminators::between(producer, reader, Discriminators::Packed).block(6), block, "{built}");
        }
    }

    #[test]
    fn producers_are_told_by_their_names() {
        for (name, producer) in [
            ("GNU C++17 14.2.0 -march=armv8.2-a", Producer::Gcc(GccVersion(14))),
            ("GNU AS 2.40", Producer::Other),
            ("Debian clang version 19.1.7", Producer::Llvm),
        ] {
            assert_eq!(Producer::named(name), producer);
        }
    }
}
