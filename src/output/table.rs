//! Columns of text, each as wide as its widest cell.

use std::fmt;

/// One long name must not push every other row's next column out of sight.
const WIDEST_PADDING: usize = 60;

/// What to pad each column's cells to.
pub fn column_widths<'a>(lines: impl IntoIterator<Item = &'a Vec<String>>) -> Vec<usize> {
    lines.into_iter().fold(Vec::new(), |mut widths, cells| {
        widths.resize(widths.len().max(cells.len()), 0);
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.chars().count().clamp(*width, WIDEST_PADDING);
        }
        widths
    })
}

/// A heading that starts with `>` makes its column one of numbers, aligned to the right.
pub struct Table {
    headings: &'static [&'static str],
    rows: Vec<Vec<String>>,
    /// What starts the line of headings. Rows are indented as far.
    margin: &'static str,
}

impl Table {
    pub fn new(margin: &'static str, headings: &'static [&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        Self { headings, rows: rows.collect(), margin }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings: Vec<_> = self.headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect();
        let lines = || std::iter::once(&headings).chain(&self.rows);
        let widths = column_widths(lines());
        for (index, cells) in lines().enumerate() {
            let padded = cells.iter().zip(&widths).zip(self.headings).map(|((cell, &width), heading)| {
                if heading.starts_with('>') { format!("{cell:>width$}") } else { format!("{cell:width$}") }
            });
            let (margin, width) = (if index == 0 { self.margin } else { "" }, self.margin.len());
            writeln!(f, "{margin:width$}{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
