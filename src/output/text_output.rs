//! Writes out buffers of lines.

use std::io::{self, Write};

use super::OutBuf;

/// Where lines go, and whether any have gone there.
pub struct TextOutput<W> {
    out: W,
    is_empty: bool,
}

impl<W: Write> TextOutput<W> {
    pub fn new(out: W) -> Self {
        Self { out, is_empty: true }
    }

    /// Writes the text at once, and empties its buffer.
    pub fn write(&mut self, text: &mut OutBuf) -> io::Result<()> {
        self.is_empty &= text.len() == 0;
        self.out.write_all(text.bytes())?;
        text.clear();
        self.out.flush()
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }
}
