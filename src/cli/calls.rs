//! `csdecode calls`.

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Result;

use super::call_choice::CallChoiceArgs;
use super::input::SessionArgs;
use super::search::SearchArgs;
use super::values::count;
use crate::analysis::calls::{CallListing, SlowestCalls};
use crate::output::Destination;
use crate::output::calls::CallWriter;

/// List each call with its instructions and its time, or the slowest, or each function's statistics
#[derive(clap::Args)]
#[command(after_help = "Examples:
  csdecode calls --summary | head
  csdecode calls --function app::handle --slowest 3
  csdecode calls --function app::handle --min-duration 20us")]
pub struct Args {
    /// Show only the N longest calls, of --function if that is given, and what each spent its time on
    #[arg(long, value_name = "N", value_parser = count, conflicts_with = "summary")]
    slowest: Option<NonZeroUsize>,

    /// Show each function's number of calls, their total, median, 99th percentile and longest
    #[arg(long)]
    summary: bool,

    /// Show each run through an inlined function as a call
    #[arg(long)]
    inline: bool,

    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    session: SessionArgs,

    #[command(flatten)]
    choice: CallChoiceArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    let run = args.choice.open(&args.session, search, args.inline)?;
    let writer = &mut CallWriter::new(Destination::stdout()?, &run.session, run.axis, args.json);
    if args.summary {
        run.summarize(|summary, names| {
            writer.write_summary(&summary.into_rows(), names)?;
            writer.out.flush()
        })
    } else if let Some(count) = args.slowest {
        let slowest = SlowestCalls::new(run.axis, count);
        run.follow(
            slowest,
            writer,
            |_, _, _| Ok(()),
            |slowest, names, writer| {
                slowest.into_calls().try_for_each(|call| writer.write_slow_call(&call, names))?;
                writer.out.flush()
            },
        )
    } else {
        run.follow(
            CallListing::default(),
            writer,
            |listing, names, writer| if listing.is_full() { writer.write_lines(listing, names) } else { Ok(()) },
            |mut listing, names, writer| writer.write_lines(&mut listing, names),
        )
    }
}
