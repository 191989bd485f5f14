//! `csdecode diff`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::filters::FilterArgs;
use super::input::{RunArgs, shown};
use super::outcome::{Usage, announce, note, require_trace, verdict};
use super::search::SearchArgs;
use super::values::percent;
use crate::analysis::diff::{CountDiff, FunctionProfile, GrowthLimit};
use crate::analysis::source::Sources;
use crate::diagnostics::Conclusion;
use crate::output::diff::{CountTable, DiffFormat, DivergenceReport};
use crate::output::{Destination, OutBuf, STANDARD_STREAM};
use crate::session::{Outcome, Session};

/// The message names only so many of the functions that grew too much.
const MOST_NAMED: usize = 5;

/// Compare two recordings exactly: the counts of each function, or where their paths part
#[derive(clap::Args)]
#[command(after_help = "Examples:
  csdecode diff old.data new.data --symdir builds --fail-above 2 --floor 1000
  csdecode diff good.data bad.data --first-divergence")]
pub struct Args {
    /// The recording to compare with
    old: PathBuf,

    /// The recording to judge
    new: PathBuf,

    /// Exit with status 1 if the instructions of a function, or of everything, grew by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,

    /// Let functions that run fewer than N instructions in NEW grow by any share
    #[arg(long, value_name = "N", default_value_t = 0, requires = "fail_above")]
    floor: u64,

    /// Show where the paths first part, and exit with status 1 if they do
    #[arg(long, conflicts_with = "fail_above")]
    first_divergence: bool,

    /// Print JSON objects, one a line
    #[arg(long)]
    json: bool,

    /// Print Markdown, for a comment on a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    if args.old == args.new && args.old == Path::new(STANDARD_STREAM) {
        bail!(Usage("only one of the two recordings can come from standard input".into()));
    }
    if args.first_divergence { args.compare_paths(search) } else { args.compare_counts(search) }
}

/// What came of one recording's decode, besides what is compared.
struct DecodeReport {
    unmatched_filters: Vec<&'static str>,
    /// An error if its losses fail the comparison.
    verdict: Result<()>,
}

/// Prints the output. A reader that has closed the pipe must not turn a failed check into a success.
fn print_before_verdict(text: &OutBuf, verdict: Result<()>) -> Result<()> {
    let printed = Destination::print(text);
    verdict?;
    Ok(printed?)
}

impl Args {
    fn format(&self) -> DiffFormat {
        match (self.json, self.markdown) {
            (true, _) => DiffFormat::Json,
            (_, true) => DiffFormat::Markdown,
            _ => DiffFormat::Text,
        }
    }

    fn open(&self, path: &Path, search: &SearchArgs) -> Result<Session> {
        let recording = self.run.open(path)?;
        let session =
            require_trace(&recording).and_then(|()| self.filters.apply_to(self.run.session(recording, search)));
        Ok(session.with_context(|| shown(path).to_string())?.without_sample_times())
    }

    fn conclude(&self, path: &Path, outcome: &Outcome<'_>) -> Result<DecodeReport> {
        let conclusion = Conclusion::of_decode(outcome);
        if conclusion.has_losses() {
            note(format_args!("{} has losses, so a difference may be only theirs, or be hidden by them:", shown(path)));
        }
        let verdict = verdict(&conclusion, self.run.strict).with_context(|| shown(path).to_string());
        announce(conclusion, false).with_context(|| shown(path).to_string())?;
        Ok(DecodeReport { unmatched_filters: outcome.unmatched_filters.clone(), verdict })
    }

    fn profile(&self, path: &Path, search: &SearchArgs) -> Result<(FunctionProfile, DecodeReport)> {
        let session = self.open(path, search)?;
        let (executions, outcome) = session.count_instructions();
        Ok((FunctionProfile::new(&executions), self.conclude(path, &outcome)?))
    }

    fn compare_counts(&self, search: &SearchArgs) -> Result<()> {
        let (old, of_old) = self.profile(&self.old, search)?;
        let (new, of_new) = self.profile(&self.new, search)?;
        self.require_matches([&of_old.unmatched_filters, &of_new.unmatched_filters])?;
        let diff = CountDiff::new(old, new);
        let limit = self.fail_above.map(|percent| GrowthLimit { percent, floor: self.floor });
        let mut text = OutBuf::default();
        CountTable { diff: &diff, limit }.write(&mut text, self.format());
        let verdict = limit.map_or(Ok(()), |limit| judge(&diff, limit));
        print_before_verdict(&text, of_old.verdict.and(of_new.verdict).and(verdict))
    }

    fn compare_paths(&self, search: &SearchArgs) -> Result<()> {
        let (old, new) = (self.open(&self.old, search)?, self.open(&self.new, search)?);
        let (divergence, [of_old, of_new]) = old.first_divergence(&new);
        let (of_old, of_new) = (self.conclude(&self.old, &of_old)?, self.conclude(&self.new, &of_new)?);
        self.require_matches([&of_old.unmatched_filters, &of_new.unmatched_filters])?;
        let mut text = OutBuf::default();
        DivergenceReport { divergence: divergence.as_ref(), sources: &Sources::default() }
            .write(&mut text, self.format());
        let verdict = divergence.map_or(Ok(()), |_| bail!("the runs take different paths"));
        print_before_verdict(&text, of_old.verdict.and(of_new.verdict).and(verdict))
    }

    /// A mistyped filter would leave nothing on either side, and the check would pass.
    fn require_matches(&self, [in_old, in_new]: [&[&str]; 2]) -> Result<()> {
        if let Some(option) = in_old.iter().find(|option| in_new.contains(option)) {
            bail!("nothing matched {option} in either recording");
        }
        for (path, options) in [(&self.old, in_old), (&self.new, in_new)] {
            options.iter().for_each(|option| note(format_args!("nothing matched {option} in {}", shown(path))));
        }
        Ok(())
    }
}

fn judge(diff: &CountDiff, limit: GrowthLimit) -> Result<()> {
    let total = limit.is_passed_by_total(&diff.total).then_some(("the total", &diff.total));
    let functions = diff.functions.iter().filter(|change| limit.is_passed_by(change));
    let grown = total.into_iter().chain(functions.map(|change| (change.name(), change)));
    let mut named: Vec<_> = grown.map(|(name, change)| format!("{name} ({})", change.shown_growth())).collect();
    if named.len() > MOST_NAMED {
        let others = named.split_off(MOST_NAMED).len();
        named.push(format!("and {others} more"));
    }
    ensure!(named.is_empty(), "instructions grew by more than {}%: {}", limit.percent, named.join(", "));
    Ok(())
}
