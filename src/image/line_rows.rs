//! Reads all of a binary's line table, for what has to know the lines that never ran.

use std::path::PathBuf;

use gimli::{Dwarf, FileEntry, LineProgramHeader, Unit};
use rustc_hash::FxHashMap;

use super::Image;
use super::lines::Reader;
use crate::platform;

/// A place at which the code of some line starts. Optimised code has several at one address.
#[derive(Clone, Copy)]
pub struct LineRow {
    /// An ELF address.
    pub address: u64,
    /// A place in [`LineRows::files`].
    pub file: usize,
    /// 0 for code that the compiler ascribes to no line.
    pub line: u32,
    /// Whether a statement starts here, rather than a piece of one that the compiler moved.
    pub is_statement: bool,
}

/// The rows of a line table, sorted by address.
#[derive(Default)]
pub struct LineRows {
    pub files: Vec<PathBuf>,
    pub rows: Vec<LineRow>,
}

impl Image {
    /// A damaged unit gives the rows before the damage.
    pub fn line_rows(&self) -> LineRows {
        let is_linked = self.elf().is_some_and(|elf| !elf.is_relocatable);
        let mut table = LineRows::default();
        if let Some(lines) = self.lines() {
            lines.with_dwarf(|dwarf| {
                let mut headers = dwarf.units();
                while let Ok(Some(header)) = headers.next() {
                    if let Ok(unit) = dwarf.unit(header) {
                        table.add(dwarf, &unit, is_linked);
                    }
                }
            });
        }
        table.rows.sort_by_key(|row| row.address);
        table
    }
}

impl LineRows {
    fn add(&mut self, dwarf: &Dwarf<Reader<'_>>, unit: &Unit<Reader<'_>>, is_linked: bool) {
        let Some(program) = unit.line_program.clone() else { return };
        let mut rows = program.rows();
        let mut files = FxHashMap::default();
        let mut sequence_start = None;
        let mut earlier_rows = self.rows.len();
        while let Ok(Some((header, row))) = rows.next_row() {
            // A linker leaves the rows of the code that it discarded at address 0.
            let is_discarded = *sequence_start.get_or_insert(row.address()) == 0 && is_linked;
            if row.end_sequence() {
                sequence_start = None;
                // A statement with no code of its own can lie at the end, which belongs to the next function.
                while self.rows.len() > earlier_rows && self.rows.pop_if(|last| last.address == row.address()).is_some()
                {
                }
                earlier_rows = self.rows.len();
                continue;
            }
            let file = *files.entry(row.file_index()).or_insert_with(|| {
                self.files.push(full_path(dwarf, unit, header, row.file(header)?)?);
                Some(self.files.len() - 1)
            });
            if let Some(file) = file.filter(|_| !is_discarded) {
                let line = row.line().and_then(|line| u32::try_from(line.get()).ok()).unwrap_or(0);
                self.rows.push(LineRow { address: row.address(), file, line, is_statement: row.is_stmt() });
            }
        }
    }
}

fn full_path<'a>(
    dwarf: &Dwarf<Reader<'a>>,
    unit: &Unit<Reader<'a>>,
    header: &LineProgramHeader<Reader<'a>>,
    file: &FileEntry<Reader<'a>>,
) -> Option<PathBuf> {
    let text = |value| dwarf.attr_string(unit, value).ok();
    // Folder 0 is the one in which the compiler ran.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
    let parts = [unit.comp_dir, folder, Some(text(file.path_name())?)];
    Some(parts.into_iter().flatten().map(|part| platform::recorded_path(part.slice())).collect())
}
