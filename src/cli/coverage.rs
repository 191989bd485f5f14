//! `csdecode export --format lcov`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::input::{SessionArgs, shown};
use super::lists::{Skipped, expand_lists};
use super::outcome::{announce, note, require_trace};
use super::overwrite::{refuse_to_overwrite, require_folder_of};
use super::search::SearchArgs;
use crate::analysis::coverage::Coverage;
use crate::diagnostics::Conclusion;
use crate::output::{Destination, lcov};
use crate::session::for_each_recording;

/// A note names only so many binaries.
const MOST_NAMED: usize = 4;

/// Writes the sum of the coverage of the session's recording and of `more_inputs`.
pub fn export(args: &SessionArgs, more_inputs: &[PathBuf], output: &Path, search: &SearchArgs) -> Result<()> {
    require_folder_of(output)?;
    let inputs = expand_lists(&[&[args.path().to_owned()], more_inputs].concat())?;
    inputs.iter().try_for_each(|input| refuse_to_overwrite(input, output))?;
    let mut sum = Coverage::default();
    let mut incomplete = 0;
    let mut skipped = Skipped::new(args.strict() || inputs.len() == 1);
    let measure = |path: &Path, jobs| measure(args, search, path, jobs);
    for_each_recording(&inputs, args.input.run.jobs(), measure, |path, measured| {
        let is_whole = measured.as_ref().is_ok_and(|(_, conclusion)| !conclusion.has_losses());
        incomplete += usize::from(!is_whole);
        let added = measured.and_then(|(coverage, conclusion)| {
            if inputs.len() > 1 && !conclusion.notes().is_empty() {
                note(format_args!("in {}:", shown(path)));
            }
            announce(conclusion, args.strict()).with_context(|| shown(path).to_string())?;
            sum.add(coverage);
            Ok(())
        });
        skipped.unless_ok(added).map(drop)
    })?;
    skipped.conclude()?;

    if !sum.without_lines.is_empty() {
        let named: Vec<_> = sum.without_lines.iter().take(MOST_NAMED).map(String::as_str).collect();
        let more = if sum.without_lines.len() > MOST_NAMED { " and more" } else { "" };
        note(format_args!("left out for want of a line table: {}{more}", named.join(", ")));
    }
    if sum.files.is_empty() && sum.without_lines.is_empty() {
        bail!("there is no coverage: no instruction with a source line ran and passed the filters");
    }
    if sum.files.is_empty() {
        bail!("there is no coverage: none of the code that ran has source lines; build with -g");
    }
    if incomplete > 0 {
        note("trace was lost, so the coverage is a lower bound: a line with the count 0 may have run");
    }
    Ok(Destination::write_whole(output, |out| lcov::write(&sum, out))?)
}

fn measure(args: &SessionArgs, search: &SearchArgs, path: &Path, jobs: NonZeroUsize) -> Result<(Coverage, Conclusion)> {
    let recording = args.input.run.open(path)?;
    require_trace(&recording).with_context(|| shown(path).to_string())?;
    let run = &args.input.run;
    let input = run.decode_input(recording, search, false);
    let session = args.filters.apply_to(run.session_among_many(input, jobs))?.without_sample_times();
    let (executions, outcome) = session.count_instructions();
    let coverage = Coverage::new(&executions, |location| session.filter().passes_location(location));
    Ok((coverage, Conclusion::of_decode(&outcome).with_unmatched_filters(&outcome.unmatched_filters)))
}
