//! What the parser alone would say badly or not at all: arguments that a command lacks, and more recordings than it reads.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::error::{ContextKind, ErrorKind};
use clap::{ArgAction, Command};

use super::input::shown;
use super::outcome::{Usage, exit_code, note};
use super::perf::refusal;
use super::{help, unknown};

pub const ONE_RECORDING: &str =
    "this command reads one recording; only `profile` and `export --format lcov` add up several";

/// Prints the help or the version that stopped the parser, or says what is wrong with the command line.
pub fn conclude_unparsed(error: clap::Error, root: Command, arguments: &[OsString]) -> ExitCode {
    if !error.use_stderr() {
        let text = help::laid_out(root).try_get_matches_from(arguments).err().unwrap_or(error);
        return exit_code(text.print().context("cannot write the output"));
    }
    match explain(&error, &root, arguments) {
        Some(message) => exit_code(Err(Usage(message).into())),
        None => error.exit(),
    }
}

/// A better message than the parser's for a command line that it refused, if there is one.
fn explain(error: &clap::Error, root: &Command, arguments: &[OsString]) -> Option<String> {
    if error.kind() == ErrorKind::InvalidSubcommand {
        return refusal::of_command(&error.get(ContextKind::InvalidSubcommand)?.to_string());
    }
    let culprit = error.get(ContextKind::InvalidArg)?.to_string();
    let parsed = root.clone().ignore_errors(true).try_get_matches_from(arguments).ok()?;
    let command = parsed.subcommand_name().and_then(|name| root.find_subcommand(name));
    match (error.kind(), command) {
        (ErrorKind::UnknownArgument, None) => unknown::before_command(root, &culprit),
        (ErrorKind::UnknownArgument, Some(command)) if follows_input(&culprit, arguments) => {
            unknown::has_option(command, "--input").then(|| ONE_RECORDING.to_owned())
        }
        (ErrorKind::UnknownArgument, Some(command)) => unknown::in_command(root, command, &culprit),
        (ErrorKind::MissingRequiredArgument, Some(command)) if culprit.starts_with("--format ") => {
            let formats = command.get_arguments().find(|option| option.get_id() == "format")?.get_possible_values();
            let names: Vec<_> = formats.iter().map(|format| format.get_name()).collect();
            Some(format!("say with --format what to write: {}", names.join(", ")))
        }
        _ => None,
    }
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
