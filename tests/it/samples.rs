//! Which samples are made, and their flags and times.

use crate::cast::{APP, caller, going_to, handler_after, ips, kernel_time, spinner, two_cpus, with_kernel};
use crate::support::opcodes::Operation;
use crate::support::program::Program;
use crate::support::story::Story;
use crate::support::trace::{Protocol, Timestamps, Unit};

/// Thread 1 runs [`caller`] in turns of the given lengths, fragment by fragment. An interrupt ends each turn.
fn calling(fragments: &[&[usize]]) -> Story {
    let app = caller();
    let mut walker = app.start("main");
    let mut story = Story::default();
    story.launch(1, "app", &app);
    for &turns in fragments {
        for &length in turns {
            story.cpu(0).thread(1).run(&walker.steps(length)).leave();
        }
        story.flush(0);
    }
    story
}

fn nanoseconds(line: &str) -> u64 {
    line.split(':').next().unwrap().replace('.', "").parse().unwrap()
}

#[test]
fn the_period_counts_on_across_pauses_and_fragments() {
    let every_fourth: Vec<_> = ips(&caller().start("main").steps(16)).into_iter().skip(3).step_by(4).collect();
    assert_eq!(calling(&[&[3, 3], &[1], &[9]]).script("--itrace=i4i -F ip"), every_fourth);
}

#[test]
fn with_branch_history_a_pause_makes_a_sample_of_the_remainder() {
    let lines = calling(&[&[7, 1]]).script("--itrace=i5il -F period,ip");
    assert_eq!(lines, ["5 400014", "2 400000", "1 400004"]);
}

#[test]
fn calls_are_the_default_and_returns_can_be_had_alone() {
    let mut story = calling(&[&[7]]);
    let without_ends = |mut lines: Vec<String>| {
        lines.retain(|line| !line.starts_with("tr "));
        lines
    };
    assert_eq!(without_ends(story.script("-F flags,ip,addr")), ["call 400004 => 40000c"]);
    assert_eq!(without_ends(story.script("--itrace=r -F flags,ip,addr")), ["return 400014 => 400008"]);
}

#[test]
fn a_ranges_instructions_come_before_the_branch_that_led_into_it() {
    let lines = calling(&[&[4]]).script("--itrace=i2ib -F event,ip");
    assert_eq!(lines[..4], ["instructions:u: 400004", "branches:u: 0", "instructions:u: 400010", "branches:u: 400004"]);
}

#[test]
fn only_the_branch_instruction_has_flags() {
    let lines = calling(&[&[7]]).script("--itrace=i1i -F flags,ip");
    assert_eq!(lines[..6], ["400000", "call 400004", "40000c", "400010", "return 400014", "jmp 400008"]);
}

#[test]
fn an_exception_straight_after_a_branch_makes_one_sample() {
    let app = caller();
    let before = app.start("main").blocks(1);
    let mut story = with_kernel(Unit::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&before).exception().level(1).run(&handler_after(&before));
    assert_eq!(story.script("--itrace=b -F flags,ip,addr")[1..], ["hw int 400004 => ffff800080000010"]);
}

#[test]
fn an_exception_that_gives_a_branchs_target_leaves_the_return_stack_alone() {
    let app = Program::at(APP).function("main").call("dispatch").nops(1).jump("main");
    let app = app.function("dispatch").branch(Operation::IndirectJump, "case").nops(3).label("case").nops(1).ret();
    for protocol in [Protocol::Etm4, Protocol::Ete] {
        let mut walker = app.start("main");
        let (before, after) = (walker.blocks(2), walker.blocks(2));
        let handler = handler_after(&before);
        let mut story =
            with_kernel(Unit { protocol, return_stack: true, exceptions_give_targets: true, ..Unit::default() });
        story
            .launch(1, "app", &app)
            .cpu(0)
            .thread(1)
            .run(&before)
            .exception()
            .level(1)
            .run(&handler)
            .level(0)
            .run(&after);
        assert_eq!(story.script("--itrace=i1i -F ip"), ips(&[before, handler, after].concat()));
    }
}

#[test]
fn trace_before_the_first_timestamp_and_in_the_last_frame_is_decoded() {
    let app = spinner(APP, "main", 2);
    // Each length ends at another byte of a frame.
    for rounds in (1..400).step_by(23) {
        let steps = app.start("main").blocks(rounds);
        let mut story = Story::with(kernel_time());
        story.launch(1, "app", &app);
        let mut untimed = Story::default();
        untimed.cpu(0).thread(1).run(&steps).leave();
        story.fragment(0, &untimed.drain(&[0]), 0).cpu(0).thread(1).run(&steps).leave();
        assert_eq!(story.script("--itrace=i1i -F ip"), ips(&steps.repeat(2)));
    }
}

