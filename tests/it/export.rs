//! Timelines, folded stacks and flame graphs.

use std::collections::BTreeMap;
use std::fs;

use crate::cast::{APP, caller, kernel_time, two_cpus};
use crate::command::{Recorded, fixtures};
use crate::perfetto::{self, Row};
use crate::support::frames::frames;
use crate::support::perf_data::AUX_TRUNCATED;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::Unit;
use crate::truth::{FIXTURES, true_counts};

fn export(recorded: &Recorded, arguments: &str) -> Vec<u8> {
    let output = recorded.command(&format!("export --symfs sysroot --format {arguments}")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn text(recorded: &Recorded, format: &str) -> String {
    String::from_utf8(export(recorded, format)).unwrap()
}

fn timeline(recorded: &Recorded, options: &str) -> Vec<Row> {
    perfetto::read(&export(recorded, &format!("perfetto {options}")))
}

/// Each slice as `NAME START+LENGTH`, with a dot for each caller. The first starts at 0.
fn outline(row: &Row) -> Vec<String> {
    let describe = |slice: &perfetto::Slice| {
        let (dots, start) = (".".repeat(slice.depth), slice.start - row.slices[0].start);
        format!("{dots}{} {start}+{}", slice.name, slice.end - slice.start)
    };
    row.slices.iter().map(describe).collect()
}

#[test]
fn folded_stacks_weigh_each_function_as_the_emulator_does() {
    for fixture in FIXTURES.map(Recorded::fixture) {
        let mut weights = BTreeMap::new();
        for line in text(&fixture, "folded").lines() {
            let (function, weight) = line.rsplit(';').next().unwrap().split_once(' ').unwrap();
            *weights.entry(function.to_owned()).or_default() += weight.parse::<u64>().unwrap();
        }
        assert_eq!(weights, true_counts(&fixture, 0), "{:?}", fixture.folder());
    }
}

#[test]
fn slices_hold_each_functions_instructions_on_either_clock() {
    for (fixture, clock) in FIXTURES.map(|name| [(name, ""), (name, "--clock instructions")]).concat() {
        let (fixture, mut own) = (Recorded::fixture(fixture), BTreeMap::<String, u64>::new());
        for row in timeline(&fixture, clock) {
            let mut callers: Vec<String> = Vec::new();
            for slice in row.slices {
                assert!(slice.end - slice.start >= slice.instructions / 2, "{slice:?}");
                if slice.instructions == 0 {
                    continue;
                }
                callers.truncate(slice.depth);
                *own.entry(slice.name.clone()).or_default() += slice.instructions;
                callers.last().inspect(|&caller| *own.get_mut(caller).unwrap() -= slice.instructions);
                callers.push(slice.name);
            }
        }
        assert_eq!(own, true_counts(&fixture, 0), "{:?} {clock}", fixture.folder());
    }
}

#[test]
fn without_time_the_clock_is_the_threads_own_instructions_and_a_loss_is_marked() {
    let (app, mut story) = (caller(), Story::default());
    let mut walker = app.start("main");
    story.launch(1, "app", &app).fork(1, 1, 2).rename(2, "helper");
    story.cpu(0).thread(1).run(&walker.blocks(4)).leave().thread(2).run(&app.start("main").blocks(3)).leave();
    story.cpu(0).thread(1).run(&walker.blocks(1)).overflow().run(&app.start("work").blocks(1));
    let rows = timeline(&story.record(), "");
    assert_eq!(rows.iter().map(|row| (row.tid, row.name.as_str())).collect::<Vec<_>>(), [(1, "app"), (2, "helper")]);
    let mut lines = outline(&rows[0]);
    let mark = lines.remove(3);
    assert!(mark.starts_with("trace lost: ") && mark.contains("overflow") && mark.ends_with(" 11+0"), "{mark}");
    assert_eq!(lines, ["main 0+11", ".work 2+3", ".work 8+3", "work 11+3"]);
    assert_eq!(outline(&rows[1]), ["main 0+6", ".work 2+3"]);
}

#[test]
fn time_between_timestamps_is_shared_out_by_instructions() {
    let (app, mut story) = (caller(), Story::new(Setup { unit: kernel_time(), tick: 10, ..Setup::default() }));
    story.launch(1, "app", &app);
    let (start, mut walker) = (story.now(), app.start("main"));
    story.cpu(0).thread(1).run(&walker.blocks(3)).timestamp().run(&walker.blocks(6)).timestamp();
    let row = timeline(&story.record(), "").remove(0);
    let calls: Vec<_> = row.slices[1..].iter().map(|slice| (slice.start - start, slice.end - start)).collect();
    // The first timestamp, at 20, follows the first call, but is all there is to start from.
    assert_eq!(calls, [(33, 53), (80, 110), (140, 170)]);
}

#[test]
fn a_call_lasts_through_a_pause_and_a_move_to_another_cpu() {
    let (app, mut story) = (caller(), two_cpus(kernel_time()));
    let round = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round[..3]).leave();
    story.wait(5000);
    story.cpu(1).thread(1).run(&round[3..]).leave();
    let recorded = story.record();
    // Time starts with the first timestamp, which follows the call.
    assert_eq!(outline(&timeline(&recorded, "")[0]), ["main 0+5004", ".work 0+5003", "..pause: IRQ 1+5002"]);
    assert_eq!(outline(&timeline(&recorded, "--clock instructions")[0]), ["main 0+6", ".work 2+3"]);
}

#[test]
fn calls_deeper_than_perfetto_can_nest_count_as_their_callers_own() {
    let app = Program::at(APP).function("dive").jump_if("bottom").call("dive").label("bottom").ret();
    let (mut story, turns) = (Story::default(), "N".repeat(600) + "E");
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("dive").deciding(&turns).steps(1801));
    let lines = outline(&timeline(&story.record(), "")[0]);
    assert_eq!((lines.len(), lines[1].as_str()), (511, ".dive 2+1799"));
    assert_eq!(lines[510].trim_start_matches('.'), "dive 1020+272");
}

