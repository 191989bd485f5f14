//! The names of the files in a folder of profiles: `NAME.ID.FORMAT`.
//!
//! Most formats have no room to say which binary they are of, so the file's name says it.

use super::Profile;
use crate::base::{BuildId, KERNEL_NAME};

/// Leaves room for the rest within the 255 bytes that file systems allow.
const LONGEST_STEM: usize = 160;
const PATH_PREFIX: &str = "path-";

/// What makes two profiles those of one binary: its build ID, or else a hash of its recorded path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinaryId(String);

impl BinaryId {
    pub fn new(build_id: Option<BuildId>, path: &str) -> Self {
        build_id.map_or_else(|| Self::of_path(path), Self::of_build)
    }

    /// Its build ID in hexadecimal, if it goes by that.
    pub fn build_digits(&self) -> Option<&str> {
        (!self.0.starts_with(PATH_PREFIX)).then_some(&self.0)
    }

    pub fn build_id(&self) -> Option<BuildId> {
        parse_build_id(self.build_digits()?)?
    }

    /// `None` for a profile that does not say.
    pub fn of(profile: &Profile) -> Option<Self> {
        profile.build_id.map(Self::of_build).or_else(|| profile.name.as_deref().map(Self::of_path))
    }

    /// A profile's comment pads the ID with zeros, so its length is taken from the usual ones.
    fn of_build(id: BuildId) -> Self {
        let padded = format!("{:0<40}", id.to_string());
        let len = [16, 32].into_iter().find(|&len| padded[len..].bytes().all(|digit| digit == b'0'));
        Self(padded[..len.unwrap_or(40)].into())
    }

    /// FNV-1a, since it must be the same on every machine and in every release.
    fn of_path(path: &str) -> Self {
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(format!("{PATH_PREFIX}{:016x}", path.bytes().fold(0xcbf2_9ce4_8422_2325, step)))
    }

    fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(PATH_PREFIX).unwrap_or(text);
        let is_hex = digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        (is_hex && matches!(digits.len(), 16 | 32 | 40)).then(|| Self(text.into()))
    }

    pub fn file_name(&self, path: &str, extension: &str) -> String {
        format!("{}.{}.{extension}", stem(path), self.0)
    }

    /// The binary and its stem, if the name is one that [`Self::file_name`] makes.
    pub fn in_file_name<'n>(name: &'n str, extension: &str) -> Option<(Self, &'n str)> {
        let (stem, id) = name.strip_suffix(extension)?.strip_suffix('.')?.rsplit_once('.')?;
        Some((Self::parse(id)?, stem))
    }
}

/// Reads hexadecimal digits, of which none or all zeros mean no ID. The outer `None` is for other text.
pub fn parse_build_id(digits: &str) -> Option<Option<BuildId>> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    let bytes: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    Some(BuildId::new(&bytes))
}

/// The end of a recorded path, made harmless to a file system and a shell.
pub fn stem(path: &str) -> String {
    let name = if path.starts_with(KERNEL_NAME) { "vmlinux" } else { path.rsplit('/').next().unwrap_or(path) };
    let harmless = |letter: char| if letter.is_ascii_alphanumeric() || "+-.".contains(letter) { letter } else { '_' };
    let name = name.trim_matches(['[', ']']).trim_start_matches(['.', '-']);
    if name.is_empty() { "_".into() } else { name.chars().take(LONGEST_STEM).map(harmless).collect() }
}
