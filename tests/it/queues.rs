//! The decoder runs ahead of the samples. Whatever it has moved on to, each sample keeps its own thread and level.

use crate::cast::{APP, KERNEL, assert_same_lines, handler_after, ips, kernel, runs, spinner, with_kernel};
use crate::command::Recorded;
use crate::support::opcodes::Operation;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;

const CUTS: [&str; 4] = ["-j1", "-j4", "-j1 --piece-size 1", "-j4 --piece-size 50"];

#[test]
fn two_processes_in_one_binary_never_get_each_others_samples() {
    for itrace in ["i4", "b"] {
        let lines =
            Recorded::fixture("pingpong").script(&format!("--itrace={itrace} -F comm,pid,tid,ip,sym")).clean().lines();
        for (name, ids) in [("thread1", "4101/4101"), ("thread2", "4102/4102")] {
            let samples: Vec<_> = lines.iter().filter(|line| line.ends_with(name)).collect();
            assert!(samples.len() > 1000, "{name} has only {} samples", samples.len());
            assert_eq!(samples.iter().find(|line| !line.starts_with(&format!("{name} {ids} "))), None);
        }
    }
}

#[cfg(unix)]
#[test]
fn grep_finds_no_sample_in_the_other_process() {
    use crate::command::{CSDECODE, Outcome};
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/two_processes.sh");
    Outcome::from(std::process::Command::new("sh").args([script, CSDECODE]).output().unwrap()).clean();
}

#[test]
fn the_thread_changes_at_the_exact_instruction_however_many_contexts_are_queued() {
    let app = Program::at(APP).function("main").nops(2).then(Operation::Isb).nops(1).jump("main");
    let mut story = Story::new(Setup { sync_period: 64, ..Setup::default() });
    story.launch(1, "app", &app).fork(1, 1, 2).fork(1, 1, 3);
    let (mut walker, mut expected) = (app.start("main"), Vec::new());
    for turn in 0..3000 {
        let (tid, steps) = (1 + turn % 3, walker.blocks(1 + turn as usize % 4));
        story.cpu(0).thread(tid).run(&steps);
        expected.extend(ips(&steps).iter().map(|ip| format!("{tid} {ip}")));
    }

    let recorded = story.record();
    for cut in CUTS {
        assert_same_lines(&recorded.script(&format!("--itrace=i1i -F tid,ip {cut}")).clean().lines(), &expected, cut);
    }
}

fn system_call() -> Story {
    let app = Program::at(APP).function("main").nops(1).then(Operation::Svc).nops(1).jump("main");
    let mut walker = app.start("main");
    let (before, after) = (walker.steps(2), walker.blocks(1));
    let mut story = with_kernel(Unit::default());
    story.launch(7, "app", &app);
    story.cpu(0).thread(7).run(&before).exception().level(1).run(&handler_after(&before)).level(0).run(&after);
    story
}

#[test]
fn a_branch_into_the_kernel_and_back_is_kept_with_the_level_of_its_source() {
    let recorded = system_call().record();
    for cut in CUTS {
        assert_eq!(
            recorded.script(&format!("--itrace=b -F flags,ip,addr,sym,dso {cut}")).clean().lines(),
            [
                "tr strt jmp 0 [unknown] ([unknown]) => 400000 main (/bin/app)",
                "syscall 400004 main (/bin/app) => ffff800080000010 handler ([kernel.kallsyms])",
                "sysret ffff800080000014 handler ([kernel.kallsyms]) => 400008 main (/bin/app)",
            ]
        );
    }
}

#[test]
fn instructions_are_read_at_their_own_level() {
    let lines = system_call().script("--itrace=i1i -F ip,sym,insn");
    assert_eq!(
        lines,
        [
            "400000 main insn: 1f 20 03 d5",
            "400004 main insn: 01 00 00 d4",
            "ffff800080000010 handler insn: 1f 20 03 d5",
            "ffff800080000014 handler insn: e0 03 9f d6",
            "400008 main insn: 1f 20 03 d5",
            "40000c main insn: fd ff ff 17",
        ]
    );
}

#[test]
fn a_branch_that_is_pending_when_the_thread_changes_belongs_to_the_old_thread() {
    let app = Program::at(APP).function("first").nops(1).jump("second").function("second").nops(1).jump("first");
    let mut walker = app.start("first");
    let mut story = Story::default();
    story.launch(1, "app", &app).fork(1, 1, 2);
    story.cpu(0).thread(1).run(&walker.blocks(1)).thread(2).run(&walker.blocks(2));

    let recorded = story.record();
    for cut in CUTS {
        let lines = recorded.script(&format!("--itrace=b -F tid,ip,addr {cut}")).clean().lines();
        assert_eq!(lines, ["1 0 => 400000", "1 400004 => 400008", "2 40000c => 400000"]);
    }
}

#[test]
fn contexts_put_no_address_of_their_own_into_samples() {
    let app = spinner(APP, "main", 2);
    let mut story = Story::default();
    story.launch(1, "app", &app).fork(1, 1, 2);
    // A context packet that repeats the last, at the start of a block and at the very end.
    let repeat = [0x80];
    let block = app.start("main").blocks(1);
    story.cpu(0).thread(1).run(&block).raw(&repeat).thread(2).run(&block).raw(&repeat).run(&block).leave();
    story.cpu(0).thread(1).run(&block).raw(&repeat);

    let lines = story.script("--itrace=i1ibl -F ip,addr,brstack");
    let words = lines.iter().flat_map(|line| line.split([' ', '/']));
    let mut addresses: Vec<_> =
        words.filter_map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()).collect();
    addresses.sort_unstable();
    addresses.dedup();
    assert_eq!(addresses, [0, APP, APP + 4]);
}

#[test]
fn opcodes_come_from_the_samples_own_process() {
    let adding = |constant| Program::at(APP).function("main").then(Operation::Add(constant)).jump("main");
    let (one, two) = (adding(1), adding(2));
    let mut story = Story::default();
    story.launch(1, "one", &one).launch(2, "two", &two);
    for _ in 0..50 {
        story.cpu(0).thread(1).run(&one.start("main").steps(1)).leave();
        story.cpu(0).thread(2).run(&two.start("main").steps(1)).leave();
    }

    let recorded = story.record();
    for cut in CUTS {
        let lines = recorded.script(&format!("--itrace=i1i -F comm,ip,insn {cut}")).clean().lines();
        assert_eq!(lines, ["one 400000 insn: 00 04 00 91", "two 400000 insn: 00 08 00 91"].repeat(50));
    }
}

#[test]
fn user_code_of_an_unknown_thread_is_a_loss_and_decoding_goes_on() {
    let app = spinner(APP, "main", 3);
    let steps = app.start("main").blocks(2);
    let mut story = Story::default();
    story.launch(1, "app", &app);
    story.cpu(0).thread(1).run(&steps).leave().thread(999).run(&steps).leave().thread(1).run(&steps).leave();

    let outcome = story.record().script("--itrace=i1i -F tid,ip").exits(0);
    assert_eq!(runs(&outcome.lines(), 1), ["12 1"]);
    assert_ne!(outcome.stderr, "");
}

#[test]
fn an_unknown_thread_keeps_its_id_and_is_named_after_it() {
    let mut story = with_kernel(Unit::default());
    story.cpu(0).thread(999).level(1).run(&kernel().start("handler").blocks(1));
    let first = format!(":999 999 {:x} handler", KERNEL + 0x10);
    assert_eq!(story.script("--itrace=i1i -F comm,tid,ip,sym")[0], first);
}
