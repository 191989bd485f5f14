//! The differences in the counts of each function.

use super::{DiffFormat, code_span};
use crate::analysis::diff::{CountDiff, FunctionChange, GrowthLimit};
use crate::output::table::Table;
use crate::output::{OutBuf, json};

const HEADINGS: &[&str] =
    &[">instructions", ">change", ">old", ">new", ">branches", ">calls", ">entered", "dso", "sym"];
/// A comment on a pull request has a limited size, and few read on.
const MOST_MARKDOWN_ROWS: usize = 50;

/// A difference in counts, and the limit that it is held against.
pub struct CountTable<'a> {
    pub diff: &'a CountDiff,
    pub limit: Option<GrowthLimit>,
}

impl FunctionChange {
    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or("[unknown]")
    }

    /// The growth of its instructions, such as `+2.40%`.
    pub fn shown_growth(&self) -> String {
        match self.growth() {
            Some(growth) => format!("{growth:+.2}%"),
            None if self.new.instructions > 0 => "new".into(),
            None => "+0.00%".into(),
        }
    }

    fn numbers(&self) -> Vec<String> {
        let Self { old, new, .. } = self;
        let difference =
            |old, new| if old == new { "0".into() } else { format!("{:+}", i128::from(new) - i128::from(old)) };
        vec![
            difference(old.instructions, new.instructions),
            self.shown_growth(),
            old.instructions.to_string(),
            new.instructions.to_string(),
            difference(old.branches, new.branches),
            difference(old.calls, new.calls),
            difference(old.entered, new.entered),
        ]
    }

    fn write_members(&self, out: &mut OutBuf, is_above_limit: Option<bool>) {
        json::value(out, "old", self.old);
        json::value(out, "new", self.new);
        json::optional(out, "percent", self.growth());
        json::optional(out, "above_limit", is_above_limit);
        json::end_line(out);
    }
}

impl CountTable<'_> {
    pub fn write(&self, out: &mut OutBuf, format: DiffFormat) {
        match format {
            DiffFormat::Text => self.write_text(out),
            DiffFormat::Markdown => self.write_markdown(out),
            DiffFormat::Json => self.write_json(out),
        }
    }

    fn summary(&self) -> String {
        let CountDiff { total, functions, unchanged } = self.diff;
        let (old, new, growth) = (total.old.instructions, total.new.instructions, total.shown_growth());
        let all = functions.len() + unchanged;
        format!("{old} instructions became {new} ({growth}); {} of {all} functions differ", functions.len())
    }

    fn write_text(&self, out: &mut OutBuf) {
        writeln!(out, "# {}", self.summary());
        let row =
            |change: &FunctionChange| [change.numbers(), vec![change.binary.clone(), change.name().into()]].concat();
        let table = Table::new("# ", HEADINGS, self.diff.functions.iter().map(row));
        if !table.is_empty() {
            write!(out, "{table}");
        }
    }

    /// The functions above the limit come first, so that none of them gives way to a larger, harmless change.
    fn write_markdown(&self, out: &mut OutBuf) {
        writeln!(out, "**{}.**", self.summary());
        if self.diff.functions.is_empty() {
            return;
        }
        out.push("\n| Function | Binary | Instructions | Change | Old | New | Branches | Calls | Entered |\n");
        writeln!(out, "|---|---|{}", "--:|".repeat(7));
        let is_above = |change: &FunctionChange| self.limit.is_some_and(|limit| limit.is_passed_by(change));
        let mut functions: Vec<_> = self.diff.functions.iter().collect();
        functions.sort_by_key(|change| !is_above(change));
        for change in functions.iter().take(MOST_MARKDOWN_ROWS) {
            let mark = if is_above(change) { " **above the limit**" } else { "" };
            let (name, binary) = (code_span(change.name()), code_span(&change.binary));
            writeln!(out, "| {name}{mark} | {binary} | {} |", change.numbers().join(" | "));
        }
        if functions.len() > MOST_MARKDOWN_ROWS {
            writeln!(out, "\nFunctions that differ and are not shown: {}.", functions.len() - MOST_MARKDOWN_ROWS);
        }
    }

    fn write_json(&self, out: &mut OutBuf) {
        let CountDiff { total, functions, .. } = self.diff;
        json::start_line(out, "total");
        total.write_members(out, self.limit.map(|limit| limit.is_passed_by_total(total)));
        for change in functions {
            json::start_line(out, "function");
            json::optional(out, "sym", change.function.as_ref());
            json::value(out, "dso", &change.binary);
            change.write_members(out, self.limit.map(|limit| limit.is_passed_by(change)));
        }
    }
}
