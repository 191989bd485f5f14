//! A file per command: parse arguments, wire the parts, report.

mod annotate;
mod archive;
mod call_choice;
mod calls;
mod capture;
mod choices;
mod clock;
mod command_line;
mod coverage;
mod diff;
mod dump;
mod export;
mod filters;
mod generate;
mod help;
mod info;
mod inject;
mod input;
mod itrace;
mod lists;
mod outcome;
mod overwrite;
mod perf;
mod postmortem;
mod profile;
mod progress;
mod ran;
mod record;
mod report;
mod report_events;
mod script;
mod search;
mod sources;
mod style;
mod times;
mod unknown;
mod values;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::search::SearchArgs;

/// Records and decodes processor trace: Arm CoreSight and Intel PT.
#[derive(Parser)]
#[command(name = "csdecode", version, max_term_width = 110, args_override_self = true)]
#[command(help_template = help::template(), styles = style::HELP)]
#[command(after_help = "Example:\n  csdecode script -i perf.data --itrace=i4 | head")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    search: SearchArgs,

    /// Accepted for perf's sake; there is no pager
    #[arg(long, hide = true)]
    no_pager: bool,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Script(WithSearch<script::Args>),
    Info(WithSearch<info::Args>),
    Report(WithSearch<report::Args>),
    Calls(WithSearch<calls::Args>),
    Postmortem(WithSearch<postmortem::Args>),
    Export(WithSearch<export::Args>),
    Annotate(WithSearch<annotate::Args>),
    Diff(WithSearch<diff::Args>),
    Ran(WithSearch<ran::Args>),
    Archive(WithSearch<archive::Args>),
    Profile(WithSearch<profile::Args>),
    Merge(WithSearch<profile::merge::Args>),
    Inject(WithSearch<inject::Args>),
    Dump(WithSearch<dump::Args>),
    BuildidList(WithSearch<perf::build_ids::Args>),
    Generate(generate::Args),
}

// A command that reads binaries. A doc comment here would become the help of each.
#[derive(clap::Args)]
struct WithSearch<A: clap::Args> {
    #[command(flatten)]
    args: A,

    #[command(flatten)]
    search: SearchArgs,
}

impl<A: clap::Args> WithSearch<A> {
    fn run(self, earlier: SearchArgs, run: fn(&A, &SearchArgs) -> Result<()>) -> Result<()> {
        let mut search = self.search.after(earlier);
        let _unpacked = search.unpack_cache()?;
        search.note_absent_folders();
        run(&self.args, &search)
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    crate::platform::own_the_process();
    run(std::env::args_os())
}

pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments = Vec::from_iter(arguments);
    let Cli { mut command, search, .. } = match Cli::try_parse_from(&arguments) {
        Ok(parsed) => parsed,
        Err(error) => return command_line::conclude_unparsed(error, Cli::command(), &arguments),
    };
    let overridden = command_line::overridden_inputs(Cli::command(), &arguments);
    match &mut command {
        Command::Export(export) if export.args.sums_recordings() => export.args.more_inputs.extend(overridden),
        _ => command_line::note_ignored(&overridden),
    }
    outcome::exit_code(match command {
        Command::Inject(command) => command.run(search, inject::run),
        Command::Script(command) => command.run(search, script::run),
        Command::Merge(command) => command.run(search, profile::merge::run),
        Command::Record(args) => record::run(&args, &search),
        Command::Profile(command) => command.run(search, profile::run),
        Command::Report(command) => command.run(search, report::run),
        Command::Calls(command) => command.run(search, calls::run),
        Command::Postmortem(command) => command.run(search, postmortem::run),
        Command::Info(command) => command.run(search, info::run),
        Command::Export(command) => command.run(search, export::run),
        Command::Dump(command) => command.run(search, dump::run),
        Command::Annotate(command) => command.run(search, annotate::run),
        Command::Diff(command) => command.run(search, diff::run),
        Command::Ran(command) => command.run(search, ran::run),
        Command::Archive(command) => command.run(search, archive::run),
        Command::BuildidList(command) => command.run(search, perf::build_ids::run),
        Command::Generate(args) => generate::run(&args, Cli::command()),
    })
}
