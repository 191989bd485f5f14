//! A progress bar for long runs whose output goes elsewhere than the terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::input::Recording;

/// A run that is over sooner shows no bar.
const DELAY: Duration = Duration::from_millis(700);

pub enum Progress {
    Off,
    Waiting { until: Instant, total: u64, done: u64 },
    Shown { bar: ProgressBar, done: u64 },
}

impl Progress {
    pub fn new(recording: &Recording) -> Self {
        if !io::stderr().is_terminal() || io::stdout().is_terminal() {
            return Self::Off;
        }
        Self::after(DELAY, recording)
    }

    fn after(delay: Duration, recording: &Recording) -> Self {
        let total = recording.fragments.iter().map(|fragment| fragment.len() as u64).sum();
        Self::Waiting { until: Instant::now() + delay, total, done: 0 }
    }

    /// `done` counts bytes of trace. It is called at every turn, and costs nothing unless that changed.
    pub fn update(&mut self, done: u64) {
        let (Self::Waiting { done: known, .. } | Self::Shown { done: known, .. }) = self else { return };
        if std::mem::replace(known, done) == done {
            return;
        }
        match self {
            Self::Waiting { until, total, .. } if Instant::now() >= *until => {
                let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
                let bar = ProgressBar::new(*total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
                let bar = bar.with_position(done).with_finish(ProgressFinish::AndClear);
                // The estimate would take what was done during the delay for the work of an instant.
                bar.tick();
                bar.reset_eta();
                *self = Self::Shown { bar, done };
            }
            Self::Shown { bar, .. } => bar.set_position(done),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::OpenOptions;
    use crate::workers::Workers;

    fn sort() -> crate::Recording {
        OpenOptions::new().symfs("fixtures/sort/sysroot").open("fixtures/sort/perf.data").unwrap()
    }

    #[test]
    fn no_bar_shows_during_the_delay() {
        let mut progress = Progress::after(Duration::from_secs(1 << 20), &sort().0.recording);
        progress.update(1);
        assert!(matches!(progress, Progress::Waiting { .. }));
    }

    #[test]
    fn the_bar_follows_what_was_drained_and_is_full_only_at_the_end() {
        let trace = sort().0;
        let mut drain = trace.drain(Workers::INLINE, trace.natural_order());
        let (mut progress, mut left) = (Progress::after(Duration::ZERO, &trace.recording), Vec::new());
        while drain.turn(|turn| turn.count()).is_some() {
            progress.update(drain.supply().bytes_done());
            if let Progress::Shown { bar, .. } = &progress {
                left.push(bar.length().unwrap() - bar.position());
            }
        }
        assert_eq!(left.pop(), Some(0));
        assert!(
            left.len() > 1 && !left.contains(&0) && left.is_sorted_by(|earlier, later| earlier >= later),
            "{left:?}"
        );
    }
}
