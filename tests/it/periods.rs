//! Whatever the period, a sample has the instruction, time and branch history that it would have among all others.

use crate::cast::{APP, assert_same_lines, going_to, ips, kernel, kernel_time, spinner, with_kernel};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::elf::CODE_OFFSET;
use crate::support::path::{Isa, Step};
use crate::support::random_program::random_program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;

/// Instructions that ran with trace on throughout, each with its thread.
type Stretch = Vec<(i32, Step)>;

/// Two threads take turns on one CPU, with traced interrupts. A pause and then an overflow part three stretches.
fn busy_cpu() -> (Recorded, Vec<Stretch>) {
    let (app, mut choices) = (random_program(3, APP, &[Isa::A64], 100), Choices::seeded(3));
    let setup = Setup { unit: kernel_time(), traces_kernel: true, choices: choices.split(), ..Setup::default() };
    let (mut story, mut walker) = (Story::new(setup), app.start("f0").seeded(3));
    let tracer = story.boot(&kernel()).launch(1, "app", &app).fork(1, 1, 2).cpu(0);
    let stretches = [0, 1, 2].map(|index| {
        let (mut stretch, mut tid) = (Stretch::new(), 1);
        for turn in 0..150 {
            let user = walker.steps(1 + choices.below(60));
            let after = walker.blocks(1);
            let handler = going_to(kernel().start("handler").blocks(1), &after);
            tid = if turn % 4 == 0 { 3 - tid } else { tid };
            tracer.thread(tid).level(0).run(&user).exception().level(1).run(&handler).level(0).run(&after);
            stretch.extend([user, handler, after].concat().into_iter().map(|step| (tid, step)));
        }
        _ = if index == 1 { tracer.overflow() } else { tracer.pause() };
        stretch
    });
    (story.record(), stretches.into())
}

/// The lines of `-F tid,period,ip,brstack`. The end of a stretch has a sample of what is left of the period.
fn samples_with_history(stretch: &Stretch, period: usize, depth: usize) -> Vec<String> {
    let (mut lines, mut history) = (Vec::new(), Vec::new());
    for (index, &(tid, step)) in stretch.iter().enumerate() {
        match stretch[..index].last() {
            Some(&(earlier, _)) if earlier != tid => history.clear(),
            Some((_, last)) if last.is_taken_branch() || last.next != step.at => {
                history.push(format!(" {:#x}/{:#x}/-/-/-/0//-", last.at.address, step.at.address));
            }
            _ => {}
        }
        let whole = ((index + 1) % period == 0).then_some(period);
        for weight in whole.into_iter().chain((index + 1 == stretch.len()).then_some(stretch.len() % period)) {
            let branches: String = history.iter().rev().take(depth).map(String::as_str).collect();
            lines.push(format!("{tid} {weight} {:x}{branches}", step.at.address));
        }
    }
    lines
}

#[test]
fn a_branch_history_holds_the_threads_latest_branches_and_exceptions() {
    let (recorded, stretches) = busy_cpu();
    for (period, depth, more) in
        [(7, 20, ""), (3, 2, "--piece-size 100"), (1024, 30, "--piece-size 100"), (1031, 3, ""), (97, 8, "--last 9999")]
    {
        let expected: Vec<_> =
            stretches.iter().flat_map(|stretch| samples_with_history(stretch, period, depth)).collect();
        let arguments = format!("--itrace=i{period}il{depth} -F tid,period,ip,brstack {more}");
        assert_same_lines(&recorded.script(&arguments).exits(0).lines(), &expected, &arguments);
    }
}

#[test]
fn a_long_period_keeps_the_times_and_the_losses() {
    let (recorded, _) = busy_cpu();
    let lines = |period| recorded.script(&format!("--itrace=i{period}ie -F tid,time,ip --ns")).exits(0).lines();
    let (mut expected, mut count) = (lines(1), 0);
    expected.retain(|line| {
        let is_loss = line.contains("overflow");
        count += usize::from(!is_loss);
        is_loss || count % 1024 == 0
    });
    assert!(expected.len() > 10 && expected.iter().any(|line| line.contains("overflow")));
    assert_same_lines(&lines(1024), &expected, "the samples");
}

#[test]
fn every_instruction_of_a_long_block_has_its_sample() {
    let (app, mut story) = (spinner(APP, "main", 1500), Story::default());
    let steps = app.start("main").blocks(2);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&steps);
    assert_same_lines(&story.script("--itrace=i1i -F ip"), &ips(&steps), "the samples");
}

