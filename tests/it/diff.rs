//! `diff` counts exactly, and sees through load addresses, interrupts and scheduling.

use std::fs;

use serde_json::{Value, json};

use crate::cast::{APP, LIBRARY, going_to, kernel, spinner, two_cpus, with_kernel};
use crate::command::{Outcome, Recorded};
use crate::support::path::Step;
use crate::support::program::Program;
use crate::support::story::Story;
use crate::support::trace::Unit;

/// `main` calls `work`, whose branch skips `extra` instructions when it is taken. A round is four blocks if not.
fn app(base: u64, extra: usize) -> Program {
    let main = Program::at(base).function("main").call("work").jump("main");
    main.function("work").nops(1).jump_if("done").nops(extra).label("done").ret()
}

fn path(program: &Program, pattern: &str, rounds: usize) -> Vec<Step> {
    program.start("main").deciding(pattern).blocks(4 * rounds)
}

fn story(name: &str, program: &Program, steps: &[Step]) -> Story {
    let mut story = Story::default();
    story.launch(1, name, program).cpu(0).thread(1).run(steps);
    story
}

fn diff(old: &mut Story, new: &mut Story, options: &str) -> Outcome {
    let recorded = old.record();
    let folder = recorded.folder().join("new");
    fs::create_dir(&folder).unwrap();
    new.write(&folder).unwrap();
    recorded.run(&format!("diff perf.data new/perf.data --symdir . {options}"))
}

/// Ten rounds of two builds, in which `work` has 4 and then 5 instructions.
fn builds(new_name: &str, options: &str) -> Outcome {
    let (old, new) = (app(APP, 1), app(APP, 2));
    diff(&mut story("app", &old, &path(&old, "N", 10)), &mut story(new_name, &new, &path(&new, "N", 10)), options)
}

#[test]
fn counts_are_compared_across_builds_even_if_the_binary_was_renamed() {
    for name in ["app", "app2"] {
        let rows = builds(name, "--json").clean().objects();
        let counts = |instructions| json!({"instructions": instructions, "branches": 10, "calls": 0, "entered": 10});
        let work = json!({"type": "function", "sym": "work", "dso": name, "old": counts(40), "new": counts(50), "percent": 25.0});
        assert_eq!(rows[1..], [work]);
        assert_eq!(
            [&rows[0]["old"]["instructions"], &rows[0]["new"]["instructions"], &rows[0]["new"]["calls"]],
            [60, 70, 10]
        );
    }
}

#[test]
fn growth_fails_only_above_the_limit_and_the_floor_never_excuses_the_total() {
    builds("app", "--fail-above 25").clean();
    builds("app", "--fail-above 24.9%").exits(1).mentions("work (+25.00%)");
    builds("app", "--fail-above 20 --floor 50").exits(1);
    builds("app", "--fail-above 20 --floor 51").clean();
    builds("app", "--fail-above 16 --floor 1000").exits(1).mentions("the total (+16.67%)");
    builds("app", "--fail-above 1 --comms typo").exits(1).mentions("nothing matched --comms in either");
    builds("app", "--fail-above nan").exits(2);
}

#[test]
fn a_name_is_no_markup_in_markdown() {
    let table = builds("a|`b", "--markdown --fail-above 20").exits(1).stdout;
    assert!(table.contains("| `work` **above the limit** | `` a\\|`b `` | +10 | +25.00% | 40 | 50 |"), "{table}");
}

#[test]
fn the_totals_are_those_of_report_in_every_instruction_set() {
    for name in ["sort", "checksum", "pingpong", "primes-ptm"] {
        let fixture = Recorded::fixture(name);
        let rows = fixture.run("report --symfs sysroot --json").exits(0).objects();
        let total = &fixture.run("diff perf.data perf.data --symfs sysroot --json").exits(0).objects()[0];
        for count in ["instructions", "branches", "calls"] {
            let sum: u64 = rows.iter().map(|row| row[count].as_u64().unwrap()).sum();
            assert_eq!(total["new"][count], sum, "{count} of {name}");
        }
    }
}

#[test]
fn neither_load_addresses_nor_interrupts_make_runs_diverge() {
    let (old, new) = (app(APP, 3), app(LIBRARY, 3));
    let steps = path(&new, "NE", 4);
    for cut in 1..12 {
        let (before, after) = steps.split_at(cut);
        let mut interrupted = with_kernel(Unit::default());
        interrupted.launch(7, "app", &new).cpu(0).thread(7).run(before).exception();
        interrupted.cpu(0).level(1).run(&going_to(kernel().start("handler").blocks(1), after)).level(0).run(after);
        let same = diff(&mut story("app", &old, &path(&old, "NE", 4)), &mut interrupted, "--first-divergence").clean();
        assert_eq!(same.stdout, "The runs take the same path.\n");
    }
}

