//! `csdecode ran`.

use anyhow::{Result, bail};

use super::input::SessionArgs;
use super::outcome::Answer;
use super::search::SearchArgs;
use crate::analysis::executions::FunctionPresence;
use crate::analysis::function_name::FunctionName;
use crate::diagnostics::Conclusion;
use crate::output::Destination;
use crate::session::Outcome;

const NEVER_RAN: u8 = 3;
const NO_SUCH_NAME: u8 = 4;

/// Say by the exit status whether a function ran: 0 if it did, 3 if it never did, 4 if there is no such name, and 1 if the trace cannot tell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode ran slow_path -i perf.data; test $? = 3")]
pub struct Args {
    /// The function; its clones and its inlined copies count too
    function: FunctionName,

    /// Answer from the trace that is left, even if some was lost
    #[arg(long, conflicts_with = "strict")]
    despite_losses: bool,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    args.session.with_executions(search, |program, executions, outcome| {
        answer(args, executions.presence(program, &args.function), outcome)
    })
}

fn answer(args: &Args, presence: FunctionPresence, outcome: &Outcome<'_>) -> Result<()> {
    let name = &args.function;
    let is_in_doubt = Conclusion::of_decode(outcome).has_losses() && !args.despite_losses;
    match presence {
        FunctionPresence::Ran { instructions } => {
            Ok(Destination::print(format!("'{name}' ran {instructions} instructions\n"))?)
        }
        // With a mistyped filter, nothing would ever have run, and no binary would be searched for the name.
        _ if !outcome.unmatched_filters.is_empty() => {
            bail!("cannot tell whether '{name}' ran, since a filter matched nothing")
        }
        FunctionPresence::Unknown(nearest) => {
            bail!(Answer { status: NO_SUCH_NAME, text: format!("no function is named '{name}'{nearest}") })
        }
        FunctionPresence::NeverRan if is_in_doubt => {
            bail!("cannot tell whether '{name}' ran where trace was lost; --despite-losses judges by the rest")
        }
        FunctionPresence::NeverRan => bail!(Answer { status: NEVER_RAN, text: format!("'{name}' never ran") }),
    }
}
