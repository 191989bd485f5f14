//! `csdecode annotate`.

use anyhow::{Result, bail, ensure};

use super::input::SessionArgs;
use super::search::SearchArgs;
use super::sources::{SourceArgs, note_missing_sources};
use crate::analysis::annotation::Annotation;
use crate::analysis::executions::{Executions, FunctionPresence};
use crate::analysis::function_name::FunctionName;
use crate::code::Program;
use crate::output::{Destination, OutBuf};

/// Show a function's source and disassembly, with how often each instruction ran and each branch was taken
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode annotate quicksort -i perf.data --source-dir src")]
pub struct Args {
    /// The function; its parameters may be left out
    function: FunctionName,

    #[command(flatten)]
    sources: SourceArgs,

    /// Print a JSON object for each instruction, one a line
    #[arg(long)]
    json: bool,

    /// Accepted for perf's sake; there is no other interface
    #[arg(long, hide = true, alias = "stdio2")]
    stdio: bool,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: &Args, search: &SearchArgs) -> Result<()> {
    args.session.with_executions(search, |program, executions, outcome| {
        ensure!(outcome.unmatched_filters.is_empty(), "there is nothing to annotate, since a filter matched nothing");
        annotate(args, program, executions)
    })
}

fn annotate<'p>(args: &Args, program: &'p Program, executions: &Executions<'p>) -> Result<()> {
    let name = &args.function;
    let annotations = Annotation::of(executions, name);
    if annotations.is_empty() {
        match executions.presence(program, name) {
            FunctionPresence::Ran { .. } => bail!("'{name}' ran only where it was inlined; annotate a caller of it"),
            FunctionPresence::NeverRan => bail!("'{name}' never ran, and has no symbol in the binaries that did"),
            FunctionPresence::Unknown(nearest) => bail!("no function is named '{name}'{nearest}"),
        }
    }
    let sources = args.sources.open();
    let mut text = OutBuf::default();
    for (index, annotation) in annotations.iter().enumerate() {
        if args.json {
            annotation.write_json(&mut text, &sources);
        } else {
            text.push(if index == 0 { "" } else { "\n" });
            annotation.write_listing(&mut text, &sources);
        }
    }
    Destination::print(text)?;
    note_missing_sources(&sources);
    Ok(())
}
