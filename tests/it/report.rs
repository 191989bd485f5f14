//! `report` counts exactly, whatever tells its rows apart.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cast::{APP, caller, handler_after, kernel_time, with_kernel};
use crate::command::Recorded;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;
use crate::support::workload::Workload;
use crate::truth::{FIXTURES, true_counts};

fn rows(recorded: &Recorded, arguments: &str) -> Vec<Value> {
    recorded.run(&format!("report --symfs sysroot --json {arguments}")).clean().objects()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The counts above 0 in `column`, by `key`.
fn column(rows: &[Value], key: &str, column: &str) -> BTreeMap<String, u64> {
    let counts = rows.iter().map(|row| (text(&row[key]), row[column].as_u64().unwrap()));
    counts.filter(|&(_, count)| count > 0).collect()
}

fn tally(values: impl Iterator<Item = String>) -> BTreeMap<String, u64> {
    values.fold(BTreeMap::new(), |mut counts, value| {
        *counts.entry(value).or_default() += 1;
        counts
    })
}

#[test]
fn instructions_calls_and_tail_calls_are_those_of_the_emulator() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        let rows = rows(&fixture, "--sort sym");
        for (index, name) in ["instructions", "called", "jumped_to"].into_iter().enumerate() {
            assert_eq!(column(&rows, "sym", name), true_counts(&fixture, index), "{name} in {:?}", fixture.folder());
        }
        let sum = |name| column(&rows, "sym", name).values().sum::<u64>();
        assert_eq!(sum("calls"), sum("called"));
    }
}

#[test]
fn every_key_divides_the_instructions_as_script_does() {
    for fixture in ["interrupts", "sort", "checksum"].map(Recorded::fixture) {
        let samples = fixture.script("--itrace=i1 --json -F +srcline -F trace: --full-source-path").clean().objects();
        for key in ["comm", "pid", "tid", "cpu", "dso", "sym", "srcline"] {
            let expected = tally(samples.iter().map(|sample| text(&sample[key])));
            assert_eq!(column(&rows(&fixture, &format!("--sort {key}")), key, "instructions"), expected, "{key}");
        }
    }
}

#[test]
fn inclusive_counts_are_the_instructions_with_the_function_on_their_stack() {
    let fixture = Recorded::fixture("sort");
    let functions = |sample: Value| {
        let mut names: Vec<_> =
            sample["callchain"].as_array().unwrap().iter().map(|frame| text(&frame["sym"])).collect();
        names.sort();
        names.dedup();
        names
    };
    let samples = fixture.script("--itrace=i1g64 --no-inline --json -F ip,sym").clean().objects();
    let expected = tally(samples.into_iter().flat_map(functions));
    assert_eq!(column(&rows(&fixture, "--sort sym"), "sym", "inclusive_instructions"), expected);
}

#[test]
fn the_table_has_every_count_in_the_order_asked_for() {
    let (app, mut story) = (caller(), Story::default());
    let main = app.start("main").blocks(30);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&main[..main.len() - 1]);
    let recorded = story.record();
    let table = |options| recorded.run(&format!("report --symfs sysroot {options}")).clean().lines();
    let lines = [
        "# 59 instructions, 29 taken branches, 10 calls",
        "# self% self incl% incl branches incl-br calls incl-calls called jumped-to comm dso sym",
        "50.85% 30 50.85% 30 10 10 0 0 10 0 app /bin/app work",
        "49.15% 29 100.00% 59 19 29 10 10 0 0 app /bin/app main",
    ];
    assert_eq!(table(""), lines);
    assert_eq!(table("--order inclusive"), [0, 1, 3, 2].map(|index| lines[index]));
}

#[test]
fn the_table_and_json_have_the_same_counts_and_inclusive_ones_break_ties() {
    let fixture = Recorded::fixture("sort");
    let rows = rows(&fixture, "--sort srcline");
    let table = fixture.run("report --symfs sysroot --sort srcline").clean().lines();
    let members =
        "instructions inclusive_instructions branches inclusive_branches calls inclusive_calls called jumped_to";
    assert_eq!(table[2..].len(), rows.len());
    for (line, row) in table[2..].iter().zip(&rows) {
        let counts: Vec<_> = line.split(' ').filter(|cell| cell.parse::<u64>().is_ok()).collect();
        assert_eq!(counts, Vec::from_iter(members.split(' ').map(|member| row[member].to_string())));
    }
    assert!(
        rows.iter()
            .rev()
            .is_sorted_by_key(|row| (row["instructions"].as_u64(), row["inclusive_instructions"].as_u64()))
    );
}