/// Five groups of 12 instructions, and the time at the start and after each group.
fn stamped(timestamps: Timestamps) -> (Story, Vec<u64>) {
    let app = spinner(APP, "main", 4);
    let mut story = Story::with(Unit { timestamps, ..Unit::default() });
    let mut times = vec![story.launch(1, "app", &app).now()];
    for pause in [0, 10, 50_000, 3, 700] {
        story.wait(pause);
        story.cpu(0).thread(1).run(&app.start("main").blocks(3)).timestamp();
        times.push(story.now());
    }
    (story, times)
}

#[test]
fn a_samples_time_lies_between_the_timestamps_on_either_side() {
    let (mut story, stamps) = stamped(Timestamps::KernelTime);
    let times: Vec<_> = story.script("--itrace=i1i -F time,ip --ns").iter().map(|line| nanoseconds(line)).collect();
    assert_eq!(times.len(), 60);
    assert!(times.is_sorted(), "{times:?}");
    for (group, bounds) in times.chunks(12).zip(stamps.windows(2)) {
        assert!(group.iter().all(|time| (bounds[0]..=bounds[1]).contains(time)), "{group:?} is not within {bounds:?}");
    }
}

#[test]
fn a_clock_of_the_traces_own_is_shown_only_on_request() {
    let recorded = stamped(Timestamps::OwnClock).0.record();
    let times = |itrace| {
        let lines = recorded.script(&format!("--itrace={itrace} -F time,ip --ns")).exits(0).lines();
        let mut times: Vec<_> = lines.iter().map(|line| nanoseconds(line)).collect();
        times.dedup();
        times
    };
    assert_eq!(times("i1i").len(), 1);
    let own = times("i1iT");
    assert!(own.is_sorted() && own.last().unwrap() - own[0] > 50_000, "{own:?}");
}

#[test]
fn timestamps_order_the_cpus_unless_they_are_to_be_ignored() {
    let app = spinner(APP, "main", 2);
    let mut story = two_cpus(kernel_time());
    story.launch(1, "app", &app);
    for cpu in [1, 0, 1, 0] {
        story.cpu(cpu).thread(1).run(&app.start("main").blocks(1)).leave();
        story.wait(1000);
    }
    let mut cpus = |itrace| story.script(&format!("--itrace={itrace} -F cpu")).concat();
    assert_eq!(cpus("i2i"), "[001][000][001][000]");
    assert_eq!(cpus("i2iZ"), "[000][000][001][001]");
}

#[test]
fn a_timestamp_that_goes_back_is_ignored() {
    let (app, mut story) = (spinner(APP, "main", 2), Story::with(kernel_time()));
    let (round, tracer) = (app.start("main").blocks(1), story.launch(1, "app", &app).cpu(0).thread(1));
    tracer.run(&round).timestamp().now -= 100;
    tracer.timestamp().run(&round);
    let times: Vec<_> = story.script("--itrace=i1i -F time,ip --ns").iter().map(|line| nanoseconds(line)).collect();
    assert!(times.len() == 4 && times.is_sorted(), "{times:?}");
}

#[test]
fn a_return_from_an_exception_is_known_by_its_packet_or_by_its_instruction() {
    let app = Program::at(APP).function("main").then(Operation::Svc).label("after").jump("after");
    let app = app.function("by_instruction").then(Operation::Eret).function("by_packet").ret();
    let (call, after) = (app.start("main").steps(1), app.start("after").blocks(1));
    for (protocol, handler, packet) in
        [(Protocol::Ete, "by_instruction", &[][..]), (Protocol::Etm4, "by_packet", &[0x07])]
    {
        let mut story = Story::with(Unit { protocol, ..Unit::default() });
        let tracer = story.launch(1, "app", &app).cpu(0).thread(1).run(&call).exception();
        tracer.run(&going_to(app.start(handler).blocks(1), &after));
        if !packet.is_empty() {
            tracer.raw(packet);
        }
        tracer.run(&after).leave();
        let lines = story.script("--itrace=b -F flags,ip,addr");
        assert_eq!(lines[2], format!("sysret {:x} => 400004", app.address(handler)));
    }
}
