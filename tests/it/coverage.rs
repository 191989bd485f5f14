//! Coverage, `annotate` and `ran` give exact counts, also of what never ran.

use std::fs;

use crate::cast::APP;
use crate::command::Recorded;
use crate::support::program::Program;
use crate::support::story::Story;

const LCOV: &str = "export --symfs sysroot --format lcov";

fn sort() -> Recorded {
    Recorded::fixture("sort")
}

/// The number of the first line of `sort.c` that holds some text.
fn line_with(text: &str) -> usize {
    include_str!("../../fixtures/programs/sort.c").lines().position(|line| line.contains(text)).unwrap() + 1
}

fn record_of_sort_c(options: &str) -> Vec<String> {
    let lines = sort().run(&format!("{LCOV} {options}")).clean().lines().into_iter();
    lines.skip_while(|line| !line.ends_with("/sort.c")).take_while(|line| line != "end_of_record").collect()
}

#[test]
fn functions_are_entered_as_often_as_the_execution_log_says() {
    let lines = sort().run(LCOV).clean().lines();
    let truth = fs::read_to_string(sort().folder().join("truth/functions.txt")).unwrap();
    let mut checked = 0;
    for row in truth.lines().skip(1) {
        let [_, calls, jumps, name, _] = row.split(' ').collect::<Vec<_>>()[..] else { panic!("{row}") };
        // These are in assembly, and have no lines.
        if !["_start", "save_context", "resume_context"].contains(&name) {
            let entered = calls.parse::<u64>().unwrap() + jumps.parse::<u64>().unwrap();
            assert!(lines.contains(&format!("FNDA:{entered},{name}")), "{name}: {lines:?}");
            checked += 1;
        }
    }
    assert!(checked > 10);
}

#[test]
fn lines_and_branches_are_counted_and_summed_over_recordings() {
    let (compared, failed) = (line_with("return left < right"), line_with("if (count <= SHORT_RUN)"));
    for (options, times) in [("", 1), ("-i perf.data perf.data", 2), ("-i perf.data -i perf.data -i perf.data", 3)] {
        let lines = record_of_sort_c(options);
        assert!(lines.contains(&format!("DA:{compared},{}", 2860 * times)), "{lines:?}");
        // `quicksort` goes to `insertion_sort` 98 times, and to `partition` 94 times.
        let outcomes =
            lines.iter().filter_map(|line| line.strip_prefix(&format!("BRDA:{failed},"))?.rsplit(',').next());
        assert_eq!(outcomes.map(|count| count.parse::<u64>().unwrap()).sum::<u64>(), (98 + 94) * times, "{lines:?}");
    }
}

#[test]
fn a_filter_of_symbols_leaves_other_code_out_and_does_not_call_it_uncovered() {
    let lines = record_of_sort_c("--symbols ascending");
    assert!(
        lines.contains(&"FNF:1".to_owned())
            && !lines.iter().any(|line| line.starts_with("DA:") && line.ends_with(",0"))
    );
}

#[test]
fn losses_make_coverage_a_lower_bound() {
    let whole = fs::read(sort().folder().join("perf.data")).unwrap();
    let arguments = format!("{LCOV} -i perf.data -");
    sort().run_with_input(&arguments, whole[..whole.len() * 3 / 4].to_vec()).exits(0).mentions("lower bound");
}

/// `work` loops back to its own start twice in each of four calls. `unused` never runs.
fn looping(is_lossy: bool) -> Recorded {
    let main = Program::at(APP).function("main").call("work").jump("main");
    let program = main.function("work").nops(1).jump_if("work").ret().nops(1).function("unused").ret();
    let mut story = Story::default();
    story.launch(1, "app", &program).cpu(0).thread(1).run(&program.start("main").deciding("EEN").blocks(24));
    if is_lossy {
        story.cpu(0).overflow();
    }
    story.record()
}

#[test]
fn annotate_shows_every_instruction_and_how_often_a_branch_was_taken() {
    let recorded = looping(false);
    let lines = recorded.run("annotate work --symfs sysroot").clean().lines();
    assert_eq!(lines[0], "# work in /bin/app: 28 instructions, entered 4 times");
    let rows = recorded.run("annotate work --symfs sysroot --json").clean().objects();
    let counts: Vec<_> = rows.iter().map(|row| (row["count"].as_u64().unwrap(), row["taken"].as_u64())).collect();
    assert_eq!(counts, [(12, None), (12, Some(8)), (4, Some(4)), (0, None)]);
    assert_eq!(recorded.run("annotate unused --symfs sysroot --json").clean().objects()[0]["count"], 0);
    recorded.run("annotate wrok --symfs sysroot").exits(1).mentions("the nearest name is 'work'");
    recorded.run(LCOV).exits(1).mentions("build with -g");
}

#[test]
fn the_status_tells_ran_from_never_ran_and_from_no_such_name() {
    let recorded = looping(false);
    assert_eq!(recorded.run("ran work --symfs sysroot").clean().stdout, "'work' ran 28 instructions\n");
    recorded.run("ran unused --symfs sysroot").exits(3);
    recorded.run("ran unsued --symfs sysroot").exits(4).mentions("'unused'");
    recorded.run("ran unused --symfs sysroot --comms typo").exits(1);
}

#[test]
fn never_ran_is_not_claimed_past_a_loss_or_of_inlined_code() {
    let recorded = looping(true);
    recorded.run("ran unused --symfs sysroot").exits(1).mentions("cannot tell");
    recorded.run("ran unused --symfs sysroot --despite-losses").exits(3);
    recorded.run("ran work --symfs sysroot").exits(0);
    sort().run("ran swap --symfs sysroot").clean();
    sort().run("ran swap --symfs sysroot --symbols main").exits(3);
}
