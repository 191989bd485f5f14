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