#[test]
fn a_loss_before_any_thread_is_known_is_marked_on_a_track_of_its_cpu() {
    for unit in [Unit::default(), kernel_time()] {
        let (app, mut story) = (caller(), two_cpus(unit));
        let no_sync = frames(&[(story.trace_id(1), &[0x55; 40])]);
        story.launch(1, "app", &app).fragment(1, &no_sync, AUX_TRUNCATED);
        story.cpu(0).thread(1).run(&app.start("main").blocks(3)).leave();
        let mut rows = timeline(&story.record(), "");
        rows.sort_by_key(|row| row.tid);
        assert!(matches!(&rows[0].slices[..], [mark] if mark.name.starts_with("trace lost")), "{rows:?}");
        assert_eq!((rows[1].tid, rows[1].slices.len()), (1, 2));
        assert!(rows[0].slices[0].start.abs_diff(rows[1].slices[0].start) < 1000, "{rows:?}");
    }
}

#[test]
fn slices_have_their_source_and_the_options_of_calls_cut_them_down() {
    let fixture = Recorded::fixture("requests");
    let slices = timeline(&fixture, "--function grow_cache --depth 1").remove(0).slices;
    let calls: Vec<_> = slices.iter().filter(|slice| slice.depth == 0).collect();
    assert_eq!(calls.iter().map(|call| &*call.name).collect::<Vec<_>>(), ["grow_cache"; 5]);
    assert_eq!(calls[0].details, ["source=./fixtures/programs/server.c:23", "called_from=server.c:34"]);
    assert_eq!(slices.iter().filter(|slice| slice.name == "pause: System call").count(), 5);

    let long = timeline(&fixture, "--min-duration 3us").remove(0).slices;
    let all = timeline(&fixture, "").remove(0).slices;
    let starts = |slices: &[perfetto::Slice]| {
        Vec::from_iter(slices.iter().filter(|slice| slice.end - slice.start >= 3000).map(|slice| slice.start))
    };
    assert_eq!((starts(&long).len(), starts(&long)), (long.len(), starts(&all)));
}

