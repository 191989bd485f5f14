//! A profile counts exactly the ranges and branches that ran.

use std::collections::BTreeMap;

use crate::cast::{APP, KERNEL, LIBRARY, assert_same_lines, going_to, kernel, kernel_time, spinner, two_cpus};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::opcodes::Operation;
use crate::support::path::{Isa, Kind, Step};
use crate::support::program::Program;
use crate::support::random_program::random_program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, Unit};
use crate::support::workload::{Turn, Workload};

/// BOLT's text for the part of `paths` that lies in `program`. Each path is one unbroken flow of control.
fn true_profile(program: &Program, paths: &[Vec<Step>]) -> Vec<String> {
    let addresses = program.base..program.base + program.code().len() as u64;
    let own = |address| if addresses.contains(&address) { address } else { 0 };
    let (mut ranges, mut branches) = (BTreeMap::new(), BTreeMap::new());
    for range in paths.iter().flat_map(|path| path.split_inclusive(Step::is_taken_branch)) {
        let mut inside = range.iter().map(|step| step.at.address).filter(|address| addresses.contains(address));
        if let Some(first) = inside.next() {
            *ranges.entry((first, inside.next_back().unwrap_or(first))).or_insert(0) += 1;
        }
        let last = range[range.len() - 1];
        let ends = (own(last.at.address), own(last.next.address));
        if last.is_taken_branch() && last.kind != Kind::ExceptionReturn && ends != (0, 0) {
            *branches.entry(ends).or_insert(0) += 1;
        }
    }
    let ranges = ranges.iter().map(|((first, last), count)| format!("F {first:x} {last:x} {count}"));
    ranges.chain(branches.iter().map(|((from, to), count)| format!("B {from:x} {to:x} {count} 0"))).collect()
}

/// The taken branch before each range of `paths` that lies in `program`, with that range.
fn entered_ranges<'p>(program: &Program, paths: &'p [Vec<Step>]) -> Vec<(Step, &'p [Step])> {
    let addresses = program.base..program.base + program.code().len() as u64;
    let mut entered = Vec::new();
    for path in paths {
        let ranges: Vec<_> = path.split_inclusive(Step::is_taken_branch).collect();
        let pairs = ranges.windows(2).map(|pair| (pair[0][pair[0].len() - 1], pair[1]));
        entered.extend(pairs.filter(|(_, range)| addresses.contains(&range[0].at.address)));
    }
    entered
}

fn bounds(range: &[Step]) -> String {
    format!("{:x} {:x}", range[0].at.address, range[range.len() - 1].at.address)
}

/// BOLT's text with its `f` records added to the `F` records, once each is known to count the returns into its range.
fn with_one_kind_of_range(lines: Vec<String>, entered: &[(Step, &[Step])]) -> Vec<String> {
    let mut returns = BTreeMap::new();
    for (_, range) in entered.iter().filter(|(branch, _)| branch.kind == Kind::Return) {
        *returns.entry(bounds(range)).or_insert(0) += 1;
    }
    let (mut ranges, mut branches) = (BTreeMap::new(), Vec::new());
    for line in lines {
        let fields: Vec<_> = line.split(' ').collect();
        let [kind @ ("F" | "f"), first, last, count] = fields[..] else {
            branches.push(line);
            continue;
        };
        let count: u64 = count.parse().unwrap();
        assert!(kind == "F" || returns.get(&format!("{first} {last}")) == Some(&count), "{line}");
        *ranges.entry([first, last].map(|hex| u64::from_str_radix(hex, 16).unwrap())).or_insert(0) += count;
    }
    ranges.iter().map(|([first, last], count)| format!("F {first:x} {last:x} {count}")).chain(branches).collect()
}

