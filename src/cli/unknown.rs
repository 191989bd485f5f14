//! Says what to type in place of an argument that a command lacks. The parser's own hint would be a look-alike.

use std::path::Path;

use clap::Command;

use super::input::shown;
use super::perf::refusal;

/// Options that people expect of a command, and the option that does their job where a command has that.
struct Equivalent {
    expected: &'static [&'static str],
    purpose: &'static str,
    actual: &'static str,
}

const EQUIVALENTS: &[Equivalent] = &[
    Equivalent { expected: &["-p"], purpose: "to choose processes", actual: "--pid" },
    Equivalent { expected: &["-t"], purpose: "to choose threads", actual: "--tid" },
    Equivalent { expected: &["--function"], purpose: "to choose functions", actual: "--symbols" },
    Equivalent { expected: &["--format"], purpose: "for output that programs read", actual: "--json" },
    Equivalent { expected: &["-P", "--full-paths"], purpose: "for whole paths", actual: "--full-source-path" },
];

/// Whether a command takes an option, which is given with its dashes.
pub fn has_option(command: &Command, option: &str) -> bool {
    command.get_arguments().any(|known| match option.strip_prefix("--") {
        Some(long) => known.get_long() == Some(long),
        None => known.get_short().is_some_and(|letter| option == format!("-{letter}")),
    })
}

/// The message for an argument before the command's name.
pub fn before_command(root: &Command, argument: &str) -> Option<String> {
    refusal::of_option("", argument).or_else(|| {
        let is_known = root.get_subcommands().any(|command| has_option(command, argument));
        is_known.then(|| format!("{argument} goes after the command's name; `csdecode --help` lists the commands"))
    })
}

/// The message for an argument after the command's name, unless the parser's own is as good.
pub fn in_command(root: &Command, command: &Command, argument: &str) -> Option<String> {
    let name = command.get_name();
    if !argument.starts_with('-') {
        return for_plain_word(command, Path::new(argument));
    }
    match (refusal::of_option(name, argument), advice(command, argument)) {
        (Some(refusal), Some(advice)) => Some(format!("{refusal}; {advice}")),
        (Some(refusal), None) => Some(refusal),
        (None, advice) => {
            let advice = advice.or_else(|| commands_with(root, argument))?;
            Some(format!("`{name}` has no option {argument}; {advice}"))
        }
    }
}

/// The message for what is no option, where the command takes only options.
fn for_plain_word(command: &Command, word: &Path) -> Option<String> {
    let (what, option) = if word.exists() { ("recording", "-i") } else { ("function", "--function") };
    let name = command.get_name();
    has_option(command, option)
        .then(|| format!("name a {what} with {option}: `csdecode {name} {option} {}`", shown(word)))
}

fn advice(command: &Command, option: &str) -> Option<String> {
    match (command.get_name(), option) {
        ("generate", _) => None,
        ("diff", "-i" | "--input") => Some("name both recordings as arguments: `csdecode diff OLD NEW`".into()),
        (_, "-o" | "--output") => Some("it prints to standard output, which `> FILE` puts into a file".into()),
        _ => {
            let applies = |it: &&Equivalent| it.expected.contains(&option) && has_option(command, it.actual);
            EQUIVALENTS.iter().find(applies).map(|it| format!("{}, use {}", it.purpose, it.actual))
        }
    }
}

/// Names the commands that do have a long option. A letter can mean too many things for that.
fn commands_with(root: &Command, option: &str) -> Option<String> {
    let owners = root.get_subcommands().filter(|command| option.starts_with("--") && has_option(command, option));
    let names: Vec<_> = owners.map(Command::get_name).collect();
    (!names.is_empty()).then(|| format!("the commands that have it are: {}", names.join(", ")))
}