#[test]
fn faults_tracepoints_and_time_off_the_cpu_are_marked() {
    let crash = timeline(&Recorded::fixture("crash"), "--clock instructions").remove(0);
    assert_eq!(crash.slices.last().map(|slice| &*slice.name), Some("Data Abort"));

    let rows = timeline(&Recorded::fixture("interrupts"), "--tid 4101");
    let tracepoints = rows.iter().find(|row| row.name == "tracepoints").unwrap();
    assert_eq!((rows.len(), tracepoints.tid, tracepoints.slices.len()), (2, 4101, 12));
    assert_eq!(tracepoints.slices[0].name, "irq:irq_handler_entry");
    assert_eq!(tracepoints.slices[0].details, ["irq=11", "name=arch_timer"]);

    let (app, mut story) = (caller(), Story::with(kernel_time()));
    let mut walker = app.start("main");
    story.launch(1, "app", &app).cpu(0).thread(1).run(&walker.blocks(1)).leave();
    story.switch(0, 1, 0).wait(7000);
    story.switch(0, 0, 1).cpu(0).thread(1).run(&walker.blocks(2)).leave();
    let rows = timeline(&story.record(), "");
    assert_eq!((rows[1].tid, &*rows[1].name, outline(&rows[1])), (1, "off the CPU", vec!["waiting 0+7600".to_owned()]));
}

#[test]
fn every_format_is_the_same_on_any_number_of_threads() {
    let fixture = Recorded::fixture("sort");
    for format in ["perfetto", "folded", "flamegraph"] {
        let [one, many] = ["-j1", "-j3 --piece-size 64"].map(|jobs| export(&fixture, &format!("{format} {jobs}")));
        assert!(one == many, "{format}");
    }
}

#[test]
fn the_manuals_flame_graph_is_that_of_the_sort_fixture() {
    let (path, graph) = (fixtures().join("../docs/flamegraph.svg"), text(&Recorded::fixture("sort"), "flamegraph"));
    assert!(graph.contains("<title>main (56,479 instructions, 99.97%)</title>"));
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(&path, &graph).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap().lines().eq(graph.lines()), "docs/flamegraph.svg is out of date");
}

#[test]
fn names_stay_text_in_every_format() {
    let (function, thread) = ("<b x=\"1\">&;'\n\x1b[2J]]>", "</g>;\"\t 12");
    let (shown_function, shown_thread) = ("<b x=\"1\">&;'\\x0a\\x1b[2J]]>", "</g>;\"\\x09 12");
    let (app, mut story) = (Program::at(APP).function(function).nops(1).jump(function), Story::default());
    story.launch(1, "app", &app).rename(1, thread).cpu(0).thread(1).run(&app.start(function).blocks(5));
    let recorded = story.record();

    let row = timeline(&recorded, "").remove(0);
    assert_eq!([&row.name, &row.slices[0].name], [shown_thread, shown_function]);
    assert_eq!(text(&recorded, "folded"), "</g>\\x3b\"\\x09\\x2012;<b x=\"1\">&\\x3b'\\x0a\\x1b[2J]]> 10\n");
    let graph = text(&recorded, "flamegraph");
    assert!(
        graph.contains("<title>&lt;b x=&quot;1&quot;&gt;&amp;\\x3b&apos;\\x0a\\x1b[2J]]&gt; (10 instructions"),
        "{graph}"
    );
    assert!(!graph.contains("<b ") && !graph.contains("</g>\\") && !graph.contains('\x1b'));

    let row = recorded.run("report --symfs sysroot --json").clean().objects().remove(0);
    assert_eq!([&row["comm"], &row["sym"]], [shown_thread, shown_function]);
    for command in ["report", "script --call-trace", "script --itrace=i1g", "script --itrace=b"] {
        let text = recorded.run(&format!("{command} --symfs sysroot")).clean().stdout;
        assert!(text.contains(shown_thread) && text.contains(shown_function) && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_failed_export_says_why_and_leaves_the_old_file() {
    let (app, mut story) = (caller(), Story::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(3));
    let recorded = story.record();
    recorded.put("out", b"old");
    for (arguments, status, reason) in [
        ("--format flamegraph", 1, "/bin/app"),
        ("--format perfetto", 1, "/bin/app"),
        ("--symfs sysroot --format perfetto --clock time", 1, "--clock instructions"),
        ("--symfs sysroot --format folded --clock time", 2, "only for --format perfetto"),
    ] {
        recorded.run(&format!("export -o out {arguments}")).exits(status).mentions(reason);
        assert_eq!(fs::read(recorded.folder().join("out")).unwrap(), b"old");
    }
    recorded.run("export --symfs sysroot --format folded -o perf.data").exits(2).mentions("overwrite");
    recorded.run("export --symfs sysroot --format folded -o out").clean();
    assert_eq!(fs::read(recorded.folder().join("out")).unwrap(), b"app;main 3\napp;main;work 3\n");
}
