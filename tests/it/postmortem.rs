//! `csdecode postmortem`.

use serde_json::Value;

use crate::cast::{APP, caller, going_to, kernel, kernel_time, spinner, with_kernel};
use crate::command::Recorded;
use crate::support::opcodes::Operation;
use crate::support::path::{Isa, Step};
use crate::support::program::Program;
use crate::support::story::Story;
use crate::support::trace::{Exception, Protocol, Unit};

fn endings(story: &mut Story) -> Vec<Value> {
    story.record().run("postmortem --symfs sysroot --json").exits(0).objects()
}

/// The thread runs these steps, and its trace ends in an exception.
fn crash(story: &mut Story, tid: i32, steps: &[Step], exception: Exception) {
    story.cpu(0).thread(tid).run(steps).take(exception).pause();
}

/// The symbols of a scene's stack, innermost first, or the address where there is none.
fn stack(scene: &Value) -> Vec<&str> {
    let frames = scene["stack"].as_array().unwrap_or_else(|| panic!("{scene} has no stack"));
    frames.iter().map(|frame| frame["sym"].as_str().or(frame["ip"].as_str()).unwrap()).collect()
}

#[test]
fn a_null_dereference_is_shown_with_its_instruction_its_line_and_its_stack() {
    let ending = Recorded::fixture("crash").run("postmortem --symfs sysroot --json").exits(0).objects().remove(0);
    let fault = &ending["fault"];
    assert_eq!(stack(fault), ["count_request", "handle_request", "main", "run_main", "_start"]);
    assert_eq!([&fault["exception"]["name"], &fault["at"]["srcline"]], ["Data Abort", "server.c:46"]);
    assert!(fault["at"]["disasm"].as_str().unwrap().starts_with("ldr"), "{fault}");
    assert!(fault["instructions"][4]["disasm"].as_str().unwrap().ends_with("<count_request>"), "{fault}");
    assert_eq!((&ending["exited"], ending.get("end")), (&Value::Bool(true), None));
}

#[test]
fn what_happens_outside_the_filter_is_not_put_at_the_end_of_what_passes() {
    for (fixture, filter) in
        [("sort", "-S fill"), ("sort", "--time 0%-50%"), ("calculator-x86", "-S add"), ("crash", "-S main")]
    {
        let (recorded, command) = (Recorded::fixture(fixture), format!("postmortem --symfs sysroot {filter}"));
        let ending = recorded.run(&format!("{command} --json")).exits(0).objects().remove(0);
        assert_eq!((ending.get("fault"), ending["end"].get("exception")), (None, None), "{filter}");
        assert!(recorded.run(&command).stdout.contains("The last instruction that passes the filter is at"));
    }
    let inside =
        Recorded::fixture("crash").run("postmortem --symfs sysroot -S count_request --json").objects().remove(0);
    assert_eq!(stack(&inside["fault"])[..2], ["count_request", "handle_request"]);
}

#[test]
fn a_bad_target_is_shown_with_the_branch_that_led_to_it() {
    let app = Program::at(APP).function("main").call("dispatch").function("dispatch");
    let app = app.branch(Operation::IndirectCall, "leaf").function("leaf").ret();
    for (blocks, target, expected, how) in [
        (2, 0, &["0x0", "dispatch", "main"][..], "was called from dispatch+0x0"),
        (3, 0x4141_4140, &["0x41414140", "leaf", "dispatch", "main"], "was returned to from leaf+0x0"),
    ] {
        let (mut steps, mut story) = (app.start("main").blocks(blocks), Story::default());
        steps.last_mut().unwrap().next.address = target;
        crash(story.launch(1, "app", &app), 1, &steps, Exception::InstructionAbort);
        let fault = &endings(story.exit(1))[0]["fault"];
        assert_eq!((stack(fault), &fault["bad_target"]), (expected.to_vec(), &Value::Bool(true)));
        let text = story.record().run("postmortem --symfs sysroot").stdout;
        assert!(
            text.contains(&format!("Instruction Abort at {target:#x}, where no code is mapped. It {how}")),
            "{text}"
        );
    }
}

#[test]
fn faults_come_first_and_one_that_was_returned_from_is_none() {
    let (app, mut story) = (caller(), Story::default());
    let steps = app.start("main").blocks(5);
    story.launch(1, "app", &app).fork(1, 1, 2);
    story.cpu(0).thread(1).run(&steps[..3]).take(Exception::DataAbort).pause().run(&steps[3..]).leave();
    crash(&mut story, 2, &steps[..3], Exception::DataAbort);
    let found = endings(&mut story);
    assert_eq!([&found[0]["tid"], &found[1]["tid"]], [2, 1]);
    assert_eq!((found[1].get("fault"), found[1]["end"]["exception"]["name"].as_str()), (None, Some("IRQ")));
    let text = story.record().run("postmortem --symfs sysroot").clean().stdout;
    assert!(
        text.contains("No record says that the thread exited") && text.matches("Last calls").count() == 1,
        "{text}"
    );
}

#[test]
fn a_fault_whose_handler_never_returns_is_shown_beside_the_end() {
    let (app, mut story) = (caller(), with_kernel(Unit::default()));
    let tracer = story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").steps(3));
    tracer.take(Exception::DataAbort).level(1).run(&kernel().start("_text").steps(2)).leave();
    let ending = endings(&mut story).remove(0);
    assert_eq!(stack(&ending["fault"]), ["work", "main"]);
    assert_eq!(stack(&ending["end"]), ["_text", "work", "main"]);
}

