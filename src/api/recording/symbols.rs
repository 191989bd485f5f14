//! What a binary's symbols and line table say about an instruction.

use std::path::PathBuf;

use super::Instruction;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file's path, as the compiler saw it.
    pub path: PathBuf,
    /// From 1, or 0 for code that the compiler ascribes to no line.
    pub line: u32,
}

impl<'r> Instruction<'r> {
    /// The name of its function, and how many bytes into that it lies.
    pub fn symbol(&self) -> Option<(&'r str, u64)> {
        let symbol = self.0.view.loaded_image.symbol(self.address())?;
        Some((symbol.name, self.address().offset_from(symbol.start)))
    }

    /// The line that it was compiled from, if its binary has a line table. For inlined code, that
    /// is the line in the inlined function.
    ///
    /// ```
    /// use csdecode::{Event, OpenOptions, Sampling};
    ///
    /// let recording = OpenOptions::new().symfs("fixtures/sort/sysroot").open("fixtures/sort/perf.data")?;
    /// let sample = recording.samples(Sampling::instructions(5000)).next().unwrap();
    /// let Event::Instruction(instruction) = sample.event else { panic!("{sample:?}") };
    /// let source = instruction.source_line().unwrap();
    /// assert!(source.path.ends_with("sort.c") && source.line == 48);
    /// # Ok::<(), csdecode::OpenError>(())
    /// ```
    pub fn source_line(&self) -> Option<SourceLine> {
        let source = self.0.view.loaded_image.source_line(self.address())?;
        Some(SourceLine { path: source.path, line: source.line })
    }
}
