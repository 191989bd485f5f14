//! `csdecode calls`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cast::{
    APP, KERNEL, assert_same_lines, caller, going_to, handler_after, kernel_time, two_cpus, with_kernel,
};
use crate::command::Recorded;
use crate::support::opcodes::Operation;
use crate::support::path::Step;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;
use crate::support::workload::Workload;
use crate::truth::{FIXTURES, true_counts};

fn lines(recorded: &Recorded, options: &str) -> Vec<String> {
    let lines = recorded.run(&format!("calls --symfs sysroot {options}")).exits(0).lines();
    lines.into_iter().filter(|line| !line.starts_with('#')).collect()
}

fn objects(recorded: &Recorded, options: &str) -> Vec<Value> {
    recorded.run(&format!("calls --symfs sysroot --json {options}")).exits(0).objects()
}

fn number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or_else(|| panic!("{object} has no {key}"))
}

fn length(call: &Value) -> u64 {
    number(call, "running_ns") + number(call, "paused_ns")
}

fn run_alone(app: &Program, pattern: &str, blocks: usize) -> Recorded {
    let mut story = Story::default();
    story.launch(1, "app", app).cpu(0).thread(1).run(&app.start("main").deciding(pattern).blocks(blocks));
    story.record()
}

#[test]
fn calls_hold_each_functions_instructions_and_entries_as_the_emulator_counts_them() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        let (mut own, mut called, mut callers) = (BTreeMap::<String, u64>::new(), true_counts(&fixture, 1), Vec::new());
        for call in objects(&fixture, "").iter().filter(|line| line["type"] == "call") {
            let (name, instructions) = (call["function"].as_str().unwrap().to_owned(), number(call, "instructions"));
            callers.truncate(number(call, "depth") as usize);
            *own.entry(name.clone()).or_default() += instructions;
            if let Some(caller) = callers.last() {
                *own.get_mut(caller).unwrap() -= instructions;
            }
            if call["from"].is_string() && call["start_seen"] == true {
                *called.get_mut(&name).unwrap() -= 1;
            }
            callers.push(name);
        }
        assert_eq!(own, true_counts(&fixture, 0), "{:?}", fixture.folder());
        assert!(called.values().all(|&left| left == 0), "{:?}: {called:?}", fixture.folder());
    }
}

#[test]
fn a_call_lasts_until_its_tail_call_returns_and_endless_ones_do_not_nest() {
    let app = Program::at(APP).function("main").call("send").jump("main");
    let app = app.function("send").nops(1).jump("write").function("write").nops(2).ret();
    assert_eq!(lines(&run_alone(&app, "", 4), ""), ["7 main (start and end not seen)", "5 send", "3 write by a jump"]);

    let app =
        Program::at(APP).function("main").call("ping").function("ping").jump("pong").function("pong").jump("ping");
    let calls = objects(&run_alone(&app, "", 101), "");
    assert_eq!((calls.len(), calls.iter().map(|call| number(call, "depth")).max()), (101, Some(9)));
}

#[test]
fn runs_give_the_calls_that_ranges_do_however_the_trace_is_cut() {
    let unit = Unit { return_stack: true, ..kernel_time() };
    let setup = Setup { unit, cpus: vec![0, 1], sync_period: 300, ..Setup::default() };
    let workload = Workload { seed: 5, is_32_bit: false, processes: 2, functions: 40, turns: 20, longest_turn: 9000 };
    let recorded = workload.record(setup, |_, _| ()).record();
    for view in ["", "--summary", "--summary --function f30 --depth 2"] {
        // There is no inlined code, but the option makes the timeline go range by range.
        let expected = lines(&recorded, &format!("{view} --inline"));
        assert!(!expected.is_empty(), "{view}");
        for cut in ["-j1", "-j3 --piece-size 200"] {
            assert_same_lines(&lines(&recorded, &format!("{view} {cut}")), &expected, &format!("{view} {cut}"));
        }
    }
}

