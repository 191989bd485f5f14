//! Time for trace whose timestamps are not kernel time.

use crate::cast::{caller, two_cpus};
use crate::command::Recorded;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Timestamps, Unit};

/// Nanoseconds for each count of the trace's clock, which so runs at 25 MHz.
const TICK: u64 = 40;

/// Two threads, each of which sleeps twice.
fn sleepers(timestamps: Timestamps) -> Recorded {
    let unit = Unit { timestamps, ..Unit::default() };
    let (app, mut story) = (caller(), Story::new(Setup { unit, cpus: vec![0, 1], tick: TICK, ..Setup::default() }));
    story.launch(1, "app", &app).fork(1, 1, 2);
    let mut walkers = [app.start("main"), app.start("main")];
    for turn in 0..6 {
        let (cpu, tid) = (turn % 2, turn as i32 % 2 + 1);
        story.switch(cpu, 0, tid).cpu(cpu).thread(tid).run(&walkers[cpu as usize].blocks(30)).leave();
        story.switch(cpu, tid, 0).wait(20_000 * u64::from(turn + 1));
    }
    story.record()
}

fn starts(recorded: &Recorded, options: &str) -> (Vec<u64>, String) {
    let outcome = recorded.run(&format!("calls --symfs sysroot --json {options}")).exits(0);
    (outcome.objects().iter().map(|line| line["start_ns"].as_u64().unwrap()).collect(), outcome.stderr)
}

#[test]
fn a_fitted_or_a_given_frequency_puts_threads_where_kernel_time_has_them() {
    let (truth, silence) = starts(&sleepers(Timestamps::KernelTime), "");
    assert_eq!(silence, "");
    let recorded = sleepers(Timestamps::OwnClock);
    for (options, note) in [("", "time is an estimate"), ("--timestamp-frequency 25MHz", "at the given frequency")] {
        let (estimates, said) = starts(&recorded, options);
        assert!(said.contains(note) && estimates.len() == truth.len(), "{said}");
        // The records are up to 300 ticks from the trace that they speak of.
        let worst = estimates.iter().zip(&truth).map(|(estimate, truth)| estimate.abs_diff(*truth)).max().unwrap();
        assert!(worst <= 300 * TICK, "{options}: {worst}");
    }
}

#[test]
fn script_keeps_perfs_time_unless_it_is_asked() {
    let recorded = sleepers(Timestamps::OwnClock);
    let distinct = |options: &str| {
        let mut times = recorded.script(&format!("--itrace=b --ns -F time {options}")).exits(0).lines();
        times.dedup();
        times.len()
    };
    assert_eq!(distinct(""), 1);
    assert!(distinct("--timestamp-frequency fit") >= 6);
    recorded.run("report --symfs sysroot --time 10%").exits(1).mentions("--timestamp-frequency fit");
    let first = recorded.run("report --symfs sysroot --time 2% --timestamp-frequency fit --sort tid --json").objects();
    assert_eq!((first.len(), first[0]["tid"].as_u64()), (1, Some(1)));
}

#[test]
fn without_records_to_fit_only_a_given_frequency_makes_time() {
    let unit = Unit { timestamps: Timestamps::OwnClock, ..Unit::default() };
    let (app, mut story) = (caller(), Story::new(Setup { unit, per_thread: Some(1), ..Setup::default() }));
    let mut walker = app.start("main");
    story.launch(1, "app", &app).cpu(0).thread(1).run(&walker.blocks(3)).timestamp().run(&walker.blocks(3)).timestamp();
    let recorded = story.record();
    assert!(recorded.run("calls --symfs sysroot --json").clean().objects()[0].get("start_ns").is_none());
    recorded.run("calls --symfs sysroot --clock time").exits(1).mentions("give --timestamp-frequency");
    let timed =
        recorded.run("calls --symfs sysroot --json --timestamp-frequency 1MHz").mentions("zero of the trace's clock");
    assert!((2999..=3001).contains(&timed.objects()[2]["running_ns"].as_u64().unwrap()), "{}", timed.stdout);

    let mut story = two_cpus(Unit::default());
    story.launch(1, "app", &app).cpu(0).thread(1).run(&walker.blocks(3));
    story
        .record()
        .run("calls --symfs sysroot --timestamp-frequency 1MHz")
        .mentions("is not used: the trace has no timestamps");
    recorded.run("calls --timestamp-frequency 0").exits(2).mentions("give a frequency");
}

#[test]
fn recordings_that_are_counted_side_by_side_get_time_too() {
    let recorded = sleepers(Timestamps::OwnClock);
    let profile = |jobs: usize| {
        let options = "--format bolt --time 2% --timestamp-frequency fit";
        recorded.run(&format!("profile --symfs sysroot -i perf.data perf.data {options} -j{jobs}")).exits(0).stdout
    };
    assert!(profile(1).starts_with("F ") && profile(2) == profile(1));
}

#[test]
fn the_advice_on_cycle_counts_is_for_the_trace_at_hand() {
    for (fixture, event) in [("pingpong", "cs_etm/cycacc/"), ("calculator-x86", "intel_pt/cyc/")] {
        Recorded::fixture(fixture).run("calls --symfs sysroot --clock cycles").exits(1).mentions(event);
    }
}
