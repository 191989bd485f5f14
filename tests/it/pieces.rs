//! Trace that is long enough for the caches and the guessed decoders gives one output, however it is cut.

use std::fs;

use crate::cast::assert_same_lines;
use crate::command::Recorded;
use crate::support::choices::Choices;
use crate::support::story::Setup;
use crate::support::trace::{Protocol, Timestamps, Unit};
use crate::support::workload::Workload;

const WHOLE: &str = "-j1 --piece-size 100000000";
const CUTS: [&str; 2] = ["-j3 --piece-size 2500", "-j2 --piece-size 300"];

const JOBS: [&str; 5] = [
    "script --itrace=i29ie --ns",
    "script --itrace=cre --ns",
    "script --itrace=i2003il8 -F tid,ip,brstack",
    "report --sort tid,sym",
    "profile --format autofdo --binary random700",
];

fn long_recording(protocol: Protocol, timestamps: Timestamps, return_stack: bool) -> Recorded {
    let unit = Unit { protocol, timestamps, return_stack, ..Unit::default() };
    let setup = Setup { unit, cpus: vec![0, 1], sync_period: 500, choices: Choices::seeded(5), ..Setup::default() };
    let is_32_bit = protocol.is_32_bit_only();
    let workload = Workload { seed: 5, is_32_bit, processes: 2, functions: 40, turns: 12, longest_turn: 20_000 };
    workload.record(setup, |_, _| ()).record()
}

fn assert_cuts_change_nothing(recorded: &Recorded) {
    for job in JOBS {
        let run = |cut| recorded.run(&format!("{job} --symfs sysroot {cut}")).exits(0);
        let whole = run(WHOLE);
        assert!(whole.lines().len() > 10, "{job}");
        for cut in CUTS {
            let outcome = run(cut);
            assert_same_lines(&outcome.lines(), &whole.lines(), &format!("{job} {cut}"));
            assert_eq!(outcome.stderr, whole.stderr, "{job} {cut}");
        }
    }
}

#[test]
fn in_etm4() {
    assert_cuts_change_nothing(&long_recording(Protocol::Etm4, Timestamps::KernelTime, false));
}

#[test]
fn in_ete_with_a_return_stack() {
    assert_cuts_change_nothing(&long_recording(Protocol::Ete, Timestamps::Off, true));
}

#[test]
fn in_etm3() {
    assert_cuts_change_nothing(&long_recording(Protocol::Etm3, Timestamps::OwnClock, false));
}

#[test]
fn in_ptm() {
    assert_cuts_change_nothing(&long_recording(Protocol::Ptm, Timestamps::KernelTime, false));
}

#[test]
fn in_damaged_trace() {
    let recorded = long_recording(Protocol::Ete, Timestamps::KernelTime, false);
    let (mut bytes, mut choices) = (fs::read(recorded.folder().join("perf.data")).unwrap(), Choices::seeded(1));
    for _ in 0..20 {
        let at = bytes.len() / 4 + choices.below(bytes.len() / 2);
        bytes[at] = choices.below(256) as u8;
    }
    recorded.put("perf.data", &bytes).script("--strict").exits(1).mentions("trace lost");
    assert_cuts_change_nothing(&recorded);
}
