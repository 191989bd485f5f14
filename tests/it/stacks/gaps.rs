//! What ran unseen never joins two stacks, and later returns fill in the callers that were not seen.

use serde_json::json;

use super::{folded, folded_stacks, halves, nested, route, stacks};
use crate::cast::{APP, KERNEL, LIBRARY, going_to, kernel_time, two_cpus};
use crate::support::opcodes::Operation;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;

/// `main` calls `first` and then `second`, and both call `leaf`.
fn two_callers() -> Program {
    let main =
        Program::at(APP).function("main").call("first").label("between").call("second").label("again").jump("main");
    let first = main.function("first").call("leaf").label("first.end").ret();
    let second = first.function("second").call("leaf").label("second.end").ret();
    second.function("leaf").nops(1).jump("leaf.middle").label("leaf.middle").jump("leaf.end").label("leaf.end").ret()
}

#[test]
fn returns_reveal_the_callers_of_an_attached_thread_to_all_but_script() {
    let ([_, up], mut story) = (halves(), Story::default());
    story.launch(1, "app", &nested()).cpu(0).thread(1).run(&up);
    assert_eq!(stacks(&mut story), ["1 inner", "1 outer", "1 main"]);
    let recorded = story.record();
    assert_eq!(json!(folded(&recorded, "")), json!({"main": 1, "main;outer": 1, "main;outer;inner": 2}));
    assert_eq!(json!(folded(&recorded, "--symbols inner")), json!({"main;outer;inner": 2}));
    assert_eq!(folded(&recorded, "--tid 1"), folded(&recorded, ""));
}

#[test]
fn a_revealed_caller_gets_what_ran_on_each_cpu() {
    let (program, mut story) = (two_callers(), two_cpus(kernel_time()));
    let path = route(&program, "leaf.middle leaf.end first.end between");
    story.launch(1, "app", &program).cpu(0).thread(1).run(&path[..1]).leave();
    story.wait(50);
    story.cpu(1).thread(1).run(&path[1..]).leave();
    let rows = story.record().run("report --symfs sysroot --sort cpu,sym --json").clean().objects();
    let of_main =
        rows.iter().filter(|row| row["sym"] == "main").map(|row| json!([row["cpu"], row["inclusive_instructions"]]));
    assert_eq!(of_main.collect::<Vec<_>>(), [json!([1, 3]), json!([0, 1])]);
}

#[test]
fn a_revealed_caller_gets_every_stay_on_a_cpu() {
    let main = Program::at(APP).function("main").call("work").label("back").jump("main");
    let program =
        main.function("work").nops(1).label("loop").branch(Operation::IndirectJump, "loop").label("end").ret();
    let (path, mut story) = (route(&program, "loop loop loop end back"), two_cpus(kernel_time()));
    story.launch(1, "app", &program);
    for (cpu, step) in [0, 1, 0, 1, 1].into_iter().zip(path.chunks(1)) {
        story.cpu(cpu).thread(1).run(step).leave();
        story.wait(50);
    }
    let rows = story.record().run("report --symfs sysroot --sort cpu,sym --json").clean().objects();
    let of_main =
        rows.iter().filter(|row| row["sym"] == "main").map(|row| json!([row["cpu"], row["inclusive_instructions"]]));
    assert_eq!(of_main.collect::<Vec<_>>(), [json!([1, 3]), json!([0, 2])]);
}

#[test]
fn a_return_that_follows_no_call_reveals_nothing() {
    let (program, mut story) = (two_callers(), Story::default());
    story.launch(1, "app", &program).cpu(0).thread(1).run(&route(&program, "first.end leaf.middle"));
    assert_eq!(folded_stacks(&mut story), ["first", "leaf"]);
}

#[test]
fn strobed_trace_starts_a_stack_in_each_window_and_info_counts_the_gaps() {
    let (program, mut story) = (two_callers(), Story::default());
    story.launch(1, "app", &program).cpu(0).thread(1).run(&route(&program, "main first leaf")).pause();
    story.cpu(0).run(&route(&program, "leaf.end second.end again main first leaf")).pause();
    // This window happens to open where the last one closed, but under another caller.
    story.cpu(0).run(&route(&program, "leaf.middle leaf.end second.end"));
    let recorded = story.record();
    let expected = json!({
        "main": 3, "main;first": 2, "main;first;leaf": 4, "main;second": 1, "main;second;leaf": 1,
        "second": 1, "second;leaf": 2
    });
    assert_eq!(json!(folded(&recorded, "")), expected);
    assert_eq!(
        recorded
            .run("info --symfs sysroot --json")
            .stdout
            .split_whitespace()
            .collect::<String>()
            .matches("\"gaps\":1,")
            .count(),
        1
    );
    assert!(recorded.run("info --symfs sysroot").lines().iter().any(|line| line.starts_with("Gaps 1,")));
}

