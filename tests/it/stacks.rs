//! Call stacks stay true however control leaves a function, and only a thread's own loss clears them.

mod functions;
mod gaps;
mod switches;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cast::{APP, KERNEL, LIBRARY, going_to, kernel_time, two_cpus};
use crate::command::Recorded;
use crate::support::opcodes::Operation;
use crate::support::path::Step;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;

/// Each stack that instructions ran under, as `TID outermost > innermost`, without repeats.
fn stacks(story: &mut Story) -> Vec<String> {
    let describe = |sample: Value| {
        let frames = sample["callchain"].as_array().unwrap().iter().rev();
        let names: Vec<_> = frames.map(|frame| frame["sym"].as_str().unwrap()).collect();
        format!("{} {}", sample["tid"], names.join(" > "))
    };
    let mut stacks: Vec<_> =
        story.record().script("--itrace=i1g --json").exits(0).objects().into_iter().map(describe).collect();
    stacks.dedup();
    stacks
}

/// The instructions under each folded stack, without the thread's name. It checks that `report` agrees.
#[track_caller]
fn folded(recorded: &Recorded, options: &str) -> BTreeMap<String, u64> {
    let mut stacks = BTreeMap::<String, u64>::new();
    for line in recorded.run(&format!("export --symfs sysroot --format folded {options}")).exits(0).lines() {
        let (stack, count) = line.split_once(';').unwrap().1.rsplit_once(' ').unwrap();
        *stacks.entry(stack.into()).or_default() += count.parse::<u64>().unwrap();
    }
    let mut expected = BTreeMap::<&str, [u64; 2]>::new();
    for (stack, count) in &stacks {
        expected.entry(stack.rsplit(';').next().unwrap()).or_default()[0] += count;
        for function in stack.split(';').collect::<std::collections::BTreeSet<_>>() {
            expected.entry(function).or_default()[1] += count;
        }
    }
    let rows = recorded.run(&format!("report --symfs sysroot --sort sym --json {options}")).exits(0).objects();
    let counts = |row: &Value| ["instructions", "inclusive_instructions"].map(|name| row[name].as_u64().unwrap());
    let reported: BTreeMap<_, _> = rows.iter().map(|row| (row["sym"].as_str().unwrap(), counts(row))).collect();
    assert_eq!(reported, expected, "the report differs from the folded stacks");
    stacks
}

#[track_caller]
fn folded_stacks(story: &mut Story) -> Vec<String> {
    folded(&story.record(), "").into_keys().collect()
}

/// One block from each label, each leading to the next, whatever its last instruction would do.
fn route(program: &Program, labels: &str) -> Vec<Step> {
    let mut blocks: Vec<_> = labels.split(' ').map(|label| program.start(label).blocks(1)).collect();
    for index in 1..blocks.len() {
        blocks[index - 1] = going_to(blocks[index - 1].clone(), &blocks[index]);
    }
    blocks.concat()
}

fn stacks_of(program: &Program, blocks: usize) -> Vec<String> {
    let mut story = Story::default();
    story.launch(1, "app", program).cpu(0).thread(1).run(&program.start("main").blocks(blocks));
    stacks(&mut story)
}

/// `main` calls `outer`, which calls `inner`, which takes two blocks.
fn nested() -> Program {
    let main = Program::at(APP).function("main").call("outer").jump("main");
    let outer = main.function("outer").call("inner").ret();
    outer.function("inner").nops(1).jump("end").label("end").nops(1).ret().function("on_signal").nops(1).ret()
}

/// A round of [`nested`], cut in the middle of `inner`.
fn halves() -> [Vec<Step>; 2] {
    let program = nested();
    let mut walker = program.start("main");
    [walker.blocks(3), walker.blocks(3)]
}

const DOWN_AND_UP: [&str; 5] = ["1 main", "1 main > outer", "1 main > outer > inner", "1 main > outer", "1 main"];

#[test]
fn a_tail_call_takes_the_place_of_its_caller() {
    for jump in [Operation::Jump, Operation::IndirectJump] {
        let main = Program::at(APP).function("main").call("first").jump("main");
        let program = main.function("first").branch(jump, "second").function("second").ret();
        assert_eq!(stacks_of(&program, 4), ["1 main", "1 main > first", "1 main > second", "1 main"]);
    }
}

#[test]
fn a_stub_into_a_library_leaves_no_frame() {
    let main = Program::at(APP).function("main").call("puts@plt").label("back").jump("main");
    let app = main.function("puts@plt").nops(1).branch(Operation::IndirectJump, "main");
    let library = Program::at(LIBRARY).function("puts").nops(1).ret();
    let back = app.start("back").blocks(1);
    let callee = going_to(library.start("puts").blocks(1), &back);
    let mut story = Story::default();
    story.launch(1, "app", &app).load(1, "/lib/libc.so", &library);
    story.cpu(0).thread(1).run(&going_to(app.start("main").blocks(2), &callee)).run(&callee).run(&back);
    assert_eq!(stacks(&mut story), ["1 main", "1 main > puts@plt", "1 main > puts", "1 main"]);
}