#[test]
fn a_block_that_runs_on_into_the_next_function_goes_there_as_if_by_a_jump() {
    let app = Program::at(APP).function("main").call("head").jump("main");
    let app = app.function("head").nops(2).function("tail").nops(2).ret();
    assert_eq!(lines(&run_alone(&app, "", 3), ""), ["7 main (start and end not seen)", "5 head", "3 tail by a jump"]);
}

#[test]
fn a_loss_cuts_calls_off_and_those_stay_out_of_the_statistics() {
    let (app, mut story) = (caller(), Story::default());
    let mut walker = app.start("main");
    story.launch(1, "app", &app).cpu(0).thread(1).run(&walker.blocks(5)).overflow().run(&app.start("main").blocks(3));
    let recorded = story.record();
    let loss = "[trace lost: the trace unit overflowed]";
    assert_eq!(lines(&recorded, "--function work"), ["3 work", "3 work (end not seen)", loss, "3 work"]);
    assert_eq!(lines(&recorded, "--summary"), ["0 2 17 - - - main", "2 1 9 3 3 3 work"]);
}

#[test]
fn a_pause_is_shown_and_counted_apart_from_running_time() {
    let (app, mut story) = (caller(), two_cpus(kernel_time()));
    let steps = app.start("main").blocks(6);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&steps[..6]).timestamp().run(&steps[6..9]).leave();
    story.switch(0, 1, 0).wait(5000);
    story.switch(1, 0, 1).cpu(1).thread(1).run(&steps[9..11]).timestamp().run(&steps[11..]).leave();
    let found = objects(&story.record(), "--function work");
    let [_, call, pause] = &found[..] else { panic!("{found:?}") };
    assert_eq!([&pause["cause"], &pause["type"]], ["IRQ", "pause"]);
    assert_eq!((number(pause, "depth"), number(pause, "off_cpu_ns")), (1, 5600));
    assert_eq!(call["paused_ns"], pause["paused_ns"]);
    assert!(number(call, "running_ns") <= 3 && (5800..5810).contains(&length(call)), "{call}");
}

#[test]
fn a_traced_handler_lies_within_the_call_that_it_interrupts() {
    let (app, mut story) = (caller(), with_kernel(Unit::default()));
    let steps = app.start("main").blocks(3);
    let tracer = story.launch(1, "app", &app).cpu(0).thread(1).run(&steps[..3]);
    tracer.exception().level(1).run(&handler_after(&steps[..3])).level(0).run(&steps[3..]);
    assert_eq!(lines(&story.record(), "--function work"), ["5 work", "[IRQ]", "2 handler"]);
}

#[test]
fn the_slowest_the_summary_and_the_least_duration_agree_with_the_list_of_all_calls() {
    let fixture = Recorded::fixture("requests");
    let all = objects(&fixture, "--function handle_request --depth 1");
    let mut lengths: Vec<_> = all.iter().filter(|line| line["type"] == "call").map(length).collect();
    lengths.sort_unstable();
    assert_eq!(lengths.len(), 300);

    let slowest = objects(&fixture, "--function handle_request --slowest 3");
    assert_eq!(slowest.iter().rev().map(length).collect::<Vec<_>>(), lengths[297..]);
    assert_eq!(slowest[0]["callees"][0]["function"], "insert");

    let summary = objects(&fixture, "--function handle_request --summary").remove(0);
    let statistics = ["calls", "total", "median", "p99", "longest"].map(|key| number(&summary, key));
    assert_eq!(statistics, [300, lengths.iter().sum(), lengths[149], lengths[296], lengths[299]]);

    let long = objects(&fixture, &format!("--function handle_request --min-duration {}ns", lengths[295]));
    assert_eq!(long.iter().filter(|line| line["depth"] == 0).count(), 5);
}

