//! A path that the trace goes on to contradict is part of the loss.

use crate::cast::{APP, assert_same_lines, ips};
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::elf::CODE_OFFSET;
use crate::support::path::Step;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Timestamps, Unit};

/// `main` calls `leaf`, spins, and then calls `callee`, for ever. Both of those return, but `panic` never does.
fn app(callee: &str) -> Program {
    let main = Program::at(APP).function("main").call("leaf").label("spin").nops(1).jump_if("spin");
    let main = main.call(callee).jump("main").function("leaf").nops(1).ret();
    main.function("work").jump_if("done").label("done").ret().function("panic").nops(3).jump("panic")
}

/// The program ran with `work`, but its file calls `panic`.
fn recorded(steps: &[Step], setup: Setup) -> Recorded {
    let (mut story, wrong) = (Story::new(setup), app("panic").code());
    story.launch(1, "app", &app("work")).cpu(0).thread(1).run(steps);
    story.files.get_mut("/bin/app").unwrap()[CODE_OFFSET as usize..][..wrong.len()].copy_from_slice(&wrong);
    story.record()
}

#[test]
fn all_since_the_last_address_is_lost() {
    let app = app("work");
    let steps = app.start("main").deciding("ENN").blocks(9);
    let recorded = recorded(&steps, Setup::default());
    let (before, after) = (&steps[..3], &steps[10..]);
    let outcome = recorded.script("--itrace=i1i -F ip").exits(0).mentions("1 place (5 branches");
    assert_eq!(outcome.lines(), ips(&[before, after].concat()));
    let losses = recorded.script("--itrace=e").exits(0).stdout;
    assert!(losses.contains(&format!("ip {:#x} code mismatch", app.address("spin"))), "{losses}");
    assert!(!recorded.run("report --symfs sysroot").exits(0).stdout.contains("panic"));
}

#[test]
fn what_is_taken_back_does_not_depend_on_the_cuts() {
    let (app, pattern) = (app("work"), format!("{}NN", "EEEEEEEEEE".repeat(30)));
    let steps = app.start("main").deciding(&pattern).blocks(306 * 200);
    let unit = Unit { timestamps: Timestamps::KernelTime, ..Unit::default() };
    let setup = Setup { unit, sync_period: 900, choices: Choices::seeded(3), ..Setup::default() };
    let recorded = recorded(&steps, setup);
    for job in ["script --itrace=i1ie --ns", "profile --format bolt"] {
        let run = |cut| recorded.run(&format!("{job} --symfs sysroot {cut}")).exits(0).mentions("does not match");
        let whole = run("-j1 --piece-size 100000000");
        assert!(!whole.stdout.contains("panic"));
        for cut in ["-j3 --piece-size 2500", "-j2 --piece-size 48"] {
            let outcome = run(cut);
            assert_same_lines(&outcome.lines(), &whole.lines(), &format!("{job} {cut}"));
            assert_eq!(outcome.stderr, whole.stderr);
        }
    }
}
