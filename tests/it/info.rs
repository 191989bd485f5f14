//! `csdecode info` says what a recording holds, what is lost and what to do, to people and to scripts.

use serde_json::{Value, json};

use crate::cast::{APP, LIBRARY, caller, kernel_time, spinner, two_cpus};
use crate::command::Recorded;
use crate::support::frames::frames;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, Unit};

fn facts(recorded: &Recorded) -> Value {
    serde_json::from_str(&recorded.run("info --symfs sysroot --json").clean().stdout).unwrap()
}

/// The values under `keys` in each object of a list.
fn columns(list: &Value, keys: &[&str]) -> Value {
    let row = |object: &Value| keys.iter().map(|key| object.get(key).cloned().unwrap_or_default()).collect::<Value>();
    list.as_array().unwrap().iter().map(row).collect()
}

/// Each of `expected` starts a line of the text.
#[track_caller]
fn assert_shows(recorded: &Recorded, expected: &[&str]) {
    let lines = recorded.run("info --symfs sysroot").clean().lines();
    for start in expected {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start:?} is not in {lines:#?}");
    }
}

/// CPU 0 runs 6 instructions in 3 branches of `/bin/app`, and CPU 1 runs 36 in 9 of `/lib/spin.so`.
fn two_binaries() -> Story {
    let (app, library, mut story) = (caller(), spinner(LIBRARY, "spin", 4), two_cpus(kernel_time()));
    story.launch(1, "app", &app).load(1, "/lib/spin.so", &library);
    story.cpu(0).thread(1).run(&app.start("main").blocks(3)).leave();
    story.cpu(1).thread(1).run(&library.start("spin").blocks(9)).leave();
    story
}

#[test]
fn a_sound_recording_is_described_by_cpu_and_by_binary() {
    let recorded = two_binaries().record();
    let facts = facts(&recorded);
    assert_eq!([&facts["recording"]["recorder"], &facts["trace"]["time"]], ["perf", "kernel"]);
    assert_eq!(
        ["instructions", "branches", "lost_branches", "fragments"].map(|key| &facts["trace"][key]),
        [42, 12, 0, 2]
    );
    assert_eq!(
        columns(&facts["units"], &["cpu", "protocol", "trace_id", "instructions", "options"]),
        json!([
            [0, "ETMv4", 0x10, 6, ["contextid1", "timestamp"]],
            [1, "ETMv4", 0x12, 36, ["contextid1", "timestamp"]]
        ])
    );
    assert_eq!(
        columns(&facts["binaries"], &["name", "found", "instructions", "branches"]),
        json!([["/lib/spin.so", "sysroot/lib/spin.so", 36, 9], ["/bin/app", "sysroot/bin/app", 6, 3]])
    );
    assert_eq!([&facts["losses"], &facts["advice"], &facts["why_empty"]], [&json!([]), &json!([]), &Value::Null]);
    assert_shows(
        &recorded,
        &[
            "Decoded 42 instructions",
            "1 ETMv4 0x12 36 contextid1,timestamp",
            "75.0% 9 0 36 0 /lib/spin.so sysroot/lib/spin.so",
            "Nothing was lost.",
        ],
    );
    recorded.run("info --symfs sysroot --strict").clean();
}

#[test]
fn a_missing_binary_has_its_share_its_build_id_and_a_remedy() {
    let mut story = two_binaries();
    story.files.remove("/lib/spin.so");
    let recorded = story.record();
    let facts = facts(&recorded);
    let id: String = spinner(LIBRARY, "spin", 4).build_id().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        columns(&facts["binaries"], &["name", "build_id", "found", "problem", "lost_branches"])[0],
        json!(["/lib/spin.so", id, null, "not found", 9])
    );
    assert_eq!(
        columns(&facts["losses"], &["cause", "binary", "branches"]),
        json!([["missing-code", "/lib/spin.so", 9]])
    );
    assert_shows(
        &recorded,
        &[
            &format!("75.0% 0 9 0 0 /lib/spin.so MISSING (build ID {id}): not found"),
            "- put the traced machine's copy at its path under the --symfs folder",
            "- `csdecode script --itrace=e`",
        ],
    );
    assert!(recorded.run("info --symfs sysroot --strict").exits(1).stdout.contains("MISSING"));
}

#[test]
fn losses_are_counted_by_cause() {
    let (app, mut story) = (caller(), Story::default());
    let round = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round).overflow().run(&round).overflow().run(&round);
    story.cpu(0).pause().thread(2).run(&round);
    let losses = columns(&facts(&story.record())["losses"], &["cause", "branches"]);
    assert_eq!(losses, json!([["unknown-thread", 3], ["overflow", 0]]));
    assert_shows(&story.record(), &["- - 2 overflow the trace unit overflowed"]);
}

#[test]
fn bytes_under_an_id_that_nobody_declared_are_counted() {
    let mut story = Story::default();
    story.launch(1, "app", &caller()).fragment(0, &frames(&[(0x33, &[0xf7; 200])]), 0);
    let recorded = story.record();
    let facts = facts(&recorded);
    let sources = columns(&facts["sources"], &["trace_id", "kind", "bytes"]);
    assert!(sources.as_array().unwrap().contains(&json!([0x33, "undeclared", 200])), "{sources}");
    assert_eq!(columns(&facts["losses"], &["cause"]), json!([["undeclared-id"]]));
    assert_shows(&recorded, &["0 0x33 200 undeclared", "the frames hold no bytes under the trace ID of any CPU"]);
    recorded.script("").exits(1).mentions("0x33").mentions("no bytes under the trace ID");
}

#[test]
fn the_stage_that_gave_nothing_is_named() {
    let why_empty = |story: &mut Story| facts(&story.record())["why_empty"].as_str().unwrap().to_owned();
    let mut story = Story::default();
    assert!(why_empty(story.launch(1, "app", &caller())).contains("no AUX data"));
    let atoms = frames(&[(story.trace_id(0), &[0xf7; 200])]);
    assert!(why_empty(story.fragment(0, &atoms, 0)).contains("no sync point"));
    story.cpu(0).thread(1).run(&caller().start("main").blocks(3));
    story.files.clear();
    assert!(why_empty(&mut story).contains("none of the code"));
}

#[test]
fn the_mode_and_the_units_options_are_given() {
    let unit = Unit { protocol: Protocol::Ete, return_stack: true, cycle_counts: true, ..Unit::default() };
    let mut story = Story::new(Setup { unit, per_thread: Some(1), ..Setup::default() });
    story.launch(1, "app", &caller()).cpu(0).thread(1).run(&caller().start("main").blocks(3));
    let facts = facts(&story.record());
    assert_eq!(facts["recording"]["mode"], "per-thread");
    assert_eq!(
        columns(&facts["units"], &["protocol", "options"]),
        json!([["ETE", ["contextid1", "cycacc", "retstack"]]])
    );
}

#[test]
fn a_binarys_name_stays_text() {
    let (app, mut story) = (spinner(APP, "main", 2), Story::default());
    story.exec(1, "app").load(1, "/bin/a\x1b[2J\nb", &app).cpu(0).thread(1).run(&app.start("main").blocks(1));
    story.files.clear();
    let recorded = story.record();
    let outputs = [recorded.run("info").stdout, recorded.script("--itrace=e").stdout, recorded.script("").stderr];
    for output in outputs {
        assert!(output.contains("/bin/a\\x1b[2J\\x0ab") && !output.contains('\x1b'), "{output}");
    }
}