/// Every range but a path's first is tied to the branch before it.
#[track_caller]
fn assert_traces(recorded: &Recorded, binary: &str, program: &Program, paths: &[Vec<Step>]) {
    let mut expected = BTreeMap::new();
    for (branch, range) in entered_ranges(program, paths) {
        *expected.entry(format!("{:x} {}", branch.at.address, bounds(range))).or_insert(0) += 1;
    }
    let mut expected: Vec<_> = expected.iter().map(|(trace, count)| format!("{trace} {count}")).collect();
    expected.sort();
    for cut in ["-j1", "-j3 --piece-size 700"] {
        let command = format!("profile --symfs sysroot --format bolt-trace --binary {binary} {cut}");
        let lines = recorded.run(&command).exits(0).lines();
        let mut traces: Vec<_> =
            lines.iter().filter(|line| line.starts_with(['T', 'R'])).map(|line| line[2..].to_owned()).collect();
        traces.sort();
        assert_same_lines(&traces, &expected, &command);
        assert_eq!(lines.iter().filter(|line| line.starts_with('F')).count(), 1, "{command}");
    }
}

#[track_caller]
fn assert_counts(recorded: &Recorded, binary: &str, program: &Program, paths: &[Vec<Step>]) {
    let (expected, entered) = (true_profile(program, paths), entered_ranges(program, paths));
    for cut in ["-j1", "-j3 --piece-size 700"] {
        let command = format!("profile --symfs sysroot --format bolt --binary {binary} {cut}");
        let lines = with_one_kind_of_range(recorded.run(&command).exits(0).lines(), &entered);
        assert_same_lines(&lines, &expected, &command);
    }
}

fn assert_workload_is_counted(setup: Setup, workload: Workload) {
    let mut paths = BTreeMap::<i32, Vec<Step>>::new();
    let mut story = workload.record(setup, |_, Turn { tid, steps }| paths.entry(tid).or_default().extend(steps));
    let (recorded, programs) = (story.record(), workload.programs());
    for (tid, path) in paths {
        let (binary, program, paths) =
            (format!("random{tid}"), &programs[(tid - Workload::FIRST_PID) as usize], [path]);
        assert_counts(&recorded, &binary, program, &paths);
        assert_traces(&recorded, &binary, program, &paths);
    }
}

#[test]
fn ranges_are_joined_across_interrupts_and_moves_to_other_cpus() {
    for (seed, protocol) in (1..).zip([Protocol::Etm4, Protocol::Ete, Protocol::Etm3, Protocol::Ptm]) {
        let unit = Unit { protocol, ..kernel_time() };
        let setup = Setup { unit, cpus: vec![0, 1, 2], choices: Choices::seeded(seed), ..Setup::default() };
        let is_32_bit = protocol.is_32_bit_only();
        let workload = Workload { seed, is_32_bit, processes: 2, functions: 20, turns: 80, longest_turn: 400 };
        assert_workload_is_counted(setup, workload);
    }
}

#[test]
fn more_runs_than_the_caches_hold_are_all_counted() {
    let workload = Workload { seed: 9, is_32_bit: false, processes: 2, functions: 400, turns: 8, longest_turn: 40_000 };
    assert_workload_is_counted(Setup::default(), workload);
}

#[test]
fn ranges_are_joined_across_traced_handlers_even_within_the_kernel() {
    for protocol in [Protocol::Etm4, Protocol::Ete, Protocol::Ptm] {
        let (base, isa) = if protocol.is_32_bit_only() { (0xc000_8000, Isa::A32) } else { (KERNEL, Isa::A64) };
        let app = random_program(1, APP, &[isa], 5);
        let kernel = Program::at(base).function_in(isa, "_text").nops(4).then(Operation::Eret);
        let unit = Unit { protocol, ..Unit::default() };
        let mut story = Story::new(Setup { unit, traces_kernel: true, ..Setup::default() });
        let tracer = story.boot(&kernel).launch(1, "app", &app).cpu(0).thread(1);
        let (path, handler) = (app.start("f0").seeded(1).blocks(200), kernel.start("_text").blocks(1));
        let turns: Vec<_> = path.chunks(7).collect();
        for pair in turns.windows(2) {
            let (start, end) = handler.split_at(2);
            tracer.level(0).run(pair[0]).exception().level(1).run(start).exception();
            tracer.run(&going_to(handler.clone(), end)).run(&going_to(end.to_vec(), pair[1]));
        }
        tracer.level(0).run(turns[turns.len() - 1]).leave();

        let recorded = story.record();
        assert_counts(&recorded, "app", &app, std::slice::from_ref(&path));
        assert_traces(&recorded, "app", &app, std::slice::from_ref(&path));
        assert_counts(&recorded, "vmlinux", &kernel, &vec![handler; 2 * (turns.len() - 1)]);
    }
}

