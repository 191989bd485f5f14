//! Exit statuses and messages when the job cannot be done, and conduct in a pipeline.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::cast::{APP, LIBRARY, caller, ips, spinner, two_cpus};
use crate::command::{Outcome, Recorded};
use crate::support::frames::frames;
use crate::support::story::Story;
use crate::support::trace::Unit;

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
    let recorded = one_round().record();
    for (arguments, reason) in [
        ("--itrace=i1000i", "the period of 1000 is too long for the 6 instructions"),
        ("--itrace=i1is10", "after the 10 that --itrace skips"),
        ("--itrace=i1i --tid 7", "nothing matched --tid"),
    ] {
        fails_with(recorded.script(arguments), 0, reason);
        fails_with(recorded.script(&format!("{arguments} --strict")), 0, reason);
    }

    let (app, mut story) = (spinner(APP, "main", 3), two_cpus(Unit::default()));
    story.launch(1, "app", &app);
    for cpu in [0, 1] {
        story.cpu(cpu).thread(1).run(&app.start("main").blocks(2));
    }
    fails_with(story.record().script("--itrace=i10i"), 0, "too long for the instructions of any one CPU");
}

#[test]
fn a_big_endian_file_is_refused_by_name() {
    let mut file = one_round().data.to_file();
    file[..8].reverse();
    fails_with(one_round().record().put("perf.data", &file).script(""), 1, "big-endian");
}

#[test]
fn trace_of_another_kind_is_named() {
    const AUXTRACE_INFO: u32 = 70;
    for (kind, name) in [(2_u64, "Intel BTS"), (4, "SPE")] {
        let mut story = one_round();
        let (recorded, mut file) = (story.record(), story.data.to_file());
        let words = file.as_chunks_mut::<8>().0;
        let info = words.windows(2).position(|pair| pair[0][..4] == AUXTRACE_INFO.to_le_bytes() && pair[1][0] == 3);
        words[info.unwrap() + 1] = kind.to_le_bytes();
        let outcome = recorded.put("perf.data", &file).script("--show-task-events").mentions(name);
        assert!(outcome.stdout.contains("PERF_RECORD_COMM"), "{outcome:?}");
    }
}

#[test]
fn the_summary_of_many_losses_stays_short() {
    let mut story = one_round();
    for index in 0..20 {
        let library = spinner(LIBRARY + index * 0x1000, "spin", 2);
        story.load(1, &format!("/lib/{index}.so"), &library).cpu(0).pause().run(&library.start("spin").blocks(1));
    }
    story.files.retain(|path, _| path == "/bin/app");
    let summary = story.record().script("--itrace=i1i").exits(0).mentions("14 more losses; `csdecode info`").stderr;
    assert_eq!((summary.lines().count(), summary.matches("--symfs").count()), (7, 1));
}

#[test]
fn strict_turns_a_loss_into_a_failure_in_every_command() {
    let (sound, mut story) = (one_round().record(), one_round());
    story.cpu(0).overflow().run(&caller().start("main").blocks(3));
    let lossy = story.record();
    for command in [
        "script",
        "report",
        "dump --decoded",
        "profile --format bolt",
        "inject --itrace=i1 -o out",
        "export --format folded -o out",
    ] {
        let command = format!("{command} --symfs sysroot");
        sound.run(&format!("{command} --strict")).exits(0);
        lossy.run(&command).exits(0).mentions("overflow");
        lossy.run(&format!("{command} --strict")).exits(1).mentions("overflow").mentions("--strict");
    }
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
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    fails_with(one_round().record().command("--help").stdout(full).output().unwrap().into(), 1, "No space left");
}
