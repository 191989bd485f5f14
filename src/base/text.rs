//! Keeps text from a recording from acting on a terminal or breaking a line in two.

use std::fmt::{self, Write};
use std::path::Path;

/// Shows bytes as text, with control characters and invalid UTF-8 written as `\xNN`.
pub struct Escaped<'a>(pub &'a [u8]);

impl<'a> Escaped<'a> {
    pub fn path(path: &'a Path) -> Self {
        Self(path.as_os_str().as_encoded_bytes())
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex =
            |f: &mut fmt::Formatter<'_>, bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"));
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    hex(f, character.encode_utf8(&mut [0; 4]).as_bytes())?;
                } else {
                    f.write_char(character)?;
                }
            }
            hex(f, chunk.invalid())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Escaped;

    #[test]
    fn only_control_characters_and_invalid_bytes_are_escaped() {
        assert_eq!(Escaped(b"caf\xc3\xa9 <a>\n\x1b[2J\xff").to_string(), "café <a>\\x0a\\x1b[2J\\xff");
    }
}
