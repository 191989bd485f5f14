//! What the parser alone would say badly or not at all: perf's other options, and more recordings than a command reads.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgAction, Command};

use super::input::shown;
use super::outcome::{Usage, note};
use super::perf::refusal;

pub const ONE_RECORDING: &str =
    "this command reads one recording; only `profile` and `export --format lcov` add up several";

/// A better message than the parser's for a command line that it refused, if there is one.
pub fn explain(error: &clap::Error, root: Command, arguments: &[OsString]) -> Option<Usage> {
    let message = match error.kind() {
        ErrorKind::InvalidSubcommand => refusal::of_command(&error.get(ContextKind::InvalidSubcommand)?.to_string()),
        ErrorKind::UnknownArgument => {
            let unknown = error.get(ContextKind::InvalidArg)?.to_string();
            let parsed = root.ignore_errors(true).try_get_matches_from(arguments).ok()?;
            let (command, given) = parsed.subcommand().unwrap_or(("", &parsed));
            let is_after_input = given.try_contains_id("input").is_ok() && follows_input(&unknown, arguments);
            if is_after_input { Some(ONE_RECORDING.to_owned()) } else { refusal::of_option(command, &unknown) }
        }
        _ => None,
    };
    message.map(Usage)
}

/// Whether an argument is a file that stands as `B` does in `-i A B`.
fn follows_input(argument: &str, arguments: &[OsString]) -> bool {
    let is_second = |three: &[OsString]| (three[0] == "-i" || three[0] == "--input") && three[2] == argument;
    Path::new(argument).exists() && arguments.windows(3).any(is_second)
}

/// The recordings that a later `-i` took the place of.
pub fn overridden_inputs(root: Command, arguments: &[OsString]) -> Vec<PathBuf> {
    let is_single_input =
        |argument: &clap::Arg| argument.get_id() == "input" && matches!(argument.get_action(), ArgAction::Set);
    let mut changed = Vec::new();
    let root = root.mut_subcommands(|command| {
        if !command.get_arguments().any(is_single_input) {
            return command;
        }
        changed.push(command.get_name().to_owned());
        command.mut_arg("input", |input| input.action(ArgAction::Append))
    });
    let parsed = root.try_get_matches_from(arguments).ok();
    let given =
        parsed.as_ref().and_then(|parsed| parsed.subcommand()).filter(|(name, _)| changed.iter().any(|it| it == name));
    let mut inputs: Vec<PathBuf> =
        given.and_then(|(_, given)| given.get_many("input")).into_iter().flatten().cloned().collect();
    inputs.pop();
    inputs
}

pub fn note_ignored(inputs: &[PathBuf]) {
    for input in inputs {
        note(format_args!("-i {} is ignored, since only the last -i counts: {ONE_RECORDING}", shown(input)));
    }
}