#[test]
fn recursion_counts_once_and_many_different_lengths_are_rounded_a_little() {
    let app = Program::at(APP).function("main").call("dive").jump("main");
    let app = app.function("dive").jump_if("bottom").call("dive").label("bottom").ret();
    let recorded = run_alone(&app, &("N".repeat(2999) + "E"), 9001);
    let dive = objects(&recorded, "--summary --function dive").remove(0);
    assert_eq!(["calls", "total", "longest"].map(|key| number(&dive, key)), [3000, 8999, 8999]);
    assert!((4499 - 18..4499).contains(&number(&dive, "median")), "{dive}");
}

#[test]
fn a_call_that_outlasts_the_waiting_lines_gets_a_second_line() {
    let recorded = run_alone(&caller(), "", 3 * 150_000);
    let lines = lines(&recorded, "");
    assert_eq!([&lines[0], lines.last().unwrap()], ["... main (start not seen)", "900000 main is not seen to end"]);
    assert_eq!(lines.iter().filter(|line| line.starts_with("3 work")).count(), 150_000);
}

#[test]
fn an_inlined_function_has_the_instructions_that_the_report_gives_it() {
    let fixture = Recorded::fixture("requests");
    let rows = fixture.run("report --symfs sysroot --inline --sort sym --json").objects();
    let reported = rows.iter().find(|row| row["sym"] == "next_random").unwrap();
    let summed = objects(&fixture, "--inline --summary --function next_random").remove(0);
    assert_eq!(number(&summed, "instructions"), number(reported, "inclusive_instructions"));
}

#[test]
fn cycles_are_shared_out_and_none_is_counted_twice() {
    let fixture = Recorded::fixture("checksum");
    let dump = fixture.run("dump --decoded --symfs sysroot").lines();
    let counted: u64 = dump.iter().filter_map(|line| line.split_once("CYCLES : ")?.1.parse::<u64>().ok()).sum();
    let rows = objects(&fixture, "--summary --clock cycles");
    assert!((counted * 99 / 100..=counted).contains(&number(&rows[0], "total")), "{counted}: {}", rows[0]);
    assert!(rows.iter().all(|row| row["total"] == row["cycles"]));
}

#[test]
fn what_cannot_be_measured_or_found_is_refused_with_the_reason() {
    for (fixture, options, status, reason) in [
        ("requests", "--function handle_requets", 1, "no function named 'handle_requets' ran; the nearest name"),
        ("requests", "--min-duration 20", 2, "needs a unit"),
        ("requests", "--min-duration 2ms --clock instructions", 2, "takes no unit"),
        ("requests", "--clock cycles", 1, "no cycle counts"),
        ("pingpong", "--min-duration 2ms", 1, "no timestamps"),
    ] {
        let outcome = Recorded::fixture(fixture).run(&format!("calls --symfs sysroot {options}"));
        assert_eq!(outcome.exits(status).mentions(reason).stdout, "");
    }
}

/// The block at each label in turn, wherever the one before it would have led.
fn blocks_at(program: &Program, labels: &[&str]) -> Vec<Step> {
    let block = |label: &&str| program.start(label).blocks(1);
    labels.iter().map(block).reduce(|steps, next| [going_to(steps, &next), next].concat()).unwrap()
}

/// Each call of a function as its instructions, and whether both its ends were seen.
fn calls_of(recorded: &Recorded, function: &str) -> Vec<(u64, bool)> {
    let all = objects(recorded, "");
    let describe =
        |call: &Value| (number(call, "instructions"), call["start_seen"] == true && call["end_seen"] == true);
    all.iter().filter(|line| line["function"] == function).map(describe).collect()
}

#[test]
fn a_users_call_outlasts_a_gap_in_the_kernel() {
    let kernel = Program::at(KERNEL).function("_text").nops(1);
    let kernel = kernel.function("handler").call("sleep").label("back").then(Operation::Eret);
    let kernel = kernel.function("sleep").nops(1).jump("unseen").label("unseen").nops(2).label("woken").nops(1).ret();
    let app = caller();
    let steps = app.start("main").blocks(3);
    let (before, after) = steps.split_at(3);
    let mut story = Story::new(Setup { traces_kernel: true, ..Setup::default() });
    story.boot(&kernel).launch(1, "app", &app).cpu(0).thread(1).run(before).exception();
    story.cpu(0).level(1).run(&kernel.start("handler").blocks(2)).pause();
    story.cpu(0).run(&going_to(blocks_at(&kernel, &["woken", "back"]), after)).level(0).run(after);
    let recorded = story.record();
    assert_eq!(calls_of(&recorded, "work"), [(9, true)]);
    assert_eq!(calls_of(&recorded, "sleep"), [(2, false), (2, false)]);
}