#[test]
fn bolt_is_told_of_returns_to_where_a_jump_also_leads() {
    let app = Program::at(APP).function("main").jump_if("after").call("work").label("after").jump_if("main");
    let app = app.call("work").jump("main").function("work").ret();
    // `after` is reached by a return and left at its first branch, then the same by a jump, then by a return and passed.
    let path = app.start("main").deciding(&"NEEENN".repeat(20)).blocks(20 * 13);
    let mut story = Story::default();
    let tracer = story.launch(1, "app", &app).cpu(0).thread(1);
    path.chunks(31).for_each(|turn| _ = tracer.run(turn).leave());
    let recorded = story.record();
    let text = recorded.run("profile --symfs sysroot --format bolt").clean();
    let continuations: Vec<_> = text
        .lines()
        .into_iter()
        .filter(|line| ["400008", "400010"].contains(&&line[2..8]) && !line.starts_with('B'))
        .collect();
    assert_eq!(continuations, ["F 400008 400008 20", "F 400010 400010 20", "f 400008 400008 20", "f 400008 40000c 20"]);
    let doubled = recorded.put("once", text.stdout.as_bytes()).run("merge once once").clean().lines();
    assert!(["F 400008 400008 40", "f 400008 400008 40"].iter().all(|line| doubled.iter().any(|other| other == line)));
}

/// Thread 1 runs `path`, through `/bin/app` and `/lib/lib.so`.
fn with_library(app: &Program, library: &Program, path: &[Step]) -> Story {
    let mut story = Story::default();
    story.launch(1, "app", app).load(1, "/lib/lib.so", library).cpu(0).thread(1).run(path).leave();
    story
}

#[test]
fn a_branch_between_binaries_counts_in_both_even_if_one_is_missing() {
    let app = Program::at(APP).function("main").nops(1).branch(Operation::IndirectCall, "main");
    let (app, library) = (app.label("back").jump("main"), Program::at(LIBRARY).function("work").nops(2).ret());
    let (work, back) = (library.start("work").blocks(1), app.start("back").blocks(1));
    let round = [going_to(app.start("main").blocks(1), &work), going_to(work, &back), back].concat();
    let paths = [round.repeat(50)];
    let mut story = with_library(&app, &library, &paths[0]);
    assert_counts(&story.record(), "lib.so", &library, &paths);
    assert_counts(&story.record(), "app", &app, &paths);
    story.files.remove("/lib/lib.so");
    assert_counts(&story.record(), "app", &app, &paths);
}

#[test]
fn a_range_that_runs_into_the_next_binary_is_cut_in_two() {
    for ends_in_a_branch in [true, false] {
        let app = Program::at(APP).function("padding").nops(1021).function("main").nops(2);
        let app = if ends_in_a_branch { app.jump_if("main") } else { app.nops(1) };
        let library = Program::at(APP + 0x1000).function("next").nops(1).ret();
        let start = app.start("main").steps(3);
        let round = [start.clone(), going_to(library.start("next").blocks(1), &start)].concat();
        let paths = [[round.repeat(50), start[..1].to_vec()].concat()];
        let recorded = with_library(&app, &library, &paths[0]).record();
        assert_counts(&recorded, "app", &app, &paths);
        assert_counts(&recorded, "lib.so", &library, &paths);
    }
}

#[test]
fn nothing_is_joined_across_a_loss() {
    let (app, mut story) = (spinner(APP, "main", 4), Story::default());
    let round = app.start("main").blocks(1);
    let (start, end) = round.split_at(2);
    let tracer = story.launch(1, "app", &app).cpu(0).thread(1);
    tracer.run(start).leave().run(&round).overflow().run(&round).pause().run(end);
    assert_counts(&story.record(), "app", &app, &[start.to_vec(), round.repeat(2), end.to_vec()]);
}

