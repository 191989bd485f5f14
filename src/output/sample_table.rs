//! Tables of samples in the layout of `perf report --stdio`.

use super::OutBuf;
use crate::analysis::report::SortKey;
use crate::analysis::sample_table::{SampleTable, TraceEvent};
use crate::input::Recording;
use crate::perf_data::RecordBody;

/// The choices that all tables of a report share.
pub struct SampleTableStyle<'a> {
    pub keys: &'a [SortKey],
    pub shows_samples: bool,
    /// Rows with a smaller share, in percent, are left out.
    pub least_percent: f64,
    /// Whether to leave out the comment lines.
    pub is_quiet: bool,
}

fn heading(key: SortKey) -> &'static str {
    match key {
        SortKey::Comm => "Command",
        SortKey::Pid | SortKey::Tid => "    Pid:Command",
        SortKey::Cpu => "CPU",
        SortKey::Dso => "Shared Object",
        SortKey::Sym => "Symbol",
        SortKey::Srcline => "Source:Line",
        SortKey::El => "EL",
    }
}

/// Such as `511 ` or `14K`.
fn rounded(mut count: u64) -> String {
    let mut unit = ' ';
    for larger in ['K', 'M', 'G'] {
        if count > 1000 {
            count /= 1000;
            unit = larger;
        }
    }
    format!("{count}{unit}")
}

fn lost_samples(recording: &Recording) -> u64 {
    let lost = recording.perf.iter().flat_map(|perf| perf.records()).map(|record| match record.raw.body() {
        Some(RecordBody::LostSamples { count, .. }) => count,
        _ => 0,
    });
    lost.fold(0, u64::saturating_add)
}

impl SampleTableStyle<'_> {
    pub fn write(&self, out: &mut OutBuf, recording: &Recording, tables: &[SampleTable]) {
        if !self.is_quiet {
            writeln!(out, "#\n# Total Lost Samples: {}\n#", lost_samples(recording));
        }
        for table in tables {
            let width = |(column, &key): (usize, &SortKey)| {
                table.rows.iter().map(|(values, _)| values[column].len()).fold(heading(key).len(), usize::max)
            };
            let widths: Vec<usize> = self.keys.iter().enumerate().map(width).collect();
            if !self.is_quiet {
                self.write_heading(out, table, &recording.trace_modifiers, &widths);
            }
            self.write_rows(out, table, &widths);
            out.push("\n\n");
        }
    }

    fn write_heading(&self, out: &mut OutBuf, table: &SampleTable, modifiers: &str, widths: &[usize]) {
        let event = if table.event == TraceEvent::Branches { "branches" } else { "instructions" };
        let colon = if modifiers.is_empty() { "" } else { ":" };
        writeln!(out, "# Samples: {} of event '{event}{colon}{modifiers}'", rounded(table.total.samples));
        writeln!(out, "# Event count (approx.): {}\n#", table.total.period);
        let mut headings = vec!["Overhead".to_owned()];
        headings.extend(self.shows_samples.then(|| format!("{:>12}", "Samples")));
        headings.extend(self.keys.iter().zip(widths).map(|(&key, &width)| format!("{:width$}", heading(key))));
        let dots: Vec<_> = headings.iter().map(|heading| ".".repeat(heading.len())).collect();
        writeln!(out, "# {}\n# {}\n#", headings.join("  "), dots.join("  "));
    }

    fn write_rows(&self, out: &mut OutBuf, table: &SampleTable, widths: &[usize]) {
        for (values, sum) in &table.rows {
            let percent = 100.0 * sum.period as f64 / table.total.period.max(1) as f64;
            if percent < self.least_percent {
                break;
            }
            write!(out, "{percent:9.2}%");
            if self.shows_samples {
                write!(out, "{:14}", sum.samples);
            }
            for (column, (value, &width)) in values.iter().zip(widths).enumerate() {
                out.push("  ");
                out.push_left(value, if column + 1 < values.len() { width } else { 0 });
            }
            out.push("\n");
        }
    }
}