#[test]
fn a_coroutines_calls_go_on_when_it_is_resumed() {
    let app = Program::at(APP).function("main").call("serve").label("served").jump("main");
    let app = app.function("serve").call("swap").label("again").call("swap").label("done").ret();
    let app = app.function("task").call("produce").label("produced").call("swap").nops(1);
    let app = app.function("produce").call("swap").label("resumed").ret().function("swap").ret();
    let labels =
        "main serve swap task produce swap again swap resumed produced swap done served".split(' ').collect::<Vec<_>>();
    let mut story = Story::default();
    story.launch(1, "app", &app).cpu(0).thread(1).run(&blocks_at(&app, &labels));
    let recorded = story.record();
    assert_eq!([calls_of(&recorded, "serve"), calls_of(&recorded, "produce")], [[(5, true)], [(3, true)]]);
    assert_eq!(objects(&recorded, "--function produce")[0]["coroutine"], 1);
}

#[test]
fn a_slow_call_sums_its_callees_and_those_are_not_ranked_themselves() {
    let app = Program::at(APP).function("main").call("serve").jump("main");
    let app = app.function("serve").call("parse").call("send").call("send").ret();
    let app = app.function("parse").ret().function("send").nops(2).ret();
    let slowest = lines(&run_alone(&app, "", 9), "--function serve --slowest 2");
    assert_eq!(slowest, ["11 serve", "6 send in 2 calls", "1 parse in 1 call"]);
}

#[test]
fn the_median_is_the_middle_one_of_the_calls_whose_start_was_seen() {
    let app = Program::at(APP).function("main").call("work").label("back").jump("main");
    let app = app.function("work").nops(1).label("loop").jump_if("loop").label("end").ret();
    let rounds = app.start("back").deciding("NENEEN").blocks(16);
    let mut story = Story::default();
    story.launch(1, "app", &app).cpu(0).thread(1).run(&going_to(app.start("end").blocks(1), &rounds)).run(&rounds);
    assert_eq!(lines(&story.record(), "--summary --function work"), ["3 1 13 4 5 5 work"]);
}

#[test]
fn a_pause_shorter_than_the_least_duration_is_left_out() {
    let (app, mut story) = (caller(), Story::with(kernel_time()));
    let steps = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&steps[..3]).timestamp().leave();
    story.wait(50_000);
    story.cpu(0).run(&steps[3..4]).timestamp().leave();
    story.wait(1000);
    story.cpu(0).run(&steps[4..]).timestamp().leave();
    let recorded = story.record();
    let pauses = |options| objects(&recorded, options).iter().filter(|line| line["type"] == "pause").count();
    assert_eq!([pauses("--min-duration 500ns"), pauses("--min-duration 10us")], [2, 1]);
}

#[test]
fn control_characters_in_names_do_not_reach_the_terminal() {
    let name = "work\x1b[2J\nforged";
    let (app, mut story) =
        (Program::at(APP).function("main").call(name).jump("main").function(name).ret(), Story::default());
    story.exec(1, "app\x1b[2J\nforged").load(1, "/bin/app\x1b[2J", &app);
    story.cpu(0).thread(1).run(&app.start("main").blocks(5));
    let recorded = story.record();
    for command in ["calls", "calls --summary", "calls --slowest 2", "postmortem --last 5"] {
        let text = recorded.run(&format!("{command} --symfs sysroot")).exits(0).stdout;
        assert!(text.contains("forged") && !text.contains('\x1b') && !text.contains("\nforged"), "{command}: {text:?}");
    }
}
