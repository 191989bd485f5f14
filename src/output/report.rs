//! A report as a table, and as JSON.

use std::fmt;
use std::io::{self, Write};

use serde::ser::{SerializeMap, Serializer};

use crate::analysis::report::{KeyValue, Report, ReportRow};
use crate::output::table::column_widths;

/// A column of counts in the table.
struct CountColumn {
    heading: &'static str,
    count: fn(&ReportRow) -> u64,
    /// Whether the count is shown as a share of all instructions.
    is_share: bool,
}

impl CountColumn {
    const fn of(heading: &'static str, count: fn(&ReportRow) -> u64) -> Self {
        Self { heading, count, is_share: false }
    }

    fn cell(&self, row: &ReportRow, all_instructions: u64) -> String {
        let count = (self.count)(row);
        if self.is_share {
            format!("{:.2}%", 100.0 * count as f64 / all_instructions.max(1) as f64)
        } else {
            count.to_string()
        }
    }
}

const OWN: CountColumn = CountColumn::of("self", |row| row.own.run.instructions);
const OWN_SHARE: CountColumn = CountColumn { heading: "self%", is_share: true, ..OWN };
const INCLUSIVE: CountColumn = CountColumn::of("incl", |row| row.inclusive.instructions);
const INCLUSIVE_SHARE: CountColumn = CountColumn { heading: "incl%", is_share: true, ..INCLUSIVE };
const CALLED: CountColumn = CountColumn::of("called", |row| row.own.called);

const ALL_COLUMNS: &[CountColumn] = &[
    OWN_SHARE,
    OWN,
    INCLUSIVE_SHARE,
    INCLUSIVE,
    CountColumn::of("branches", |row| row.own.run.branches),
    CountColumn::of("incl-br", |row| row.inclusive.branches),
    CountColumn::of("calls", |row| row.own.run.calls),
    CountColumn::of("incl-calls", |row| row.inclusive.calls),
    CALLED,
    CountColumn::of("jumped-to", |row| row.own.jumped_to),
];

/// Which of the counts a table shows.
#[derive(Clone, Copy)]
pub enum ReportForm {
    Full,
    /// Only the shares of instructions, and how often each row was called.
    Short,
}

impl ReportForm {
    fn columns(self) -> &'static [CountColumn] {
        match self {
            Self::Full => ALL_COLUMNS,
            Self::Short => &[OWN_SHARE, INCLUSIVE_SHARE, CALLED],
        }
    }
}

impl ReportRow {
    /// The counts under their names in JSON.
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
        let counts = form.columns().iter().map(|column| column.cell(self, all_instructions));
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
            .map(|column| column.heading)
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
