//! Stacks follow coroutines, the kernel's switch of threads, `fork` and `exec`.

use super::{folded_stacks, halves, nested, route, stacks};
use crate::cast::{APP, KERNEL, going_to, kernel_time};
use crate::support::opcodes::Operation;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};

/// `main` resumes the coroutines `a` and `b`, which give way through `yield`. Each then calls `work`.
fn coroutines() -> Program {
    let mut program = Program::at(APP).function("main").call("swap").label("main.back").jump("main");
    for name in ["a", "b"] {
        program = program.function(name).call(&format!("{name}_step")).nops(1);
        program = program.function(&format!("{name}_step")).call("yield").label(&format!("{name}.back")).call("work");
    }
    program
        .function("yield")
        .call("swap")
        .label("yield.back")
        .ret()
        .function("swap")
        .nops(1)
        .ret()
        .function("work")
        .ret()
}

#[test]
fn each_coroutine_has_its_own_stack() {
    let start = |name| format!("main swap {name} {name}_step yield swap main.back");
    for resumed in ["a", "b"] {
        let (program, mut story) = (coroutines(), Story::default());
        let path = format!("{} {} main swap yield.back {resumed}.back work", start("a"), start("b"));
        story.launch(1, "app", &program).cpu(0).thread(1).run(&route(&program, &path));
        assert_eq!(stacks(&mut story).last().unwrap(), &format!("1 {resumed} > {resumed}_step > work"));

        let of = |name| {
            ["", ";_step", ";_step;yield", ";_step;yield;swap"]
                .map(|it| format!("{name}{}", it.replace('_', &format!("{name}_"))))
        };
        let mut expected = [&of("a")[..], &of("b"), &["main".into(), "main;swap".into()]].concat();
        expected.push(format!("{resumed};{resumed}_step;work"));
        expected.sort();
        assert_eq!(folded_stacks(&mut story), expected);
    }
}

#[test]
fn no_suspended_stack_is_trusted_once_one_was_never_seen() {
    let (program, mut story) = (coroutines(), Story::default());
    let round = "main swap yield.back a.back work";
    let path =
        route(&program, &format!("main swap b.back work main.back main swap a a_step yield swap main.back {round}"));
    story.launch(1, "app", &program).cpu(0).thread(1).run(&path);
    assert_eq!(stacks(&mut story).last().unwrap(), "1 a_step > work");
}

#[test]
fn a_retpoline_is_a_jump() {
    let main = Program::at(APP).function("main").call("thunk").label("back").jump("main");
    let thunk = main.function("thunk").call("set").label("trap").jump("trap").label("set").nops(1).ret();
    let (program, mut story) = (thunk.function("work").ret(), Story::default());
    story.launch(1, "app", &program).cpu(0).thread(1).run(&route(&program, "main thunk set work back"));
    assert_eq!(stacks(&mut story)[3..], ["1 main > work", "1 main"]);
}

fn switching_kernel() -> Program {
    let mut kernel = Program::at(KERNEL).function("_text").nops(1);
    for name in ["read", "idle"] {
        kernel = kernel.function(name).call("__switch_to").label(&format!("{name}.back")).jump(name);
    }
    let switch = kernel.function("__switch_to").then(Operation::Isb).label("named").call("flush");
    let switch = switch.label("flushed").call("cpu_switch_to").label("switched").ret();
    switch.function("flush").ret().function("cpu_switch_to").nops(1).ret()
}

#[test]
fn the_kernel_stays_on_the_old_threads_stack_until_it_switches_stacks() {
    let kernel = switching_kernel();
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    story.boot(&kernel).launch(1, "app", &nested()).fork(1, 1, 2).cpu(0).level(1);
    let half = "named flush flushed cpu_switch_to switched";
    story.cpu(0).thread(1).run(&route(&kernel, "read __switch_to"));
    story.cpu(0).thread(2).run(&route(&kernel, &format!("{half} idle.back idle __switch_to")));
    story.cpu(0).thread(1).run(&route(&kernel, &format!("{half} read.back")));
    let all = stacks(&mut story);
    let flushes: Vec<_> = all.iter().filter(|stack| stack.ends_with("flush")).collect();
    assert_eq!(flushes, ["2 read > __switch_to > flush", "1 idle > __switch_to > flush"]);
    assert_eq!(all[all.len() - 2..], ["1 read > __switch_to", "1 read"]);
    assert!(folded_stacks(&mut story).iter().all(|stack| stack.starts_with("read") || stack.starts_with("idle")));
}

#[test]
fn the_kernels_frames_outlast_an_exec() {
    let vector = Program::at(KERNEL).function("_text").nops(1).function("vector").call("load").label("back");
    let kernel = vector.then(Operation::Eret).function("load").then(Operation::Isb).label("loaded").ret();
    let ([down, _], tool) = (halves(), Program::at(APP).function("start").nops(1).jump("start"));
    let mut story = Story::new(Setup { unit: kernel_time(), traces_kernel: true, ..Setup::default() });
    story.boot(&kernel).launch(1, "app", &nested()).cpu(0).thread(1).run(&down).exception();
    story.cpu(0).level(1).run(&route(&kernel, "vector load"));
    let start = route(&tool, "start");
    story
        .launch(1, "tool", &tool)
        .cpu(0)
        .timestamp()
        .run(&going_to(route(&kernel, "loaded back"), &start))
        .level(0)
        .run(&start);
    let under = "1 main > outer > inner > vector";
    assert_eq!(stacks(&mut story)[3..], [under, &format!("{under} > load"), under, "1 start"]);
}

#[test]
fn a_forked_child_starts_with_its_parents_callers() {
    let main =
        Program::at(APP).function("main").call("spawn").jump("main").function("spawn").call("_Fork").nops(1).ret();
    let program = main.function("_Fork").then(Operation::Svc).label("forked").nops(1).ret();
    let mut story = Story::default();
    story.launch(1, "app", &program).cpu(0).thread(1).run(&program.start("main").steps(3)).leave();
    story.fork(1, 2, 2).cpu(0).thread(2).run(&route(&program, "forked"));
    assert_eq!(stacks(&mut story)[2..], ["1 main > spawn > _Fork", "2 main > spawn > _Fork"]);
}
