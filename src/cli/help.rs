//! The top-level help, which lists the commands by what people want to do. clap itself has only one list.

use super::style::{HEADING, LITERAL};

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