#[test]
fn the_stack_before_a_final_loss_is_kept() {
    let app = Program::at(APP).function("main").call("work").function("work").jump("work");
    let mut story = Story::default();
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(4)).overflow();
    let end = &endings(&mut story)[0]["end"];
    assert_eq!((stack(end), end["loss"].as_str()), (vec!["work", "main"], Some("overflow")));
}

#[test]
fn a_runaway_recursion_fits_on_a_screen() {
    let app = Program::at(APP).function("main").call("dive").function("dive").nops(1).call("dive");
    let mut story = Story::default();
    crash(story.launch(1, "app", &app), 1, &app.start("main").blocks(5000), Exception::DataAbort);
    let lines = story.record().run("postmortem --symfs sysroot").clean().lines();
    assert!(lines.len() < 40 && lines.contains(&"#5000 0x400000 main+0x0".to_owned()), "{lines:#?}");
}

#[test]
fn exceptions_have_the_names_of_their_architecture() {
    let app = Program::at(APP).function_in(Isa::A32, "main").nops(1).jump("main");
    let mut story = Story::with(Unit { protocol: Protocol::Ptm, ..Unit::default() });
    crash(story.launch(1, "app", &app), 1, &app.start("main").blocks(2), Exception::InstructionAbort);
    assert_eq!(endings(&mut story)[0]["fault"]["exception"]["name"], "Prefetch Abort");
}

#[test]
fn a_core_that_spins_in_its_fault_handler_shows_the_division_that_faulted() {
    let capture = "-i etb.bin --raw etm3 --core cortex-m3 --wrap-at 0x2a0 --elf thermostat.elf";
    let core =
        Recorded::fixture("thermostat").run(&format!("postmortem --json {capture}")).exits(0).objects().remove(0);
    assert_eq!([&core["type"], &core["fault"]["exception"]["name"]], ["core", "UsageFault"]);
    assert_eq!(core["fault"]["at"]["disasm"], "sdiv r0, r0, r2");
    assert_eq!(stack(&core["end"]), ["UsageFault_Handler", "mean_temperature", "regulate", "Reset_Handler"]);
}

#[test]
fn what_ran_before_a_loss_is_not_shown_as_leading_up_to_the_end() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(6)).overflow();
    story.cpu(0).run(&app.start("work").steps(2)).leave();
    let end = &endings(&mut story)[0]["end"];
    assert_eq!(["instructions", "calls"].map(|list| end[list].as_array().unwrap().len()), [2, 0], "{end}");
}

#[test]
fn repeated_calls_are_counted_on_one_line() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(30));
    let calls = &endings(&mut story)[0]["end"]["calls"];
    assert_eq!((calls.as_array().unwrap().len(), calls[0]["times"].as_u64()), (1, Some(10)), "{calls}");
}

#[test]
fn a_fault_in_the_kernel_is_over_once_user_code_runs() {
    let (app, mut story) = (caller(), with_kernel(Unit::default()));
    let steps = app.start("main").blocks(3);
    let tracer = story.launch(1, "app", &app).cpu(0).thread(1).level(1).run(&kernel().start("_text").steps(2));
    tracer.take(Exception::DataAbort).run(&going_to(kernel().start("handler").blocks(1), &steps)).level(0).run(&steps);
    assert_eq!(endings(&mut story)[0].get("fault"), None);
}

#[test]
fn a_fault_is_over_if_the_thread_comes_back_only_to_be_interrupted() {
    let (app, mut story) = (caller(), Story::default());
    let steps = app.start("main").steps(3);
    crash(story.launch(1, "app", &app), 1, &steps, Exception::DataAbort);
    story.cpu(0).resume_after(&steps[2]).leave();
    let ending = endings(&mut story).remove(0);
    assert_eq!((ending.get("fault"), ending["end"]["exception"]["name"].as_str()), (None, Some("IRQ")));
}

#[test]
fn the_fault_of_a_thread_that_exited_comes_before_other_faults() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).fork(1, 1, 2);
    for tid in [1, 2] {
        crash(&mut story, tid, &app.start("main").steps(3), Exception::DataAbort);
    }
    let found = endings(story.exit(2));
    assert_eq!([&found[0]["tid"], &found[1]["tid"]], [2, 1]);
}

#[test]
fn a_crash_is_still_shown_after_its_thread_id_is_used_again() {
    let (app, tool, mut story) = (caller(), spinner(APP, "spin", 2), Story::with(kernel_time()));
    story.launch(1, "shell", &tool).fork(1, 2, 2).launch(2, "app", &app);
    crash(&mut story, 2, &app.start("main").steps(3), Exception::DataAbort);
    story.exit(2).fork(1, 2, 2).cpu(0).thread(2).run(&tool.start("spin").blocks(2)).leave();
    let found = endings(&mut story);
    assert_eq!([stack(&found[0]["fault"]), stack(&found[1]["end"])], [vec!["work", "main"], vec!["spin"]]);
    assert_eq!([&found[0]["exited"], &found[1]["exited"]], [true, false]);
}
