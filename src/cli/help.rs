//! The layout of the help. The top level lists the commands by what people want to do, where clap has only one list.
//! A command's own options come before those that it shares with others.

use clap::{Arg, Command};

use super::style::{HEADING, LITERAL};
use super::{capture, filters, input, search};

/// The headings of the options that many commands have, in the order in which they end each command's help.
const SHARED_HEADINGS: [&str; 4] = [search::HEADING, filters::HEADING, input::HEADING, capture::HEADING];

/// The commands that serve one purpose, each with a summary that fits on a line of 80 columns.
struct Group {
    heading: &'static str,
    commands: &'static [(&'static str, &'static str)],
}

const GROUPS: &[Group] = &[
    Group {
        heading: "Get a recording, and check it",
        commands: &[
            ("record", "Record trace or tracepoints on this machine"),
            ("info", "Say what a recording holds, needs and has lost"),
            ("archive", "Pack a recording with its binaries"),
            ("buildid-list", "List its build IDs, as `perf buildid-list` does"),
            ("dump", "List its records and trace packets"),
        ],
    },
    Group {
        heading: "See what ran",
        commands: &[
            ("script", "Print instructions and branches, as `perf script` does"),
            ("postmortem", "Show how each thread ended: the fault and the steps before it"),
            ("calls", "List calls with their times, or find the slowest"),
            ("report", "Count exactly, by function, line or thread"),
            ("annotate", "Show a function's source and disassembly with counts"),
            ("export", "Write a timeline, a flame graph or coverage"),
        ],
    },
    Group {
        heading: "Test for regressions",
        commands: &[
            ("diff", "Compare two recordings' counts, or find where they part"),
            ("ran", "Say by the exit status whether a function ran"),
        ],
    },
    Group {
        heading: "Optimise a build",
        commands: &[
            ("profile", "Write an exact profile for clang, GCC or BOLT"),
            ("merge", "Add up profiles"),
            ("inject", "Write samples into a new perf.data, as `perf inject` does"),
        ],
    },
    Group { heading: "Set up", commands: &[("generate", "Write manual pages or shell completions")] },
];

/// The help in the form of clap's template, which fills in what stands in braces.
pub fn template() -> String {
    let mut text = String::from("{about}\n\n{usage-heading} {usage}\n\n");
    for Group { heading, commands } in GROUPS {
        text += &format!("{HEADING}{heading}:{HEADING:#}\n");
        for (name, summary) in *commands {
            text += &format!("  {LITERAL}{name:12}{LITERAL:#}  {summary}\n");
        }
    }
    text + "\n`csdecode COMMAND --help` lists a command's options, and -V prints the version.{after-help}"
}

/// Puts each command's shared options after its own.
pub fn with_shared_options_last(root: Command) -> Command {
    root.mut_subcommands(|mut command| {
        for heading in SHARED_HEADINGS {
            let shared = command.get_arguments().filter(|option| option.get_help_heading() == Some(heading));
            for id in Vec::from_iter(shared.map(|option| option.get_id().clone())) {
                // clap lists headings as they first occur, and moves an option that is changed to the end.
                command = command.mut_arg(id, |option| option);
            }
        }
        command
    })
}

/// The commands as `--help` shows them.
pub fn laid_out(root: Command) -> Command {
    with_shared_options_last(root).mut_subcommands(|command| command.mut_args(with_values_in_its_help))
}

/// Lists what each value of an option means. Left to that, clap gives every option of the command three lines.
fn with_values_in_its_help(option: Arg) -> Arg {
    let values = option.get_possible_values();
    let width = values.iter().map(|value| value.get_name().len()).max().unwrap_or(0);
    let lines = values.iter().filter_map(|value| {
        Some(format!("\n  {LITERAL}{:width$}{LITERAL:#}  {}", value.get_name(), value.get_help()?))
    });
    let list: String = lines.collect();
    if list.is_empty() {
        return option;
    }
    let help = format!("{}{list}", option.get_help().cloned().unwrap_or_default());
    option.help(help).hide_possible_values(true)
}