#[test]
fn ranges_that_are_never_resumed_count_however_many_they_are() {
    let (app, mut story) = (spinner(APP, "main", 40), Story::default());
    let paths: Vec<_> = (1..30).map(|length| app.start("main").steps(length)).collect();
    let tracer = story.launch(1, "app", &app).cpu(0).thread(1);
    paths.iter().for_each(|path| _ = tracer.run(path).leave());
    assert_counts(&story.record(), "app", &app, &paths);
}

/// Two ways in, at `early` and `late`, and two ways out.
fn forked_kernel() -> Program {
    let kernel = Program::at(KERNEL).function("_text").label("early").nops(1).label("late").nops(1).label("middle");
    kernel.jump_if("early").jump("early")
}

#[test]
fn a_handler_is_not_joined_to_what_it_interrupts_at_its_own_address() {
    let (kernel, mut story) = (forked_kernel(), Story::new(Setup { traces_kernel: true, ..Setup::default() }));
    let paths = [kernel.start("early").steps(2), kernel.start("middle").blocks(2)];
    story.boot(&kernel).cpu(0).level(1).run(&paths[0]).exception().run(&paths[1]);
    assert_counts(&story.record(), "vmlinux", &kernel, &paths);
}

#[test]
fn each_cpus_idle_thread_resumes_its_own_range() {
    let kernel = forked_kernel();
    let mut story =
        Story::new(Setup { unit: kernel_time(), cpus: vec![0, 1], traces_kernel: true, ..Setup::default() });
    let paths = [kernel.start("early").deciding("E").blocks(1), kernel.start("late").blocks(2)];
    story.boot(&kernel).cpu(0).level(1).run(&paths[0][..2]).leave();
    story.cpu(1).level(1).run(&paths[1][..1]).leave();
    story.cpu(0).run(&paths[0][2..]).pause();
    story.cpu(1).run(&paths[1][1..]).pause();
    assert_counts(&story.record(), "vmlinux", &kernel, &paths);
}

#[test]
fn either_a_packet_or_an_instruction_can_tell_that_a_handler_has_returned() {
    let app = spinner(APP, "main", 4);
    let round = app.start("main").blocks(1);
    for (protocol, last, packets) in
        [(Protocol::Ete, Operation::Eret, &[][..]), (Protocol::Etm4, Operation::Return, &[0x07])]
    {
        let kernel = Program::at(KERNEL).function("_text").then(last);
        let unit = Unit { protocol, ..Unit::default() };
        let mut story = Story::new(Setup { unit, traces_kernel: true, ..Setup::default() });
        let tracer = story.boot(&kernel).launch(1, "app", &app).cpu(0).thread(1);
        tracer.run(&round[..2]).exception().level(1).run(&going_to(kernel.start("_text").blocks(1), &round[2..]));
        tracer.raw(packets).level(0).run(&round[2..]);
        assert_counts(&story.record(), "app", &app, std::slice::from_ref(&round));
    }
}

#[test]
fn a_timestamp_among_the_runs_puts_a_move_to_another_cpu_in_order() {
    let (app, handler) = (spinner(APP, "main", 4), kernel().start("handler").blocks(1));
    let (path, mut story) = (app.start("main").blocks(20), two_cpus(kernel_time()));
    story.boot(&kernel()).launch(1, "app", &app).fork(1, 1, 2);
    // Only the timestamp amid thread 2's runs shows that thread 1 comes to CPU 0 after it has left CPU 1.
    story.cpu(0).thread(2).run(&path);
    story.cpu(1).thread(1).run(&path[..2]).leave();
    story.wait(100);
    let tracer = story.cpu(0).run(&path).timestamp().run(&path);
    tracer.exception().thread(1).level(1).run(&going_to(handler, &path[2..])).level(0).run(&path[2..]);
    assert_counts(&story.record(), "app", &app, &[path.repeat(4)]);
}
