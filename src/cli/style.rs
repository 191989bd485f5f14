//! The colours of the help and of messages. They show only on a terminal, and not under `NO_COLOR`.

use std::io;

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style, Styles};

pub const HEADING: Style = AnsiColor::Green.on_default().bold();
/// Commands and options, which are typed as they stand.
pub const LITERAL: Style = AnsiColor::Cyan.on_default().bold();
/// A message after which the run goes on.
pub const NOTE: Style = AnsiColor::Yellow.on_default().bold();
/// The message that ends a run.
pub const FAILURE: Style = AnsiColor::Red.on_default().bold();

/// The same colours, for what clap prints.
pub const HELP: Styles = Styles::styled().header(HEADING).usage(HEADING).literal(LITERAL).error(FAILURE);

/// `style` if standard error takes colours, and otherwise a style that prints nothing.
pub fn for_stderr(style: Style) -> Style {
    if AutoStream::auto(io::stderr()).current_choice() == ColorChoice::AlwaysAnsi { style } else { Style::new() }
}