#[test]
fn under_an_address_filter_each_entry_is_a_call_but_no_resumption_is() {
    let (program, mut story) = (two_callers(), Story::default());
    story.launch(1, "app", &program).cpu(0).thread(1);
    for _ in 0..4 {
        story.cpu(0).run(&route(&program, "first")).pause().run(&route(&program, "first.end")).pause();
    }
    let recorded = story.record();
    assert_eq!(json!(folded(&recorded, "")), json!({"first": 8}));
    // Nothing shows what led to the first entry.
    assert_eq!(recorded.run("report --symfs sysroot --json").clean().objects()[0]["called"], 3);
    assert!(!recorded.run("info --symfs sysroot").stdout.contains("Gaps"));
}

#[test]
fn a_thread_that_ran_in_a_loss_is_not_taken_to_have_had_a_signal() {
    let (program, mut story) = (two_callers(), Story::default());
    let down = route(&program, "main first leaf");
    story.launch(1, "app", &program).fork(1, 1, 2).cpu(0).thread(1).run(&down).leave();
    story.cpu(0).thread(2).run(&down).overflow().run(&down).leave().thread(1).run(&route(&program, "second"));
    assert_eq!(stacks(&mut story).last().unwrap(), "1 second");
}

#[test]
fn the_users_frames_come_back_after_a_gap_in_the_kernel() {
    let vector = Program::at(KERNEL).function("_text").nops(1).function("vector").call("stop").label("back");
    let kernel =
        vector.then(Operation::Eret).function("stop").nops(1).jump("stop").function("start").nops(1).label("on").ret();
    let ([down, up], mut story) = (halves(), Story::new(Setup { traces_kernel: true, ..Setup::default() }));
    story.boot(&kernel).launch(1, "app", &nested()).cpu(0).thread(1).run(&down[1..]).exception();
    story.cpu(0).level(1).run(&route(&kernel, "vector stop")).pause();
    story.cpu(0).run(&going_to(route(&kernel, "on back"), &up)).level(0).run(&up);
    let in_kernel: Vec<_> = folded_stacks(&mut story).into_iter().filter(|stack| stack.contains("vector")).collect();
    assert_eq!(in_kernel, ["", ";start", ";stop"].map(|callee| format!("main;outer;inner;vector{callee}")));
}

#[test]
fn a_start_of_trace_does_not_look_like_a_call() {
    let ([down, up], mut story) = (halves(), Story::default());
    story.launch(1, "app", &nested()).cpu(0).thread(1).run(&down).leave().run(&up);
    let lines = story.script("--call-trace -F callindent");
    assert_eq!(lines, ["main", "outer", "inner", "[trace stops in inner]", "[trace starts in inner]"]);
}

#[test]
fn the_last_lines_end_where_the_thread_did_and_have_one_for_a_run_of_losses() {
    let ([down, up], mut story) = (halves(), two_cpus(kernel_time()));
    story.launch(1, "app", &nested()).cpu(1).thread(1).run(&down).exception();
    story.wait(50);
    story.cpu(0).thread(1).run(&up).exception();
    assert_eq!(story.script("--itrace=i1l4 -F ip --last 1"), [format!("{:x}", up.last().unwrap().at.address)]);

    let mut story = Story::default();
    let elsewhere = Program::at(LIBRARY).function("unmapped").nops(1).ret().start("unmapped").blocks(1);
    story.launch(1, "app", &nested()).cpu(0).thread(1).run(&down);
    for _ in 0..5 {
        story.cpu(0).pause().run(&elsewhere);
    }
    let lines = story.record().script("--itrace=i1e -F ip --last 3").exits(0).lines();
    assert_eq!(lines.iter().map(|line| line.contains("trace error")).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn a_missing_library_is_said_to_hide_its_caller_only_if_the_return_stack_is_on() {
    let app = Program::at(APP).function("main").branch(Operation::IndirectCall, "main").label("back").jump("main");
    let library = Program::at(LIBRARY).function("work").nops(1).ret();
    for return_stack in [false, true] {
        let mut story = Story::with(Unit { return_stack, ..Unit::default() });
        let back = route(&app, "back");
        let work = going_to(route(&library, "work"), &back);
        story.launch(1, "app", &app).load(1, "/lib/work.so", &library).files.remove("/lib/work.so");
        story.cpu(0).thread(1).run(&going_to(route(&app, "main"), &work)).run(&work).run(&back);
        let warning = story.record().run("report --symfs sysroot").exits(0).mentions("/lib/work.so").stderr;
        assert_eq!(warning.contains("may include code of /bin/app"), return_stack, "{warning}");
    }
}
