//! Says why a command that prints samples has printed none.

use crate::frontend::Sampling;
use crate::input::Recording;
use crate::queue::DecodeTotals;
use crate::session::Filter;

/// Why no sample of trace was left, given how many were to be skipped.
pub fn why_no_samples(sampling: Sampling, skip: u64, filter: &Filter, totals: &DecodeTotals) -> String {
    match sampling.period {
        Some(period) if sampling.branches.is_none() && period.get() > totals.instructions => format!(
            "the period of {period} is too long for the {} instructions decoded; try --itrace=i1",
            totals.instructions
        ),
        _ if skip > 0 => format!("none is left to show after the {skip} that --itrace skips"),
        _ if !filter.is_open() => why_none_passed(filter),
        _ if sampling.branches.is_some() => "the trace has no branch of the kind that --itrace asks for".into(),
        _ => "the period is too long for the instructions of any one CPU; try --itrace=i1".into(),
    }
}

/// Why none of the recording's own events was printed.
pub fn why_no_events(recording: &Recording, filter: &Filter) -> String {
    match recording.perf.as_ref().map_or(0, |perf| perf.sample_count) {
        0 => "the recording has no ordinary samples or tracepoints".into(),
        _ if filter.is_open() => "-F leaves out every event that has any".into(),
        _ => why_none_passed(filter),
    }
}

fn why_none_passed(filter: &Filter) -> String {
    let unmatched: Vec<_> = filter.unmatched().collect();
    if unmatched.is_empty() {
        "none passes all the filters at once".into()
    } else {
        format!("nothing matched {}{}", unmatched.join(", "), filter.nearest_symbols())
    }
}
