//! A file per command: parse arguments, wire the parts, report.

mod destination;
mod dump;
mod export;
mod generate;
mod info;
mod inject;
mod input;
mod itrace;
mod outcome;
mod profile;
mod progress;
mod replay;
mod report;
mod report_events;
mod script;
mod script_events;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::input::SearchArgs;

/// Decodes Arm CoreSight processor trace from perf, simpleperf and Arm snapshots.
#[derive(Parser)]
#[command(name = "csdecode", version, max_term_width = 110)]
#[command(after_help = "Example:\n  csdecode script -i perf.data --itrace=i4 | head")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Subcommand)]
enum Command {
    Script(script::Args),
    Info(info::Args),
    Report(report::Args),
    Export(export::Args),
    Profile(profile::Args),
    Merge(profile::merge::Args),
    Inject(inject::Args),
    Dump(dump::Args),
    Generate(generate::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    run(std::env::args_os())
}

pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Cli { command, search } = Cli::parse_from(arguments);
    outcome::exit_code(match command {
        Command::Inject(args) => inject::run(&args, &search),
        Command::Script(args) => script::run(&args, &search),
        Command::Merge(args) => profile::merge::run(&args),
        Command::Profile(args) => profile::run(&args, &search),
        Command::Report(args) => report::run(&args, &search),
        Command::Info(args) => info::run(&args, &search),
        Command::Export(args) => export::run(&args, &search),
        Command::Dump(args) => dump::run(&args, &search),
        Command::Generate(args) => generate::run(&args, Cli::command()),
    })
}
