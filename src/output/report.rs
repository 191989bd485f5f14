//! A report as a table, and as JSON.

use std::fmt;
use std::io::{self, Write};

use serde::ser::{SerializeMap, Serializer};

use crate::analysis::report::{KeyValue, Report, ReportRow};
use crate::output::table::column_widths;

const HEADINGS: [&str; 10] =
    ["self%", "self", "incl%", "incl", "branches", "incl-br", "calls", "incl-calls", "called", "jumped-to"];

/// Which of the counts a table shows.
#[derive(Clone, Copy)]
pub enum ReportForm {
    Full,
    /// Only the shares of instructions, and how often each row was called.
    Short,
}

impl ReportForm {
    /// Places in [`HEADINGS`].
    fn columns(self) -> &'static [usize] {
        match self {
            Self::Full => &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
            Self::Short => &[0, 2, 8],
        }
    }
}

impl ReportRow {
    fn counts(&self) -> [(&'static str, u64); 8] {
        let Self { own, inclusive, .. } = self;
        [
            ("instructions", own.run.instructions),
            ("inclusive_instructions", inclusive.instructions),
            ("branches", own.run.branches),
            ("inclusive_branches", inclusive.branches),
            ("calls", own.run.calls),
            ("inclusive_calls", inclusive.calls),
            ("called", own.called),
            ("jumped_to", own.jumped_to),
        ]
    }

    fn cells(&self, all_instructions: u64, form: ReportForm) -> Vec<String> {
        let mut cells = Vec::new();
        for (index, (_, count)) in self.counts().into_iter().enumerate() {
            if index < 2 {
                cells.push(format!("{:.2}%", 100.0 * count as f64 / all_instructions.max(1) as f64));
            }
            cells.push(count.to_string());
        }
        let counts = form.columns().iter().map(|&column| std::mem::take(&mut cells[column]));
        counts.chain(self.values.iter().map(ToString::to_string)).collect()
    }
}

impl Report {
    /// Lines that are not rows start with `#`.
    pub fn write_table(&self, form: ReportForm, out: &mut impl Write) -> io::Result<()> {
        let total = |count: fn(&ReportRow) -> u64| self.rows.iter().map(count).sum::<u64>();
        let instructions = total(|row| row.own.run.instructions);
        let (branches, calls) = (total(|row| row.own.run.branches), total(|row| row.own.run.calls));
        writeln!(out, "# {instructions} instructions, {branches} taken branches, {calls} calls")?;

        let headings = form
            .columns()
            .iter()
            .map(|&column| HEADINGS[column])
            .chain(self.keys.iter().map(|key| key.name()))
            .map(str::to_owned)
            .collect();
        let lines: Vec<Vec<String>> =
            std::iter::once(headings).chain(self.rows.iter().map(|row| row.cells(instructions, form))).collect();
        let widths = column_widths(&lines);
        for (index, cells) in lines.iter().enumerate() {
            out.write_all(if index == 0 { b"#" } else { b" " })?;
            for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
                if column < form.columns().len() {
                    write!(out, " {cell:>width$}")?;
                } else if column + 1 < cells.len() {
                    write!(out, "  {cell:width$}")?;
                } else {
                    writeln!(out, "  {cell}")?;
                }
            }
        }
        Ok(())
    }

    /// An object a line.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        for row in &self.rows {
            let mut serializer = serde_json::Serializer::new(&mut *out);
            let mut object = serializer.serialize_map(None)?;
            self.keys.iter().zip(&row.values).try_for_each(|(key, value)| object.serialize_entry(key.name(), value))?;
            row.counts().iter().try_for_each(|(name, count)| object.serialize_entry(name, count))?;
            object.end()?;
            writeln!(out)?;
        }
        Ok(())
    }
}

impl fmt::Display for KeyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
            Self::Line { path, line } => write!(f, "{path}:{line}"),
            Self::Unknown => f.write_str("[unknown]"),
        }
    }
}

impl serde::Serialize for KeyValue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => serializer.serialize_i64(*number),
            Self::Unknown => serializer.serialize_none(),
            _ => serializer.collect_str(self),
        }
    }
}
