//! The differences between two runs, as text, as Markdown and as JSON.

mod counts;
mod divergence;

pub use counts::CountTable;
pub use divergence::DivergenceReport;

/// Who will read a difference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DiffFormat {
    Text,
    Markdown,
    Json,
}

/// A name as Markdown's code, in which nothing is markup. It is fit for a table's cell.
fn code_span(text: &str) -> String {
    let fence = "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0) + 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text.replace('|', "\\|"))
}