/// Two threads of one name, each on its own CPU.
fn threads(patterns: [&str; 2]) -> Story {
    let program = app(APP, 1);
    let mut story = two_cpus(Unit::default());
    story.launch(1, "app", &program).fork(1, 1, 2);
    for (cpu, pattern) in (0..).zip(patterns) {
        story.cpu(cpu).thread(cpu as i32 + 1).run(&path(&program, pattern, 6));
    }
    story
}

#[test]
fn threads_are_matched_by_their_paths_and_not_by_their_order() {
    diff(&mut threads(["N", "E"]), &mut threads(["E", "N"]), "--first-divergence").clean();
    let found =
        &diff(&mut threads(["N", "E"]), &mut threads(["EEN", "N"]), "--first-divergence --json").exits(1).objects()[0];
    assert_eq!([&found["threads"], &found["old"]["tid"], &found["new"]["tid"], &found["instructions"]], [1, 2, 1, 13]);
}

#[test]
fn a_late_divergence_is_found_exactly_with_its_stack() {
    let program = app(APP, 1);
    let late = "N".repeat(3000) + "E";
    let mut runs = ["N", &late].map(|pattern| story("app", &program, &path(&program, pattern, 3500)));
    let [old, new] = &mut runs;
    let found = &diff(old, new, "--first-divergence --json").exits(1).objects()[0];
    let place = |position: &Value| format!("{}+{}", position["sym"].as_str().unwrap(), position["offset"]);
    let stack = |run: &str| found[run]["stack"].as_array().unwrap().iter().map(place).collect::<Vec<_>>();
    assert_eq!(found["instructions"], 3000 * 6 + 3);
    assert_eq!(place(&found["last_common"]), "work+4");
    assert_eq!([stack("old"), stack("new")], [["work+8", "main+0"], ["work+12", "main+0"]]);
}

#[test]
fn a_run_that_ends_within_a_block_diverges_at_its_last_instruction() {
    let program = spinner(APP, "main", 8);
    let cut_after = |count| {
        let mut story = Story::with(Unit::default());
        story.launch(1, "app", &program).cpu(0).thread(1).run(&program.start("main").steps(count)).leave();
        story
    };
    for (old, new) in [(11, 20), (20, 11), (11, 13), (13, 11), (16, 11)] {
        let found = &diff(&mut cut_after(old), &mut cut_after(new), "--first-divergence --json").exits(1).objects()[0];
        let (ended, going) = if old < new { ("old", "new") } else { ("new", "old") };
        assert_eq!([&found["instructions"], &found["last_common"]["offset"]], [11, 8], "{old} {new}");
        assert_eq!((&found[going]["stack"][0]["offset"], &found[ended]["stack"][0]), (&Value::from(12), &Value::Null));
    }
    diff(&mut cut_after(11), &mut cut_after(11), "--first-divergence").clean();
}

#[test]
fn with_strict_a_loss_fails_the_comparison_after_it_is_printed() {
    let program = spinner(APP, "main", 2);
    let lossy = || {
        let (mut story, steps) = (Story::with(Unit::default()), program.start("main").blocks(2));
        story.launch(1, "app", &program).cpu(0).thread(1).run(&steps).overflow().run(&steps);
        story
    };
    for (options, printed) in
        [("--strict", "8 instructions became 8"), ("--strict --first-divergence", "the same path")]
    {
        assert!(diff(&mut lossy(), &mut lossy(), options).exits(1).mentions("--strict").stdout.contains(printed));
    }
    let annotated = lossy().record().run("annotate main --symfs sysroot --strict").exits(1).mentions("--strict");
    assert!(annotated.stdout.contains("8 instructions"), "{}", annotated.stdout);
}

#[test]
fn a_run_that_ends_early_diverges_there() {
    let program = app(APP, 1);
    let [mut long, mut short] = [5, 4].map(|rounds| story("app", &program, &path(&program, "N", rounds)));
    let text = diff(&mut long, &mut short, "--first-divergence").exits(1).stdout;
    assert!(
        text.contains("after 24 instructions") && text.contains("In the new run, app (1) has no more trace."),
        "{text}"
    );
}