#[test]
fn longjmp_and_unwinding_leave_all_the_frames_above_where_they_land() {
    for (ending, landing) in
        [Operation::Return, Operation::IndirectJump].map(|it| [(it, "saved"), (it, "pad")]).concat()
    {
        let main = Program::at(APP).function("main").call("guard").jump("main");
        let guard =
            main.function("guard").call("setjmp").label("saved").call("deep").nops(1).label("pad").nops(1).ret();
        let program =
            guard.function("setjmp").ret().function("deep").call("leap").function("leap").branch(ending, landing);
        let landed = program.start(landing).blocks(1);
        let mut story = Story::default();
        story.launch(1, "app", &program).cpu(0).thread(1);
        story.cpu(0).run(&going_to(program.start("main").blocks(6), &landed)).run(&landed);
        assert_eq!(stacks(&mut story)[5..], ["1 main > guard > deep > leap", "1 main > guard"], "{ending:?} {landing}");
    }
}

#[test]
fn a_handler_in_the_kernel_lies_on_the_code_that_it_interrupts() {
    let handler = Program::at(KERNEL).function("_text").nops(1).function("handler").call("serve").then(Operation::Eret);
    let (kernel, program) = (handler.function("serve").ret(), nested());
    let round = program.start("main").blocks(6);
    // Straight after the call of `inner`, within it, and straight after its return.
    for (cut, under) in [(2, "outer > inner"), (3, "outer > inner"), (6, "outer")] {
        let (before, after) = round.split_at(cut);
        let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
        story.boot(&kernel).launch(1, "app", &program).cpu(0).thread(1).run(before).exception();
        story.cpu(0).level(1).run(&going_to(kernel.start("handler").blocks(3), after)).level(0).run(after);
        let all = stacks(&mut story);
        let (in_kernel, mut in_app): (Vec<_>, Vec<_>) = all.iter().partition(|stack| stack.contains("handler"));
        let handler = format!("1 main > {under} > handler");
        assert_eq!(in_kernel, [&handler, &format!("{handler} > serve"), &handler], "after {cut} instructions");
        in_app.dedup();
        assert_eq!(in_app, DOWN_AND_UP, "after {cut} instructions");
    }
}

#[test]
fn a_signal_handler_lies_on_the_code_that_it_interrupts() {
    let (program, [down, up]) = (nested(), halves());
    let trampoline = Program::at(LIBRARY).function("sigreturn").nops(1).then(Operation::Svc).nops(1);
    let leave = trampoline.start("sigreturn").steps(2);
    let mut story = Story::default();
    story.launch(1, "app", &program).load(1, "/lib/vdso.so", &trampoline).cpu(0).thread(1).run(&down).leave();
    story.cpu(0).run(&going_to(program.start("on_signal").blocks(1), &leave)).run(&leave).leave().run(&up);
    let all = stacks(&mut story);
    assert_eq!(all[3..5], ["1 main > outer > inner > on_signal", "1 main > outer > inner > sigreturn"]);
    assert_eq!(all[5..], DOWN_AND_UP[2..]);
}

#[test]
fn a_stack_outlasts_a_pause_a_new_buffer_and_a_move_to_another_cpu() {
    let [down, up] = halves();
    for (unit, next_cpu) in [Unit::default(), kernel_time()].map(|unit| [(unit, 0), (unit, 1)]).concat() {
        let mut story = two_cpus(unit);
        story.launch(1, "app", &nested()).cpu(0).thread(1).run(&down).leave();
        story.flush(0).cpu(next_cpu).thread(1).run(&up).leave();
        assert_eq!(stacks(&mut story), DOWN_AND_UP, "on CPU {next_cpu}");
    }
}

#[test]
fn a_loss_clears_the_stack_of_its_own_thread_only() {
    let [down, up] = halves();
    let mut story = Story::default();
    story.launch(1, "app", &nested()).fork(1, 1, 2).cpu(0).thread(1).run(&down).leave();
    story.cpu(0).thread(2).run(&down).overflow().run(&up).leave().thread(1).run(&up);
    let all = stacks(&mut story);
    assert_eq!(all[5..9], ["2 main > outer > inner", "2 inner", "2 outer", "2 main"]);
    assert_eq!(all[9..], DOWN_AND_UP[2..]);
}

#[test]
fn a_thread_that_comes_out_of_a_loss_keeps_its_stack_only_if_it_has_not_moved() {
    let (program, [down, up]) = (nested(), halves());
    for (resumed, stack) in [(up, "1 main > outer > inner"), (program.start("outer").blocks(1), "1 outer")] {
        let mut story = Story::default();
        story.launch(1, "app", &program).fork(1, 1, 2).cpu(0).thread(1).run(&down).leave();
        story.cpu(0).thread(2).run(&down).overflow().thread(1).run(&resumed);
        assert_eq!(stacks(&mut story)[6], stack);
    }
}

#[test]
fn exec_starts_a_new_stack() {
    let ([down, _], tool) = (halves(), Program::at(APP).function("start").nops(1).jump("start"));
    let mut story = Story::with(kernel_time());
    story.launch(1, "app", &nested()).cpu(0).thread(1).run(&down).leave();
    story.launch(1, "tool", &tool).cpu(0).run(&tool.start("start").blocks(1)).leave();
    assert_eq!(stacks(&mut story)[2..], ["1 main > outer > inner", "1 start"]);
}

#[test]
fn endless_recursion_keeps_its_innermost_frames() {
    let program = Program::at(APP).function("main").call("main");
    let mut story = Story::default();
    story.launch(1, "app", &program).cpu(0).thread(1).run(&program.start("main").blocks(70_000));
    let recorded = story.record();
    let last = recorded.script("--itrace=i70000g5 --json").clean().objects().remove(0);
    assert_eq!(last["callchain"].as_array().unwrap().len(), 5);
    let folded = recorded.run("export --symfs sysroot --format folded").clean().lines();
    let weights = folded.iter().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!((folded.len(), weights.sum::<u64>()), (1024, 70_000));
}