#[test]
fn lines_with_long_names_are_whole_even_past_the_room_for_prepared_lines() {
    // The lines of one round take more than 16 MiB.
    let name = "f".repeat(20_000);
    let (app, mut story) = (spinner(APP, &name, 900), Story::default());
    let steps = app.start(&name).blocks(2);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&steps);
    let outcome = story.record().script("--itrace=i1i -F ip,sym -j1").clean();
    let shown = outcome.stdout.lines().map(|line| line.trim_start().strip_suffix(&name).map(str::trim_end));
    assert!(shown.eq(ips(&steps).iter().map(|ip| Some(ip.as_str()))));
}

#[test]
fn names_of_any_length_are_whole_on_lines_that_are_written_again() {
    for len in [77, 78, 79, 205, 206, 207, 235, 236, 237, 238] {
        let name = "f".repeat(len);
        let (app, mut story) = (spinner(APP, &name, 2), Story::default());
        let steps = app.start(&name).blocks(3);
        story.launch(1, "app", &app).cpu(0).thread(1).run(&steps);
        let recorded = story.record();
        let expected: Vec<_> = ips(&steps).iter().map(|ip| format!("{ip} {name}")).collect();
        assert_same_lines(&recorded.script("--itrace=i1i -F ip,sym").clean().lines(), &expected, "the samples");
        let branches = recorded.script("--itrace=b -F ip,sym,addr").clean().lines();
        assert_eq!(branches[1..3], [0; 2].map(|_| format!("400004 {name} => 400000 {name}")));
    }
}

#[test]
fn one_binary_at_two_addresses_has_the_branch_targets_of_each() {
    let ([app, moved], mut story) = ([APP, 0x7000_0000].map(|base| spinner(base, "main", 2)), Story::default());
    let origin = story.launch(1, "app", &app).exec(2, "app").origin(2, 0);
    story.data.mmap(origin, moved.base, 0x1000, CODE_OFFSET, "/bin/app");
    for (pid, program) in [(1, &app), (2, &moved)] {
        story.cpu(0).thread(pid).run(&program.start("main").blocks(2)).leave();
    }
    let recorded = story.record();
    let expected = ["400004 b #0x400000", "400004 b #0x400000", "70000004 b #0x70000000", "70000004 b #0x70000000"];
    assert_eq!(recorded.script("--itrace=i2i -F ip,disasm -j1").clean().lines(), expected);
    let objects = recorded.script("--itrace=i2i -F ip,disasm -j1 --json").clean().objects();
    let text =
        |object: &serde_json::Value, key: &str| object[key].as_str().unwrap().trim_start_matches("0x").to_owned();
    assert!(objects.iter().map(|object| format!("{} {}", text(object, "ip"), text(object, "disasm"))).eq(expected));
}

#[test]
fn the_last_samples_before_unreadable_code_of_another_thread_stay_with_their_own() {
    let (app, mut story) = (spinner(APP, "main", 2), with_kernel(Unit::default()));
    let round = app.start("main").blocks(1);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round).thread(999).run(&round);
    let recorded = story.record();
    let last = |itrace| recorded.script(&format!("--itrace={itrace} -F tid,ip")).exits(0).lines().pop().unwrap();
    assert_eq!([last("b"), last("i9il")], ["1 400004", "1 400004"]);
}

#[test]
fn a_cycle_count_that_covers_unseen_or_another_threads_instructions_is_left_out() {
    let app = spinner(APP, "main", 3);
    let rounds = app.start("main").blocks(3);
    let paced_instructions = |second_thread, pauses: bool| {
        let mut story = Story::with(Unit { cycle_counts: true, ..Unit::default() });
        let tracer = story.launch(1, "app", &app).fork(1, 1, 2).cpu(0).thread(1).run(&rounds);
        if pauses { tracer.pause() } else { tracer }.thread(second_thread).run(&rounds);
        let samples = story.record().script("--itrace=i1i -F ipc --json").clean().objects();
        samples.iter().filter_map(|sample| sample["instructions"].as_u64()).sum::<u64>()
    };
    // The first count of all has no start, and no sample follows the last.
    assert_eq!(paced_instructions(1, false), 12);
    assert_eq!(paced_instructions(1, true), 9);
    assert_eq!(paced_instructions(2, false), 6);
}
