//! simpleperf's options that leave processes out of a profile.

use regex::Regex;

use crate::base::Pid;
use crate::input::Recording;

/// The names of the recorders, for a recording that does not say which process made it.
const RECORDERS: [&str; 2] = ["perf", "simpleperf"];

#[derive(clap::Args)]
pub struct ExclusionArgs {
    /// Leave out the process that made the recording
    #[arg(long)]
    exclude_perf: bool,

    /// Leave out the processes whose name matches, with all their threads; may be repeated
    #[arg(long, value_name = "REGEX")]
    exclude_process_name: Vec<Regex>,
}

impl ExclusionArgs {
    pub fn is_empty(&self) -> bool {
        !self.exclude_perf && self.exclude_process_name.is_empty()
    }

    /// The test of whether a process of the recording, with its name, is left out.
    pub fn test(&self, recording: &Recording) -> impl Fn(Pid, &str) -> bool + use<'_> {
        let stated = recording.perf.as_ref().and_then(|perf| perf.features.simpleperf_value("recording_process"));
        let recorder = stated.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).map(Pid);
        move |pid, name| {
            let is_recorder = recorder.map_or_else(|| RECORDERS.contains(&name), |recorder| recorder == pid);
            self.exclude_perf && is_recorder || self.exclude_process_name.iter().any(|regex| regex.is_match(name))
        }
    }
}
