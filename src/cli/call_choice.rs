//! The options that choose among single calls, which `calls` and the timeline share.

use std::io;
use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Result, bail};

use super::input::SessionArgs;
use super::outcome::{Usage, conclude, require_trace};
use super::search::SearchArgs;
use super::values::{count, quantity};
use crate::analysis::calls::{CallChoice, CallSelector, CallSink, CallSummary};
use crate::analysis::function_name::FunctionName;
use crate::analysis::timeline::{TimeAxis, TimelineNames};
use crate::session::{FollowedCalls, Session};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing calls")]
pub struct CallChoiceArgs {
    /// Only the calls of this function, with all below them; may be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<FunctionName>,

    /// Only this many levels of calls, counted from --function if that is given
    #[arg(long, value_name = "N", value_parser = count)]
    depth: Option<NonZeroUsize>,

    /// Only calls and pauses at least this long: a time such as 20us, or a number of instructions or cycles
    #[arg(long, value_name = "LENGTH")]
    min_duration: Option<CallLength>,

    /// What calls are measured by [default: time if the trace has any, or else instructions]
    #[arg(long)]
    clock: Option<TimeAxis>,
}

/// The argument of `--min-duration`.
#[derive(Clone, Copy)]
enum CallLength {
    Nanoseconds(u64),
    Count(u64),
}

impl FromStr for CallLength {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
        let time = || quantity(text, &units).map(|nanoseconds| Self::Nanoseconds(nanoseconds.round() as u64));
        text.parse().ok().map(Self::Count).or_else(time).ok_or("give a time in ns, us, ms or s, or a whole number")
    }
}

/// A session that is ready to follow the chosen calls.
pub struct CallRun<'a> {
    pub session: Session,
    pub axis: TimeAxis,
    shortest: u64,
    shows_inlining: bool,
    args: &'a CallChoiceArgs,
    strict: bool,
}

impl CallChoiceArgs {
    /// The first of these options that was given.
    pub fn first_given(&self) -> Option<&'static str> {
        let options = [
            ("--clock", self.clock.is_some()),
            ("--function", !self.function.is_empty()),
            ("--depth", self.depth.is_some()),
            ("--min-duration", self.min_duration.is_some()),
        ];
        options.into_iter().find(|&(_, is_given)| is_given).map(|(option, _)| option)
    }

    /// Opens the recording, and gives it time if it can and may need that.
    pub fn open(&self, args: &SessionArgs, search: &SearchArgs, shows_inlining: bool) -> Result<CallRun<'_>> {
        let recording = args.input.open()?;
        require_trace(&recording)?;
        let session =
            args.filters.apply_to(TimeAxis::prepare(self.clock, args.input.run.session(recording, search)))?;
        let by_length = matches!(self.min_duration, Some(CallLength::Nanoseconds(_))).then_some(TimeAxis::Time);
        let axis = TimeAxis::choose(self.clock.or(by_length), &session)?;
        let shortest = match (self.min_duration, axis.is_time()) {
            (None | Some(CallLength::Count(0)), _) => 0,
            (Some(CallLength::Nanoseconds(length)), true) | (Some(CallLength::Count(length)), false) => length,
            (Some(CallLength::Count(length)), true) => {
                bail!(Usage(format!("--min-duration needs a unit, as in {length}us, or else --clock instructions")))
            }
            (Some(_), false) => bail!(Usage(format!("--min-duration takes no unit with --clock {}", axis.name()))),
        };
        Ok(CallRun { session, axis, shortest, shows_inlining, args: self, strict: args.strict() })
    }
}

impl CallRun<'_> {
    /// Decodes the trace into a sink, has `finish` write what is left, and reports the losses.
    pub fn follow<'s, S: CallSink<'s>, W>(
        &'s self,
        sink: S,
        out: &mut W,
        mut between: impl FnMut(&mut S, &TimelineNames<'s>, &mut W) -> io::Result<()>,
        finish: impl FnOnce(S, &TimelineNames<'s>, &mut W) -> io::Result<()>,
    ) -> Result<()> {
        let between = |sink: &mut S, names: &TimelineNames<'s>| between(sink, names, out);
        let followed = self.session.follow_calls(self.shows_inlining, self.selector(), sink, between)?;
        self.conclude(followed, |sink, names| finish(sink, names, out))
    }

    /// Like [`Self::follow`], for each function's statistics.
    pub fn summarize(&self, write: impl FnOnce(CallSummary, &TimelineNames<'_>) -> io::Result<()>) -> Result<()> {
        let summary = CallSummary::new(self.axis);
        self.conclude(self.session.summarize_calls(self.shows_inlining, self.selector(), summary), write)
    }

    fn selector<'s>(&self) -> CallSelector<'s> {
        CallSelector::new(CallChoice {
            functions: self.args.function.clone(),
            depth: self.args.depth.map_or(usize::MAX, NonZeroUsize::get),
            shortest: self.shortest,
            axis: self.axis,
        })
    }

    fn conclude<'s, S>(
        &self,
        FollowedCalls { selector, sink, names, outcome }: FollowedCalls<'s, S>,
        finish: impl FnOnce(S, &TimelineNames<'s>) -> io::Result<()>,
    ) -> Result<()> {
        let unmatched: Vec<_> = selector.unmatched(&names).collect();
        if outcome.totals.instructions > 0 && (unmatched.is_empty() || unmatched.len() < self.args.function.len()) {
            finish(sink, &names)?;
        }
        conclude(&outcome, self.strict)?;
        if let Some(name) = unmatched.first() {
            bail!("no function named '{name}' ran{}", name.nearest(names.functions().map(|function| &*function.name)));
        }
        Ok(())
    }
}
