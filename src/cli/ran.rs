//! `csdecode ran`.

use anyhow::{Result, bail};

use super::input::SessionArgs;
use super::outcome::{Answer, conclude};
use super::search::SearchArgs;
use crate::analysis::executions::FunctionPresence;
use crate::analysis::function_name::FunctionName;
use crate::diagnostics::Conclusion;
use crate::output::Destination;

const NEVER_RAN: u8 = 3;
const NO_SUCH_NAME: u8 = 4;

/// Say whether a function ran: the exit status is 0 if it did, 3 if it never did, and 4 if there is no such name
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
    let session = args.session.open(search)?.without_sample_times();
    let (executions, outcome) = session.count_instructions();
    conclude(&outcome, args.session.strict())?;
    let name = &args.function;
    let is_in_doubt = Conclusion::of_decode(&outcome).has_losses() && !args.despite_losses;
    match executions.presence(session.program(), name) {
        FunctionPresence::Ran { instructions } => {
            Ok(Destination::print(format!("'{name}' ran {instructions} instructions\n"))?)
        }
        FunctionPresence::Unknown(nearest) => {
            bail!(Answer { status: NO_SUCH_NAME, text: format!("no function is named '{name}'{nearest}") })
        }
        // With a mistyped filter, nothing would ever have run.
        FunctionPresence::NeverRan if !outcome.unmatched_filters.is_empty() => {
            bail!("cannot tell whether '{name}' ran, since a filter matched nothing")
        }
        FunctionPresence::NeverRan if is_in_doubt => {
            bail!("cannot tell whether '{name}' ran where trace was lost; --despite-losses judges by the rest")
        }
        FunctionPresence::NeverRan => bail!(Answer { status: NEVER_RAN, text: format!("'{name}' never ran") }),
    }
}
