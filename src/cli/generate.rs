//! `csdecode generate`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::choices::{self, Choice};
use super::input::shown;
use super::{help, itrace};
use crate::output::Destination;

const EXIT_STATUSES: &[Choice] = &[
    ("0", "the job was done, perhaps with losses that standard error names"),
    ("1", "it could not be done; with --strict, also any loss"),
    ("2", "the command line is wrong"),
];

/// Write the manual pages, or a shell's completions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  csdecode generate man ~/.local/share/man/man1
  csdecode generate completions bash > ~/.local/share/bash-completion/completions/csdecode")]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Write a manual page for csdecode and for each command
    Man {
        /// The folder to write into, which is made if need be
        folder: PathBuf,
    },
    /// Print the script that completes csdecode's arguments
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

pub fn run(args: &Args, mut root: Command) -> Result<()> {
    match &args.what {
        What::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut root, "csdecode", &mut script);
            Ok(Destination::print(script)?)
        }
        What::Man { folder } => {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", shown(folder)))?;
            root = help::with_shared_options_last(root).disable_help_subcommand(true);
            root.build();
            let mut commands = vec![&root];
            while let Some(command) = commands.pop() {
                // clap_mangen would put the examples under the heading EXTRA.
                let page = Man::new(command.clone().after_help(None));
                let page = page.source(concat!("csdecode ", env!("CARGO_PKG_VERSION")));
                let path = folder.join(page.get_filename());
                Destination::write_whole(&path, |out| {
                    page.render(out).and_then(|()| closing_sections(command).to_writer(out))
                })?;
                commands.extend(command.get_subcommands());
            }
            Ok(())
        }
    }
}

/// What a reader of the manual page cannot ask for with `?`, and the examples.
fn closing_sections(command: &Command) -> Roff {
    let mut roff = Roff::new();
    let takes = |option: &str| command.get_arguments().any(|argument| argument.get_id() == option);
    let fields: Vec<_> = choices::fields().collect();
    let lists = [
        ("ITRACE LETTERS", takes("itrace"), itrace::OPTIONS),
        ("FIELDS", takes("fields"), &fields),
        ("EXIT STATUS", true, EXIT_STATUSES),
    ];
    for (heading, _, choices) in lists.into_iter().filter(|&(_, applies, _)| applies) {
        roff.control("SH", [heading]);
        for &(name, meaning) in choices {
            roff.control("TP", []).text([bold(name)]).text([roman(meaning)]);
        }
    }
    if let Some(examples) = command.get_after_help() {
        roff.control("SH", ["EXAMPLES"]).control("nf", []);
        for example in examples.to_string().lines().skip(1) {
            roff.text([roman(example.trim())]);
        }
        roff.control("fi", []);
    }
    roff
}
