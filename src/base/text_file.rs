//! The one reader of text files: lists, profiles, kallsyms and a snapshot's `.ini` files.

use std::borrow::Cow;

/// The text of a file's bytes. It is UTF-8, unless a byte order mark says that it is UTF-16.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines that are not blank, trimmed, whether they end in LF, CRLF or CR.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// A number as people type an address or a register: decimal, or hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u64> {
    let digits = text.to_ascii_lowercase().replace('_', "");
    digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}
