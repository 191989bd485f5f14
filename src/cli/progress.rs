//! A progress bar for long runs whose output goes elsewhere than the terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A run that is over sooner shows no bar.
const DELAY: Duration = Duration::from_millis(700);

enum Progress {
    Waiting { until: Instant, total: u64 },
    Shown(ProgressBar),
}

/// Starts to watch a decode of `total` bytes of trace.
pub fn watch(total: u64) -> Box<dyn FnMut(u64)> {
    if !io::stderr().is_terminal() || io::stdout().is_terminal() {
        return Box::new(|_| {});
    }
    let mut progress = Progress::Waiting { until: Instant::now() + DELAY, total };
    Box::new(move |done| progress.update(done, Instant::now()))
}

impl Progress {
    fn update(&mut self, done: u64, now: Instant) {
        match *self {
            Self::Waiting { until, total } if now >= until => {
                let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
                let bar = ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
                let bar = bar.with_position(done).with_finish(ProgressFinish::AndClear);
                // The estimate would take what was done during the delay for the work of an instant.
                bar.tick();
                bar.reset_eta();
                *self = Self::Shown(bar);
            }
            Self::Waiting { .. } => {}
            Self::Shown(ref bar) => bar.set_position(done),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_shows_only_after_the_delay() {
        let start = Instant::now();
        let mut progress = Progress::Waiting { until: start + DELAY, total: 100 };
        progress.update(10, start);
        assert!(matches!(progress, Progress::Waiting { .. }));
        progress.update(20, start + DELAY);
        progress.update(30, start + DELAY);
        assert!(matches!(progress, Progress::Shown(bar) if bar.position() == 30 && bar.length() == Some(100)));
    }
}
