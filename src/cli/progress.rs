//! A progress bar for long runs whose output goes elsewhere than the terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::input::Recording;

/// A run that is over sooner shows no bar.
const DELAY: Duration = Duration::from_millis(700);

pub enum Progress {
    Off,
    Waiting { since: Instant, total: u64 },
    Shown(ProgressBar),
}

impl Progress {
    pub fn new(recording: &Recording) -> Self {
        if !io::stderr().is_terminal() || io::stdout().is_terminal() {
            return Self::Off;
        }
        Self::Waiting {
            since: Instant::now(),
            total: recording.fragments.iter().map(|fragment| fragment.len() as u64).sum(),
        }
    }

    /// `done` counts bytes of trace.
    pub fn update(&mut self, done: u64) {
        match self {
            Self::Waiting { since, total } if since.elapsed() >= DELAY => {
                let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
                let bar = ProgressBar::new(*total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
                *self = Self::Shown(bar.with_position(done).with_finish(ProgressFinish::AndClear));
            }
            Self::Shown(bar) => bar.set_position(done),
            _ => {}
        }
    }
}
