//! The commands other than `script`, on emulated x86 trace.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{BASE, KERNEL, running, small};
use crate::command::Recorded;
use crate::support::intel_pt::program::X86Op::{Call, Iret, Jcc, Jmp, Plain, Ret, Syscall};
use crate::support::intel_pt::program::{NOP, X86Program};
use crate::support::intel_pt::story::{PtSetup, PtStory};
use crate::truth::true_counts;

impl PtStory {
    fn exit(&mut self) -> &mut Self {
        let origin = self.origin(100);
        self.data.exit(origin);
        self
    }

    fn ending(&mut self) -> Value {
        self.record().run("postmortem --symfs sysroot -k sysroot/vmlinux --json").clean().objects().remove(0)
    }
}

/// A story that has a kernel, whether or not that is traced.
fn on_a_kernel(program: &X86Program, traces_kernel: bool) -> (PtStory, X86Program) {
    let kernel = X86Program::new(KERNEL, &[("_text", &[NOP, Iret, Jcc(2), NOP])]);
    let mut story = running(program, PtSetup { traces_kernel, ..PtSetup::default() });
    story.boot(&kernel);
    (story, kernel)
}

fn stack(scene: &Value) -> Vec<&str> {
    let frames = scene["stack"].as_array().unwrap_or_else(|| panic!("{scene} has no stack"));
    frames.iter().map(|frame| frame["ip"].as_str().unwrap()).collect()
}

#[test]
fn a_crash_is_shown_at_the_instruction_that_did_not_run() {
    let program = small();
    let (mut story, _) = on_a_kernel(&program, false);
    story.run_out(&program.path(&[0, 1])).run_out(&program.path(&[1, 6]));
    // As long as the thread lives, it is only where the recording ended.
    assert_eq!(story.ending().get("fault"), None);

    let ending = story.exit().ending();
    assert_eq!(stack(&ending["fault"]), ["0x401011", "0x401001"]);
    assert_eq!((&ending["fault"]["at"]["disasm"], ending.get("end")), (&Value::from("nop"), None));
    let lines = story.record().run("postmortem --symfs sysroot").clean().lines();
    assert_eq!(lines[1], "Interrupt or fault at leaf+0x0.");
    assert_eq!(lines[lines.len() - 1], "0x401011 leaf+0x0 nop <- did not run");
}

#[test]
fn info_shows_no_trace_id() {
    let program = small();
    let (mut story, _) = on_a_kernel(&program, false);
    let recorded = story.run_out(&program.path(&[0, 1])).record();
    let info: Value = serde_json::from_str(&recorded.run("info --symfs sysroot --json").exits(0).stdout).unwrap();
    assert_eq!(info["sources"][0].get("trace_id"), Some(&Value::Null));
    let lines = recorded.run("info --symfs sysroot").exits(0).lines();
    let source = lines.iter().skip_while(|line| *line != "sink id bytes source").nth(1);
    assert!(source.is_some_and(|source| source.starts_with("0 - ")), "{lines:?}");
}

#[test]
fn a_hot_loop_through_the_kernel_has_each_instruction_at_its_own_level() {
    let program = X86Program::new(BASE, &[("main", &[NOP, Syscall, Jmp(0)])]);
    let (mut story, kernel) = on_a_kernel(&program, true);
    let mut entry = program.path(&[0, 1, 2]);
    let mut handler = kernel.path(&[0, 1, 2]);
    (entry[1].next, handler[1].next) = (KERNEL, program.path(&[2, 0])[0].at);
    let round = [entry, handler, program.path(&[2, 0])].concat();
    let steps = round.repeat(200);
    let samples = story.run_out(&steps).record().script("-k sysroot/vmlinux --itrace=i1i -F misc,ip").clean().lines();
    let expected = steps.iter().map(|step| format!("{} {:x}", if step.at < KERNEL { "U" } else { "K" }, step.at));
    assert_eq!(samples, expected.collect::<Vec<_>>());
}

#[test]
fn a_call_of_a_null_pointer_is_a_fault_even_without_an_exit() {
    let program = small();
    let ending = on_a_kernel(&program, false).0.run_out(&[program.step(2, 0)]).ending();
    assert_eq!(stack(&ending["fault"]), ["0x0", "0x401006"]);
    assert_eq!(ending["fault"]["bad_target"], true);
}

#[test]
fn interrupts_that_a_thread_came_back_from_are_no_faults() {
    for traces_kernel in [false, true] {
        let program = small();
        let (mut story, kernel) = on_a_kernel(&program, traces_kernel);
        story.core.run(&program.path(&[0, 1, 6])).interrupt(program.at(6), traces_kernel.then_some(KERNEL));
        if traces_kernel {
            story.core.run(&[kernel.step(0, kernel.at(1)), kernel.step(1, program.at(6))]);
        }
        story.core.run(&program.path(&[6, 7, 2, 6, 7, 3, 4]));
        assert_eq!(story.exit().ending().get("fault"), None);
    }
}

