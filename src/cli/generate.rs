//! `csdecode generate`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use super::input::shown;
use crate::output::write_whole;
use crate::platform::raw_stdout;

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
            raw_stdout()?.write_all(&script).context("cannot write the output")
        }
        What::Man { folder } => {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", shown(folder)))?;
            root = root.disable_help_subcommand(true);
            root.build();
            let mut commands = vec![&root];
            while let Some(command) = commands.pop() {
                let page =
                    clap_mangen::Man::new(command.clone()).source(concat!("csdecode ", env!("CARGO_PKG_VERSION")));
                let path = folder.join(page.get_filename());
                write_whole(&path, |out| page.render(out))?;
                commands.extend(command.get_subcommands());
            }
            Ok(())
        }
    }
}
