//! Runs the `console` blocks of the README and of `docs/`, and compares their output with what the pages show.
//!
//! A line that starts with `$ ` is a command for `sh`, continued while its lines end in `\` or `|`. The lines after it
//! are its standard output and standard error. `UPDATE_EXPECTED=1` rewrites them. A lone `cd` holds for the page.
#![cfg(unix)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::cast::assert_same_lines;
use crate::command::{CSDECODE, Outcome, PATIENCE, fixtures};

/// Stands in for the top of the repository, so that a page's commands can write files and read them again.
struct Workspace {
    top: TempDir,
    current: PathBuf,
}

impl Workspace {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        copy_folder(&fixtures(), &folder.path().join("fixtures"));
        Self { current: folder.path().to_owned(), top: folder }
    }

    fn run(&mut self, script: &str) -> String {
        if let Some(folder) = script.strip_prefix("cd ").filter(|folder| !folder.contains(' ')) {
            self.current.push(folder);
            return String::new();
        }
        let (folder, inherited) = (self.top.path(), env::var_os("PATH").unwrap_or_default());
        let path = Path::new(CSDECODE).parent().map(Path::to_owned).into_iter().chain(env::split_paths(&inherited));
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec 2>&1\n{script}")).current_dir(&self.current).env_clear();
        shell.env("PATH", env::join_paths(path).unwrap()).env("HOME", folder).env("TMPDIR", folder).env("LC_ALL", "C");
        let outcome = Outcome::from(assert_cmd::Command::from_std(shell).timeout(PATIENCE).output().unwrap());
        // A page may show a failure, but a command that the shell cannot run shows nothing about csdecode.
        assert!(matches!(outcome.status, Some(0..=2)), "{script}\n{outcome:?}");
        outcome.stdout
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// The page with each command's present output. Blanks at the ends of lines are dropped, as editors drop them.
fn refreshed(page: &str) -> Vec<String> {
    let (mut workspace, mut fresh, mut is_in_block) = (Workspace::new(), Vec::new(), false);
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        if line.starts_with("```") || !is_in_block {
            is_in_block = line == "```console";
            fresh.push(line.to_owned());
        } else if line.starts_with("$ ") {
            let mut command = line.to_owned();
            while command.ends_with(['\\', '|']) {
                command = format!("{command}\n{}", lines.next().expect("the command has an end"));
            }
            fresh.extend(command.lines().map(str::to_owned));
            fresh.extend(workspace.run(&command[2..]).lines().map(|line| line.trim_end().to_owned()));
        }
    }
    fresh
}

fn pages() -> Vec<PathBuf> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [top, &top.join("docs")].map(|folder| fs::read_dir(folder).unwrap()).into_iter().flatten();
    let paths = files.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn the_manual_shows_what_its_commands_print() {
    let pages = pages().into_iter().map(|path| (fs::read_to_string(&path).unwrap(), path));
    let pages: Vec<_> = pages.filter(|(text, _)| text.contains("```console")).collect();
    assert!(!pages.is_empty(), "no page has a console block");
    for (text, path) in pages {
        let (fresh, shown) = (refreshed(&text), text.lines().map(str::to_owned).collect::<Vec<_>>());
        if env::var_os("UPDATE_EXPECTED").is_some() {
            fs::write(path, fresh.join("\n") + "\n").unwrap();
        } else {
            assert_same_lines(&fresh, &shown, &path.display().to_string());
        }
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.trim().chars().filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere_and_the_readme_links_every_page() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: &str| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted)
            };
            if !target.exists() || found.get(2).is_some_and(|wanted| !has_heading(wanted.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
        let name = page.file_name().unwrap().to_str().unwrap();
        if page.parent().unwrap().ends_with("docs")
            && !include_str!("../../README.md").contains(&format!("docs/{name}"))
        {
            broken.push(format!("README.md has no link to {name}"));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn stale_output_is_replaced_and_other_blocks_are_left_alone() {
    let page = "```sh\n$ echo no\n```\n```console\n$ echo a \\\n b > kept\nstale\n$ cat kept; echo c >&2\n```\ntext";
    let fresh = "```sh\n$ echo no\n```\n```console\n$ echo a \\\n b > kept\n$ cat kept; echo c >&2\na b\nc\n```\ntext";
    assert_eq!(refreshed(page).join("\n"), fresh);
}