#[test]
fn the_threads_of_a_process_share_its_row() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).fork(1, 1, 2).fork(1, 3, 3);
    for tid in 1..=3 {
        story.cpu(0).thread(tid).run(&app.start("main").blocks(3)).leave();
    }
    assert_eq!(json!(column(&rows(&story.record(), "--sort pid"), "pid", "instructions")), json!({"1": 12, "3": 6}));
}

#[test]
fn a_call_counts_for_the_function_called_even_if_that_starts_with_inlined_code() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        assert_eq!(column(&rows(&fixture, "--sort sym --inline"), "sym", "called"), true_counts(&fixture, 1));
    }
}

#[test]
fn the_kernel_counts_towards_the_code_that_it_interrupts_and_a_call_before_it_still_counts() {
    let (app, mut story) = (caller(), with_kernel(Unit::default()));
    let round = app.start("main").blocks(3);
    let (call, rest) = round.split_at(2);
    story.launch(1, "app", &app).cpu(0).thread(1).run(call).exception();
    story.cpu(0).level(1).run(&handler_after(call)).level(0).run(rest);
    let rows = rows(&story.record(), "--sort el,sym --order inclusive");
    let brief =
        |row: &Value| json!(["el", "sym", "instructions", "inclusive_instructions", "called"].map(|key| &row[key]));
    let expected = [json!([0, "main", 3, 8, 0]), json!([0, "work", 3, 5, 1]), json!([1, "handler", 2, 2, 0])];
    assert_eq!(rows.iter().map(brief).collect::<Vec<_>>(), expected);
}

#[test]
fn a_block_that_runs_on_into_the_next_function_is_divided() {
    let (app, mut story) =
        (Program::at(APP).function("head").nops(2).function("tail").nops(2).jump("head"), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("head").blocks(4));
    let rows = rows(&story.record(), "--sort sym");
    assert_eq!(json!(column(&rows, "sym", "instructions")), json!({"head": 8, "tail": 12}));
    assert_eq!(json!(column(&rows, "sym", "branches")), json!({"tail": 4}));
}

#[test]
fn the_report_is_the_same_on_any_number_of_threads() {
    for fixture in ["sort", "checksum", "pingpong"].map(Recorded::fixture) {
        let report = |jobs| rows(&fixture, &format!("--sort tid,cpu,sym,srcline {jobs}"));
        assert_eq!(report("-j1"), report("-j3 --piece-size 64"));
    }
}

#[test]
fn a_loss_is_reported_and_what_was_decoded_is_counted() {
    let (app, mut story) = (caller(), Story::default());
    let round = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round).overflow().run(&round);
    let recorded = story.record();
    for (option, status) in [("", 0), ("--strict", 1)] {
        let outcome = recorded.run(&format!("report --symfs sysroot {option}")).exits(status).mentions("overflow");
        assert!(outcome.stdout.starts_with("# 12 instructions"));
    }
    assert_eq!(recorded.run("report").exits(1).mentions("/bin/app").stdout, "");
}

#[test]
fn the_short_form_has_three_counts() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(30));
    let lines = story.record().run("report --symfs sysroot --short --sort sym").clean().lines();
    assert_eq!(lines[1..], ["# self% incl% called sym", "50.00% 100.00% 0 main", "50.00% 50.00% 10 work"]);
}

#[test]
fn stretches_count_what_ranges_do_however_the_trace_is_cut() {
    for return_stack in [false, true] {
        let unit = Unit { return_stack, ..kernel_time() };
        let setup = Setup { unit, cpus: vec![0, 1], sync_period: 300, ..Setup::default() };
        let workload =
            Workload { seed: 5, is_32_bit: false, processes: 2, functions: 40, turns: 20, longest_turn: 3000 };
        let recorded = workload.record(setup, |_, _| ()).record();
        // There is no inlined code, but the option makes the report go range by range.
        let expected = rows(&recorded, "--sort tid,cpu,sym --inline");
        assert!(expected.len() > 10);
        let has_counts =
            |row: &Value| ["inclusive_instructions", "called", "jumped_to"].iter().any(|name| row[name] != 0);
        assert!(expected.iter().all(has_counts));
        for options in ["-j1", "-j3 --piece-size 200", "--cpu 0,1"] {
            assert_eq!(rows(&recorded, &format!("--sort tid,cpu,sym {options}")), expected, "{options}");
        }
    }
}

#[test]
fn wrong_keys_are_refused() {
    let fixture = Recorded::fixture("sort");
    fixture.run("report --sort sym,dso,sym").exits(2).mentions("sym twice");
    fixture.run("report --sort overhead").exits(2).mentions("srcline");
}
