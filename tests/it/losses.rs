//! Lost trace and missing code are reported, nothing is invented in their place, and decoding goes on.

use crate::cast::{APP, LIBRARY, caller, ips, spinner};
use crate::command::Recorded;
use crate::support::elf::CODE_OFFSET;
use crate::support::frames::{BARRIER, frames};
use crate::support::opcodes::Operation;
use crate::support::path::{Isa, Step};
use crate::support::perf_data::AUX_TRUNCATED;
use crate::support::program::Program;
use crate::support::story::{Setup, Story};
use crate::support::trace::{Protocol, ThreadIn, Unit};

/// The run succeeds with `expected` as its instructions, and every way of asking shows that there was a loss.
#[track_caller]
fn assert_loss(recorded: &Recorded, expected: &[String]) {
    let outcome = recorded.script("--itrace=i1i -F ip").exits(0);
    assert_eq!(outcome.lines(), expected);
    assert_ne!(outcome.stderr, "", "the loss is not reported");
    assert_eq!(recorded.script("--itrace=i1i -F ip --strict").exits(1).lines(), expected);
    assert!(recorded.script("--itrace=i1ie -F ip").exits(0).lines().len() > expected.len(), "the loss is not shown");
}

/// Thread 1 of [`caller`] has run a round, which is returned, and trace is still on.
fn after_one_round(unit: Unit) -> (Story, Vec<Step>) {
    let (app, mut story) = (caller(), Story::with(unit));
    let round = app.start("main").blocks(3);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round);
    (story, round)
}

#[test]
fn a_pause_is_no_loss() {
    let (mut story, round) = after_one_round(Unit::default());
    story.cpu(0).leave().run(&round).pause().run(&round);
    assert_eq!(story.script("--itrace=i1ie -F ip --strict"), ips(&round.repeat(3)));
}

#[test]
fn an_overflow_is_a_loss() {
    for protocol in [Protocol::Etm4, Protocol::Ete] {
        let (mut story, round) = after_one_round(Unit { protocol, ..Unit::default() });
        story.cpu(0).overflow().run(&round);
        assert_loss(&story.record(), &ips(&round.repeat(2)));
    }
}

#[test]
fn an_overflow_is_a_loss_in_the_32_bit_protocols() {
    let app = Program::at(APP).function_in(Isa::T32, "main").nops(2).jump("main");
    let round = app.start("main").blocks(1);
    for protocol in [Protocol::Etm3, Protocol::Ptm] {
        let mut story = Story::with(Unit { protocol, ..Unit::default() });
        story.launch(1, "app", &app).cpu(0).thread(1).run(&round).overflow().run(&round);
        assert_loss(&story.record(), &ips(&round.repeat(2)));
    }
}

#[test]
fn a_loss_is_shown_in_its_place_with_its_cpu_thread_and_cause() {
    let app = spinner(APP, "main", 2);
    let round = app.start("main").blocks(1);
    let mut story = Story::new(Setup { cpus: vec![13], ..Setup::default() });
    story.launch(4242, "app", &app).cpu(13).thread(4242).run(&round).overflow().run(&round);

    let mut lines = story.record().script("--itrace=i1ie -F ip").exits(0).mentions("overflow").lines();
    let loss = lines.remove(2);
    assert!(["13", "4242", "overflow"].iter().all(|part| loss.contains(part)), "{loss}");
    assert_eq!(lines, ips(&round.repeat(2)));
}

#[test]
fn a_truncated_buffer_is_a_loss() {
    let (mut story, round) = after_one_round(Unit::default());
    let trace = story.drain(&[0]);
    story.fragment(0, &trace, AUX_TRUNCATED).fragment(0, &trace, 0);
    assert_loss(&story.record(), &ips(&round.repeat(2)));
}

#[test]
fn a_barrier_is_a_loss() {
    let (mut story, round) = after_one_round(Unit::default());
    let trace = story.drain(&[0]);
    story.fragment(0, &[&trace[..], &BARRIER, &trace].concat(), 0);
    assert_loss(&story.record(), &ips(&round.repeat(2)));
}

#[test]
fn decoding_resumes_at_the_sync_after_a_bad_packet() {
    const RESERVED_HEADER: u8 = 0x9f;
    let (mut story, round) = after_one_round(Unit::default());
    story.cpu(0).raw(&[RESERVED_HEADER]).run(&round);
    let tracer = story.cpu(0);
    tracer.sync_period = 0;
    tracer.run(&round);
    assert_loss(&story.record(), &ips(&round.repeat(2)));
}

/// `main` calls into `/lib/gone.so`, which is not in the sysroot, and is returned to. Gives the steps in `main`.
fn call_into_missing_library() -> (Story, Vec<Step>) {
    let app = Program::at(APP).function("main").nops(1).branch(Operation::IndirectCall, "main");
    let app = app.label("back").nops(1).jump("back");
    let library = Program::at(LIBRARY).function("hidden").nops(2).jump("out").label("out").ret();
    let (mut call, mut inside) = (app.start("main").blocks(1), library.start("hidden").blocks(2));
    call[1].next = inside[0].at;
    inside[3].next = call[1].after();
    let rest = app.start("back").blocks(1);

    let mut story = Story::default();
    story.launch(1, "app", &app).load(1, "/lib/gone.so", &library).files.remove("/lib/gone.so");
    story.cpu(0).thread(1).run(&call).run(&inside).run(&rest);
    (story, [call, rest].concat())
}

#[test]
fn missing_code_is_a_loss_that_names_the_file() {
    let (mut story, steps) = call_into_missing_library();
    let recorded = story.record();
    assert_loss(&recorded, &ips(&steps));
    recorded.script("--itrace=i1i").mentions("/lib/gone.so");
}

