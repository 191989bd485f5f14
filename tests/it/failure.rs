//! Exit statuses and messages when the job cannot be done, and conduct in a pipeline.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::cast::{APP, caller, ips, spinner};
use crate::command::{Outcome, Recorded};
use crate::support::frames::frames;
use crate::support::story::Story;

fn one_round() -> Story {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(3));
    story
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
fn fails_with(outcome: Outcome, status: i32, text: &str) -> Outcome {
    assert_eq!(outcome.stdout, "");
    outcome.exits(status).mentions(text)
}

#[test]
fn a_missing_input_is_named() {
    fails_with(one_round().record().script("-i absent.data"), 1, "absent.data");
}

#[test]
fn a_file_that_is_no_recording_is_named_as_such() {
    let recorded = one_round().record();
    for contents in [&b"Some notes, long enough for a header. ".repeat(8)[..], &caller().elf()] {
        fails_with(recorded.put("notes", contents).script("-i notes"), 1, "notes").mentions("perf.data");
    }
    fails_with(recorded.put("nothing", b"").script("-i nothing"), 1, "empty");
}

#[test]
fn a_folder_that_is_no_recording_is_named_as_a_directory() {
    fails_with(one_round().record().script("-i sysroot"), 1, "directory");
}

#[test]
fn a_recording_without_trace_says_so() {
    fails_with(Story::default().launch(1, "app", &caller()).record().script(""), 1, "no trace");
}

#[test]
fn trace_without_a_sync_says_so() {
    let mut story = Story::default();
    let atoms = frames(&[(story.trace_id(0), &[0xf7; 200])]);
    fails_with(story.launch(1, "app", &caller()).fragment(0, &atoms, 0).record().script(""), 1, "sync");
}

#[test]
fn a_missing_binary_is_named_with_its_build_id_and_a_way_to_find_it() {
    let outcome = one_round().record().run("script");
    fails_with(outcome, 1, "/bin/app").mentions(&hex(&caller().build_id())).mentions("--sym");
}

#[test]
fn a_binary_is_found_in_the_build_id_cache() {
    let (app, recorded) = (caller(), one_round().record());
    let id = hex(&app.build_id());
    let cache = |name: &str| {
        let entry = recorded.folder().join(name).join(".build-id").join(&id[..2]).join(&id[2..]);
        fs::create_dir_all(&entry).unwrap();
        fs::write(entry.join("elf"), app.elf()).unwrap();
    };
    let finds_it = |command: &str| {
        let lines = recorded.run(&format!("{command} --itrace=i1i -F ip")).clean().lines();
        assert_eq!(lines, ips(&app.start("main").blocks(3)));
    };
    cache("elsewhere");
    finds_it("script --buildid-dir elsewhere");
    finds_it("--buildid-dir elsewhere script");
    cache(".debug");
    finds_it("script -f");
}

#[test]
fn a_run_without_samples_says_why() {
    let outcome = one_round().record().script("--itrace=i1000i").exits(0).mentions("period");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_wrong_command_line_is_refused_by_name() {
    let recorded = one_round().record();
    for (arguments, culprit) in [
        ("--gen-script python", "--gen-script"),
        ("-F ip,nonsense", "nonsense"),
        ("--itrace=i4w", "w"),
        ("--itrace=i4parsecs", "--itrace"),
        ("-j many", "many"),
    ] {
        fails_with(recorded.script(arguments), 2, culprit);
    }
    fails_with(recorded.run("scripts"), 2, "scripts");
}

/// A recording of 10^11 instructions, whose samples would take hours to print.
fn endless() -> Recorded {
    const TWENTY_FOUR_TAKEN: u8 = 0xd4;
    let app = spinner(APP, "main", 4000);
    let mut story = Story::default();
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(1)).raw(&[TWENTY_FOUR_TAKEN; 1 << 10]);
    let fragment = story.drain(&[0]);
    for _ in 0..1 << 10 {
        story.fragment(0, &fragment, 0);
    }
    story.record()
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let recorded = endless();
    for jobs in [1, 4] {
        let mut command =
            recorded.command(&format!("script --symfs sysroot --itrace=i1i -F ip --piece-size 999 -j{jobs}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(first.trim(), "400000");
        Outcome::from(child.wait_with_output().unwrap()).clean();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    for recorded in [one_round().record(), endless()] {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let output =
            recorded.command("script --symfs sysroot --itrace=i1i --piece-size 999").stdout(full).output().unwrap();
        fails_with(output.into(), 1, "No space left");
    }
}
