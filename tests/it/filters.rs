//! A filter chooses the same instructions in every command.

use std::collections::BTreeMap;

use crate::command::Recorded;

/// Each fixture with filters that keep some of its instructions, but not all.
const FILTERS: [(&str, &str); 9] = [
    ("pingpong", "--comms thread1"),
    ("interrupts", "--comms thread2 --symbols thread2"),
    ("interrupts", "--time 50%/2"),
    ("sort", "--cpu 1"),
    ("sort", "--time 20%-70% --cpu 0"),
    ("sort", "--symbols partition,ascending"),
    ("sort", "--addr-range 400604-400614"),
    ("checksum", "--dsos libdigest.so"),
    ("checksum", "--dsos checksum"),
];

fn run(fixture: &Recorded, command: &str, filter: &str) -> String {
    fixture.run(&format!("{command} --symfs sysroot {filter}")).clean().stdout
}

fn instructions_by_symbol(fixture: &Recorded, filter: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for sample in fixture.script(&format!("--itrace=i1 --json -F trace: {filter}")).clean().objects() {
        *counts.entry(sample["sym"].to_string()).or_default() += 1;
    }
    counts
}

#[test]
fn report_export_and_profile_count_the_instructions_that_script_prints() {
    for (name, filter) in FILTERS {
        let fixture = Recorded::fixture(name);
        let expected = instructions_by_symbol(&fixture, filter);
        let total: u64 = expected.values().sum();
        assert!(0 < total && total < instructions_by_symbol(&fixture, "").values().sum(), "{filter}");

        let rows = fixture.run(&format!("report --symfs sysroot --sort sym --json {filter}")).clean().objects();
        let reported = rows.iter().map(|row| (row["sym"].to_string(), row["instructions"].as_u64().unwrap()));
        assert_eq!(reported.filter(|&(_, count)| count > 0).collect::<BTreeMap<_, _>>(), expected, "{filter}");

        let folded = run(&fixture, "export --format folded", filter);
        let weights = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        assert_eq!(weights.sum::<u64>(), total, "{filter}");

        let profile = run(&fixture, "profile --format bolt", filter);
        let ranges = profile.lines().filter(|line| line.starts_with(['F', 'f'])).map(|line| {
            let words: Vec<_> = line.split(' ').collect();
            let address = |index: usize| u64::from_str_radix(words[index], 16).unwrap();
            ((address(2) - address(1)) / 4 + 1) * words[3].parse::<u64>().unwrap()
        });
        assert_eq!(ranges.sum::<u64>(), total, "{filter}");
    }
}

#[test]
fn filtered_code_keeps_its_callers() {
    let fixture = Recorded::fixture("sort");
    let all = run(&fixture, "export --format folded", "");
    let expected: Vec<_> = all.lines().filter(|line| line.contains(";ascending ")).collect();
    assert!(expected.len() > 1);
    assert_eq!(Vec::from_iter(run(&fixture, "export --format folded", "--symbols ascending").lines()), expected);
}

#[test]
fn a_timeline_has_no_track_for_a_thread_that_is_filtered_out() {
    let fixture = Recorded::fixture("pingpong");
    let timeline = run(&fixture, "export --format perfetto", "--comms thread1");
    assert!(timeline.contains("thread1") && !timeline.contains("thread2"));
}

#[test]
fn ordinary_samples_are_filtered_before_they_are_counted() {
    let report = run(&Recorded::fixture("interrupts"), "report --no-itrace", "--comms thread2");
    assert!(report.contains("thread2") && !report.contains("thread1"));
}

#[test]
fn a_filter_that_cannot_match_is_named() {
    let fixture = Recorded::fixture("pingpong");
    fixture.run("report --symfs sysroot --tid 1").exits(0).mentions("nothing matched --tid");
    fixture.run("report --symfs sysroot --addr-range 1-2").exits(0).mentions("nothing matched --addr-range");
    for command in ["ran main", "annotate main", "export --format lcov"] {
        fixture.run(&format!("{command} --symfs sysroot --tid 1")).exits(1).mentions("filter");
    }
    fixture
        .run("profile --symfs sysroot --format llvm --symbols absent")
        .exits(1)
        .mentions("nothing matched --symbols");
    fixture.run("export --symfs sysroot --format folded --time 1,2").exits(1).mentions("no timestamps");
}
