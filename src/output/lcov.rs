//! Coverage as an lcov tracefile, which `genhtml` and most coverage services read.

use std::io::{self, Write};

use crate::analysis::coverage::{Coverage, FileCoverage};
use crate::base::Escaped;

pub fn write(coverage: &Coverage, out: &mut impl Write) -> io::Result<()> {
    for (path, file) in &coverage.files {
        writeln!(out, "TN:\nSF:{}", Escaped::path(path))?;
        write_functions(file, out)?;
        write_branches(file, out)?;
        file.lines.iter().try_for_each(|(line, count)| writeln!(out, "DA:{line},{count}"))?;
        let hit = file.lines.values().filter(|&&count| count > 0).count();
        writeln!(out, "LF:{}\nLH:{hit}\nend_of_record", file.lines.len())?;
    }
    Ok(())
}

fn write_functions(file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    // lcov 1 ends a name at its first comma, and would take overloads for one function.
    let mut functions: Vec<_> =
        file.functions.iter().map(|(name, function)| (name.replace(',', ";"), function)).collect();
    functions.sort_by_key(|(_, function)| function.line);
    functions.iter().try_for_each(|(name, function)| writeln!(out, "FN:{},{name}", function.line))?;
    functions.iter().try_for_each(|(name, function)| writeln!(out, "FNDA:{},{name}", function.entered))?;
    let hit = functions.iter().filter(|(_, function)| function.entered > 0).count();
    writeln!(out, "FNF:{}\nFNH:{hit}", functions.len())
}

/// Each conditional branch has two outcomes: first that it fell through, then that it was taken.
fn write_branches(file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    let branches: Vec<_> = file.branches.iter().map(|(place, counts)| (place.line, counts)).collect();
    let mut hit = 0;
    for on_line in branches.chunk_by(|a, b| a.0 == b.0) {
        for (index, (line, counts)) in on_line.iter().enumerate() {
            let outcomes = [counts.executed.saturating_sub(counts.taken), counts.taken];
            for (number, count) in (2 * index..).zip(outcomes) {
                hit += usize::from(count > 0);
                let count = if counts.executed > 0 { count.to_string() } else { "-".into() };
                writeln!(out, "BRDA:{line},0,{number},{count}")?;
            }
        }
    }
    writeln!(out, "BRF:{}\nBRH:{hit}", 2 * branches.len())
}
