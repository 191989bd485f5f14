//! `csdecode annotate`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::input::SessionArgs;
use super::outcome::{conclude, note_missing_sources};
use super::search::SearchArgs;
use crate::analysis::annotation::Annotation;
use crate::analysis::executions::FunctionPresence;
use crate::analysis::function_name::FunctionName;
use crate::analysis::source::Sources;
use crate::output::{Destination, OutBuf};

/// Show a function's source and disassembly, with how often each instruction ran and each branch was taken
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csdecode annotate quicksort -i perf.data --source-dir src")]
pub struct Args {
    /// The function; its parameters may be left out
    function: FunctionName,

    /// Look for source files in this folder first; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,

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
    let session = args.session.open(search)?.without_sample_times();
    let (executions, outcome) = session.count_instructions();
    conclude(&outcome, args.session.strict())?;
    let name = &args.function;
    let annotations = Annotation::of(&executions, name);
    if annotations.is_empty() {
        match executions.presence(session.program(), name) {
            FunctionPresence::Ran { .. } => bail!("'{name}' ran only where it was inlined; annotate a caller of it"),
            FunctionPresence::NeverRan => bail!("'{name}' never ran, and has no symbol in the binaries that did"),
            FunctionPresence::Unknown(nearest) => bail!("no function is named '{name}'{nearest}"),
        }
    }
    let sources = Sources { folders: args.source_dir.clone(), ..Sources::default() };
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