#[test]
fn a_crash_is_found_under_the_traced_kernel_that_handles_it() {
    let program = small();
    let (mut story, kernel) = on_a_kernel(&program, true);
    story.core.run(&program.path(&[0, 1, 6, 7])).interrupt(program.at(7), Some(kernel.at(2)));
    story.core.run(&kernel.path(&[2, 2, 3]));
    assert_eq!(stack(&story.exit().ending()["fault"]), ["0x401012", "0x401001"]);
}

fn folded_stacks(program: &X86Program, path: &[usize]) -> Vec<String> {
    let recorded = running(program, PtSetup::default()).run_out(&program.path(path)).record();
    recorded.run("export --format folded --symfs sysroot").clean().lines()
}

#[test]
fn a_call_that_only_reads_its_own_address_makes_no_frame() {
    const POP: &[u8] = &[0x5b];
    let functions =
        [("main", &[Call(3), NOP, Syscall][..]), ("pic", &[Call(4), Plain(POP), Call(7), Ret]), ("leaf", &[Ret])];
    let stacks = folded_stacks(&X86Program::new(BASE, &functions), &[0, 3, 4, 5, 7, 6, 1, 2]);
    assert_eq!(stacks, ["app;main 2", "app;main;pic 4", "app;main;pic;leaf 1"]);
}

#[test]
fn a_retpoline_leaves_no_frame_behind() {
    let functions =
        [("main", &[Call(3), NOP, Syscall][..]), ("thunk", &[Call(5), Jmp(4), NOP, Ret]), ("leaf", &[NOP, Ret])];
    let stacks = folded_stacks(&X86Program::new(BASE, &functions), &[0, 3, 5, 6, 7, 8, 1, 2]);
    assert!(stacks.contains(&"app;main 2".to_owned()) && stacks.contains(&"app;main;leaf 2".to_owned()), "{stacks:?}");
}

#[test]
fn annotate_and_ran_agree_with_the_execution_log() {
    let fixture = Recorded::fixture("calculator-x86");
    for (function, instructions) in true_counts(&fixture, 0) {
        let listed = fixture.run(&format!("annotate {function} --symfs sysroot --json")).exits(0).objects();
        assert_eq!(listed.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), instructions, "{function}");
        let answer = fixture.run(&format!("ran {function} --symfs sysroot")).clean().lines();
        assert_eq!(answer, [format!("'{function}' ran {instructions} instructions")]);
    }
}

#[test]
fn coverage_and_profiles_count_the_entries_of_the_execution_log() {
    let fixture = Recorded::fixture("calculator-x86");
    let mut entries = true_counts(&fixture, 1);
    true_counts(&fixture, 2).into_iter().for_each(|(function, jumps)| *entries.entry(function).or_default() += jumps);
    let counts_in = |command: &str, parse: fn(&str) -> Option<(&str, &str)>| {
        let lines = fixture.run(&format!("{command} --symfs sysroot")).exits(0).stdout;
        let counts = lines.lines().filter_map(parse).filter(|&(function, _)| function != "_start");
        counts.map(|(function, count)| (function.to_owned(), count.parse().unwrap())).collect::<BTreeMap<_, u64>>()
    };
    let covered = counts_in("export --format lcov", |line| {
        line.strip_prefix("FNDA:")?.split_once(',').map(|(count, function)| (function, count))
    });
    let profiled = counts_in("profile --format clang", |line| {
        Some((line.split_once(':')?.0, line.rsplit_once(':')?.1)).filter(|_| !line.starts_with(' '))
    });
    assert_eq!([&covered, &profiled], [&entries; 2]);
}

#[test]
fn diff_finds_the_branch_at_which_two_runs_part() {
    let program = small();
    let run = |path: &[usize]| running(&program, PtSetup::default()).run_out(&program.path(path)).record();
    let (old, new) = (run(&[0, 1, 6, 7, 2, 6, 7, 3, 4, 0, 1]), run(&[0, 1, 6, 7, 2, 6, 7, 3, 4, 5, 6]));
    old.put("new.data", &std::fs::read(new.folder().join("perf.data")).unwrap());
    let text = old.run("diff perf.data new.data --symfs sysroot --first-divergence").exits(1).stdout;
    assert!(["main+0xa", "main+0x0", "main+0x10"].iter().all(|place| text.contains(place)), "{text}");
}
