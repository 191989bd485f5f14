//! Filters and excerpts choose among the samples of a whole run, and change none of them.

use crate::cast::{assert_same_lines, caller, kernel_time, two_cpus};
use crate::command::Recorded;
use crate::support::story::Story;
use crate::support::trace::Unit;

/// The columns are comm, tid, cpu, time, ip, sym and dso; a trace without timestamps has no time.
const SAMPLES: &str = "--itrace=i7 --ns -F -period,-event,-symoff";

#[track_caller]
fn assert_selects(fixture: &str, filter: &str, keep: impl Fn(&[&str]) -> bool) {
    let fixture = Recorded::fixture(fixture);
    let all = fixture.script(SAMPLES).clean().lines();
    let expected: Vec<_> = all.iter().filter(|line| keep(&line.split(' ').collect::<Vec<_>>())).cloned().collect();
    assert!(!expected.is_empty() && expected.len() < all.len(), "{filter} is no test");
    assert_same_lines(&fixture.script(&format!("{SAMPLES} {filter}")).clean().lines(), &expected, filter);
}

#[test]
fn threads_and_cpus_are_selected() {
    for filter in ["--tid 7,4102", "--pid 4102", "-c other,thread2"] {
        assert_selects("pingpong", filter, |line| line[0] == "thread2");
    }
    assert_selects("sort", "-C 1-3,9", |line| line[2] == "[001]");
}

#[test]
fn code_is_selected() {
    assert_selects("checksum", "--dsos libdigest.so", |line| line[6].ends_with("/libdigest.so)"));
    assert_selects("sort", "-S fill,partition -C 0", |line| {
        ["fill", "partition"].contains(&line[5]) && line[2] == "[000]"
    });
    for filter in ["-S 0x400460 --addr-range 16", "--addr-range 400460-400470"] {
        assert_selects("sort", filter, |line| line[4].starts_with("40046"));
    }
}

#[test]
fn times_are_selected() {
    assert_selects("sort", "--time 1000.00002,1000.000039999", |line| ("1000.00002".."1000.00004").contains(&line[3]));
    let lines = |filter| Recorded::fixture("sort").script(&format!("{SAMPLES} {filter}")).clean().lines();
    assert_same_lines(&[lines("--time 50%/1"), lines("--time 50%-100%")].concat(), &lines(""), "the two halves");
}

#[test]
fn a_filter_that_matches_nothing_is_named() {
    let sort = Recorded::fixture("sort");
    let outcome = sort.script("--tid 4201 -S absent").exits(0).mentions("nothing matched --symbols");
    assert!(outcome.stdout.is_empty() && !outcome.stderr.contains("--tid"));
    sort.script("--cpu 3-1").exits(2).mentions("'3-1'");
    sort.script("--tid ,").exits(2).mentions("empty");
}

#[test]
fn losses_are_filtered_by_thread_but_not_by_code() {
    let (app, mut story) = (caller(), Story::with(Unit::default()));
    let round = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round).overflow().run(&round);
    let recorded = story.record();
    recorded.put("names", b"work\n");
    let losses =
        |filter| recorded.script(&format!("--itrace=i1e {filter}")).exits(0).stdout.matches("trace error").count();
    assert_eq!(["--tid 1", "--tid 2", "-S file://names"].map(losses), [1, 0, 1]);
}

#[test]
fn skipping_leaves_the_rest_as_it_is() {
    let sort = Recorded::fixture("sort");
    for (letters, fields) in [("i7b", "+addr"), ("i2000", "+pid"), ("i300l4", "+brstack")] {
        let lines = |skip| sort.script(&format!("--itrace={letters}{skip} -F {fields}")).clean().lines();
        assert_same_lines(&lines("s5"), &lines("")[5..], letters);
    }
}

#[test]
fn the_last_samples_of_each_thread_keep_their_order() {
    let pingpong = Recorded::fixture("pingpong");
    let all = pingpong.script("--itrace=i3g --json").clean().lines();
    let is_among_last = |&(index, line): &(usize, &String)| {
        let thread = &line[..line.find("\"cpu\"").unwrap()];
        all[index..].iter().filter(|later| later.starts_with(thread)).nth(5).is_none()
    };
    let expected: Vec<_> = all.iter().enumerate().filter(is_among_last).map(|(_, line)| line.clone()).collect();
    assert_eq!(expected.len(), 10);
    assert_eq!(pingpong.script("--itrace=i3g --json --last 5").clean().lines(), expected);
}

#[test]
fn the_last_samples_are_the_end_of_all_of_them_whatever_else_is_asked() {
    let checksum = Recorded::fixture("checksum");
    for options in ["i1", "i7g", "i5l2 -F +brstack", "i3b", "i2s20", "i1 -S crc", "i9 -F +ipc", "i1 --time 0%-50%"] {
        let all = checksum.script(&format!("--json --itrace={options}")).clean().lines();
        for count in [1, 300] {
            let last = checksum.script(&format!("--json --itrace={options} --last {count}")).clean().lines();
            assert_same_lines(&last, &all[all.len() - count..], options);
        }
    }
}

#[test]
fn each_thread_has_its_last_samples_when_cpus_run_side_by_side() {
    let (app, mut story) = (caller(), two_cpus(kernel_time()));
    story.launch(1, "app", &app).fork(1, 1, 2).fork(1, 1, 3);
    let mut walkers = [(); 3].map(|()| app.start("main"));
    for turn in 0..60 {
        let tid = if turn % 2 == 0 { 1 } else { 2 + turn / 40 };
        if turn == 41 {
            story.cpu(1).leave();
        }
        story.cpu(turn as u32 % 2).thread(tid).run(&walkers[tid as usize - 1].blocks(4)).timestamp();
    }
    let recorded = story.record();
    let lines = |options: &str| recorded.script(&format!("--itrace=i1 --ns -F tid,time,ip {options}")).clean().lines();
    let (all, last) = (lines(""), lines("--last 20"));
    for tid in ["1 ", "2 ", "3 "] {
        let [all, last] =
            [&all, &last].map(|lines| lines.iter().filter(|line| line.starts_with(tid)).collect::<Vec<_>>());
        assert_eq!(last, all[all.len() - 20..]);
    }
}

#[test]
fn records_come_among_the_samples_in_the_order_of_time() {
    let sort = Recorded::fixture("sort");
    let lines = sort.script("--ns --show-mmap-events --show-task-events").clean().lines();
    assert!(lines.is_sorted_by_key(|line| line.split(' ').nth(3).unwrap()));
    let (records, samples): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.contains("PERF_RECORD"));
    assert!(records.len() >= 2);
    assert_same_lines(&samples, &sort.script("--ns").clean().lines(), "the samples");
}

#[test]
fn without_a_common_clock_records_come_before_the_first_fragment_that_follows_them() {
    let (app, mut story) = (caller(), Story::with(Unit::default()));
    for pid in [1, 2] {
        story.launch(pid, "app", &app).cpu(0).thread(pid).run(&app.start("main").blocks(3));
        story.flush(0);
    }
    let lines = story.script("--itrace=i6 -F tid,ip --show-mmap-events");
    let order: Vec<_> = lines.iter().map(|line| (&line[..1], line.contains("MMAP"))).collect();
    assert_eq!(order, [("1", true), ("1", false), ("2", true), ("2", false)]);
}
