//! Compares output with every file in `fixtures/*/expected`. The first line of each is its command.
//!
//! `UPDATE_EXPECTED=1` rewrites the files whose command is csdecode's. Those of perf come from the fixture generator.

use std::path::{Path, PathBuf};
use std::{fs, panic};

use crate::cast::assert_same_lines;
use crate::command::{Recorded, fixtures};

struct Transcript {
    path: PathBuf,
    arguments: String,
    output: String,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn transcripts_of(program: &str) -> Vec<Transcript> {
    let read = |path: PathBuf| {
        let mut bytes = fs::read(&path).unwrap();
        if path.extension().is_some_and(|extension| extension == "zst") {
            bytes = zstd::decode_all(bytes.as_slice()).unwrap();
        }
        let text = String::from_utf8(bytes).unwrap();
        let (command, output) = text.split_once('\n').unwrap_or((&text, ""));
        assert!(command.starts_with("$ perf ") || command.starts_with("$ csdecode "), "{path:?} has no command");
        let arguments = command.strip_prefix(&format!("$ {program} "))?.to_owned();
        Some(Transcript { path, arguments, output: output.to_owned() })
    };
    let files = entries(&fixtures()).into_iter().flat_map(|fixture| entries(&fixture.join("expected")));
    let transcripts: Vec<_> = files.filter_map(read).collect();
    assert!(!transcripts.is_empty(), "no output of {program} was found");
    transcripts
}

impl Transcript {
    fn rerun(&self) -> String {
        let fixture = self.path.ancestors().nth(2).unwrap();
        Recorded::Fixture(fixture.to_owned()).run(&self.arguments).clean().stdout
    }

    fn check(&self) {
        let lines = |text: &str| text.split_inclusive('\n').map(str::to_owned).collect::<Vec<_>>();
        assert_same_lines(&lines(&self.rerun()), &lines(&self.output), &self.path.display().to_string());
    }
}

/// Checks every transcript before it fails, so that one difference does not hide the others.
fn check_all(transcripts: &[Transcript]) {
    let differs = |transcript: &&Transcript| panic::catch_unwind(|| transcript.check()).is_err();
    let failed: Vec<_> = transcripts.iter().filter(differs).map(|transcript| &transcript.path).collect();
    assert!(failed.is_empty(), "{} of {} files differ, as shown above: {failed:#?}", failed.len(), transcripts.len());
}

#[test]
fn output_is_the_same_as_perfs() {
    check_all(&transcripts_of("perf"));
}

#[test]
fn output_is_the_same_as_before() {
    let transcripts = transcripts_of("csdecode");
    if std::env::var_os("UPDATE_EXPECTED").is_none() {
        return check_all(&transcripts);
    }
    for transcript in transcripts {
        fs::write(&transcript.path, format!("$ csdecode {}\n{}", transcript.arguments, transcript.rerun())).unwrap();
    }
}
