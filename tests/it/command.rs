//! Runs `csdecode` on a recording, and looks at what it printed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::support::story::Story;

pub const CSDECODE: &str = env!("CARGO_BIN_EXE_csdecode");
/// Only there so that a hang fails a test rather than stall the run.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A folder with a `perf.data` and a `sysroot`.
pub enum Recorded {
    Temporary(TempDir),
    Fixture(PathBuf),
}

impl Story {
    pub fn record(&mut self) -> Recorded {
        let folder = TempDir::new().unwrap();
        self.write(folder.path()).unwrap();
        Recorded::Temporary(folder)
    }

    /// The lines of a `script` run that must be clean.
    pub fn script(&mut self, arguments: &str) -> Vec<String> {
        self.record().script(arguments).clean().lines()
    }
}

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

impl Recorded {
    pub fn fixture(name: &str) -> Self {
        Self::Fixture(fixtures().join(name))
    }

    pub fn folder(&self) -> &Path {
        match self {
            Self::Temporary(folder) => folder.path(),
            Self::Fixture(folder) => folder,
        }
    }

    /// Writes a file into a temporary recording.
    pub fn put(&self, name: &str, contents: &[u8]) -> &Self {
        assert!(matches!(self, Self::Temporary(_)), "fixtures are read-only");
        fs::write(self.folder().join(name), contents).unwrap();
        self
    }

    /// `csdecode` with `arguments`, split at spaces, in the recording's folder and away from the user's caches.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(CSDECODE);
        command.args(arguments.split_whitespace()).current_dir(self.folder()).env("HOME", self.folder());
        command.env_remove("XDG_CACHE_HOME").env_remove("DEBUGINFOD_CACHE_PATH");
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.run_with_input(arguments, Vec::new())
    }

    pub fn run_with_input(&self, arguments: &str, input: Vec<u8>) -> Outcome {
        let mut command = assert_cmd::Command::from_std(self.command(arguments));
        command.timeout(PATIENCE).write_stdin(input).output().unwrap().into()
    }

    pub fn script(&self, arguments: &str) -> Outcome {
        self.run(&format!("script --symfs sysroot {arguments}"))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "standard error: {}", self.stderr);
        self
    }

    /// Succeeded, with nothing to report.
    #[track_caller]
    pub fn clean(self) -> Self {
        assert_eq!(self.stderr, "");
        self.exits(0)
    }

    #[track_caller]
    pub fn mentions(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in standard error: {}", self.stderr);
        self
    }

    /// Standard output as a JSON value a line.
    pub fn objects(&self) -> Vec<serde_json::Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Standard output, with each line's columns one space apart.
    pub fn lines(&self) -> Vec<String> {
        self.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }
}