#[test]
fn no_branch_is_invented_across_missing_code() {
    let lines = call_into_missing_library().0.record().script("--itrace=b -F ip,addr").exits(0).lines();
    assert!(!lines.contains(&"400004 => 400008".to_owned()), "{lines:?}");
    assert_eq!(lines.last().unwrap(), "0 => 400008");
}

#[test]
fn code_that_contradicts_the_trace_is_a_loss_up_to_the_next_address() {
    let version = |first: Operation| {
        let main =
            Program::at(APP).function("main").branch(first, "tail").nops(1).branch(Operation::IndirectJump, "tail");
        main.function("tail").nops(2).jump("tail")
    };
    let (ran, patched) = (version(Operation::JumpIf), version(Operation::Jump).code());
    let steps = ran.start("main").deciding("N").blocks(4);
    let mut story = Story::default();
    story.launch(1, "app", &ran).cpu(0).thread(1).run(&steps);
    story.files.get_mut("/bin/app").unwrap()[CODE_OFFSET as usize..][..patched.len()].copy_from_slice(&patched);

    let recorded = story.record();
    let lines = recorded.script("--itrace=i1i -F ip").exits(0).lines();
    // Whether the contradicted instruction itself is shown is left open.
    assert_eq!(lines.strip_prefix(&ips(&steps[..1])[..]).unwrap_or(&lines), ips(&steps[3..]));
    assert_loss(&recorded, &lines);
}

#[test]
fn a_file_with_another_build_id_is_refused() {
    let (mut story, _) = after_one_round(Unit::default());
    story.files.insert("/bin/app".to_owned(), spinner(APP, "rebuilt", 2).elf());
    let outcome = story.record().script("--itrace=i1i").exits(1).mentions("/bin/app").mentions("build ID");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn losses_can_be_shown_alone_with_their_address_and_file() {
    let lines = call_into_missing_library().0.record().script("--itrace=e").exits(0).lines();
    let loss =
        "instruction trace error type 1 cpu 0 pid 1 tid 1 ip 0xffff80000000 code missing-code: the code is missing";
    assert_eq!(lines, [format!("{loss} (/lib/gone.so)")]);
    assert_eq!(after_one_round(Unit::default()).0.script("--itrace=e"), [""; 0]);
}

#[test]
fn an_address_outside_every_mapping_is_a_loss() {
    let (mut story, round) = after_one_round(Unit::default());
    story.cpu(0).pause().run(&spinner(LIBRARY, "stray", 2).start("stray").blocks(1)).pause().run(&round);
    let recorded = story.record();
    assert_loss(&recorded, &ips(&round.repeat(2)));
    recorded.script("").mentions("no recorded mapping");
}

#[test]
fn an_aux_record_without_its_trace_is_reported_unless_it_is_empty() {
    let (mut story, round) = after_one_round(Unit::default());
    let origin = story.flush(0).origin(1, 0);
    story.data.aux(origin, 0x1000, 0, 0);
    assert_eq!(story.script("--itrace=i1i -F ip --strict"), ips(&round));
    story.data.aux(origin, 0x1000, 64, 0);
    assert_eq!(story.record().script("--itrace=i1i -F ip --strict").exits(1).mentions("64 bytes").lines(), ips(&round));
}

#[test]
fn a_straight_run_past_the_limit_is_taken_for_data() {
    const LIMIT: usize = 1 << 17;
    let run = |length| {
        let (app, mut story) = (spinner(APP, "main", length), Story::default());
        story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").blocks(1));
        story.record().script(&format!("--itrace=i{LIMIT}i -F ip"))
    };
    assert_eq!(run(LIMIT).clean().lines(), ["47fffc"]);
    run(LIMIT + 1).exits(1).mentions("too long without a branch");
}

#[test]
fn trace_before_the_first_sync_is_a_loss_only_if_it_is_longer_than_a_sync_period() {
    let after_atoms = |count| {
        let (mut story, round) = after_one_round(Unit::default());
        let trace = [frames(&[(story.trace_id(0), &vec![0xf7; count])]), story.drain(&[0])].concat();
        (story.fragment(0, &trace, 0).record(), ips(&round))
    };
    let (recorded, round) = after_atoms(4000);
    assert_eq!(recorded.script("--itrace=i1i -F ip").clean().lines(), round);
    assert_loss(&after_atoms(5000).0, &round);
}

#[test]
fn a_return_that_relies_on_a_call_in_missing_code_is_a_loss() {
    let outcome = Recorded::fixture("checksum").run("script --symdir sysroot/usr/bin --itrace=i1i -F ip").exits(0);
    let whole = Recorded::fixture("checksum").script("--itrace=i1i -F ip").clean().lines();
    let (lines, mut ran) = (outcome.mentions("the return stack lacks").lines(), whole.iter());
    assert!(lines.len() > 1000 && lines.iter().all(|line| ran.any(|ip| ip == line)), "a path was invented");
}

#[test]
fn threads_that_the_trace_cannot_tell_apart_are_reported() {
    let (app, mut story) = (caller(), Story::with(Unit { thread_in: ThreadIn::Nowhere, ..Unit::default() }));
    story.launch(1, "app", &app).fork(1, 1, 2);
    for (from, to) in [(0, 1), (1, 2)] {
        story.switch(0, from, to).cpu(0).run(&app.start("main").blocks(3)).leave();
    }
    story.record().script("--itrace=i1i --strict").exits(1).mentions("several threads").mentions("contextid");
}
