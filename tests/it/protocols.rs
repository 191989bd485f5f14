//! Packets that the emulated trace unit never makes, written by hand and followed through code.

use crate::cast::APP;
use crate::command::{Outcome, Recorded};
use crate::support::path::Isa;
use crate::support::program::Program;
use crate::support::story::Story;
use crate::support::trace::{Protocol, Unit};

/// Three blocks, whose waypoints are the instructions 2, 4 and 6.
fn app(isa: Isa) -> Program {
    Program::at(APP).function_in(isa, "main").nops(2).jump_if("main").nops(1).jump_if("main").nops(1).jump("main")
}

/// The app runs its first block back to its start, and then come `packets`.
fn record(protocol: Protocol, packets: &[u8]) -> Recorded {
    let app = app(if protocol.is_32_bit_only() { Isa::A32 } else { Isa::A64 });
    let mut story = Story::with(Unit { protocol, ..Unit::default() });
    story.launch(1, "app", &app).cpu(0).thread(1).run(&app.start("main").deciding("E").blocks(1)).raw(packets);
    let recorded = story.record();
    if protocol == Protocol::Ete {
        allow_q_elements(&recorded);
    }
    recorded
}

/// Sets the bits of TRCIDR0 without which a Q packet is damage.
fn allow_q_elements(recorded: &Recorded) {
    let (_, registers) = Unit { protocol: Protocol::Ete, ..Unit::default() }.registers(0);
    let mut file = std::fs::read(recorded.folder().join("perf.data")).unwrap();
    let idr0 = file.as_chunks_mut().0.iter_mut().find(|word| **word == registers[2].to_le_bytes()).unwrap();
    *idr0 = (registers[2] | 3 << 15).to_le_bytes();
    recorded.put("perf.data", &file);
}

/// The numbers of the instructions that ran after the first block.
fn path(outcome: Outcome) -> Vec<u64> {
    outcome.lines().iter().skip(3).map(|ip| (u64::from_str_radix(ip, 16).unwrap() - APP) / 4).collect()
}

fn follow(protocol: Protocol, packets: &[u8]) -> Outcome {
    record(protocol, packets).script("--itrace=i1i -F ip")
}

const E: u8 = 0xf7;

#[test]
fn a_source_address_passes_the_branches_before_it() {
    assert_eq!(path(follow(Protocol::Ete, &[0xb4, 4, E]).clean()), [0, 1, 2, 3, 4, 0, 1, 2]);
}

#[test]
fn a_q_element_with_only_one_path_is_followed() {
    assert_eq!(path(follow(Protocol::Ete, &[0xa5, 2, 2, E]).clean()), [0, 1, 2]);
    assert_eq!(path(follow(Protocol::Ete, &[0xa5, 3, 3, E]).clean()), [0, 1, 2, 3, 4]);
    let taken = record(Protocol::Ete, &[0xac, 3, 0x95, 0, E]).script("--itrace=b -F ip,addr").clean().lines();
    assert_eq!(taken[1..3], ["400008 => 400000", "400008 => 400000"]);
}

#[test]
fn a_q_element_with_an_unknown_path_is_a_loss() {
    for q in [&[0xa5, 5, 5][..], &[0xa5, 5, 1], &[0xaf, 0x95, 5]] {
        let outcome = follow(Protocol::Ete, &[q, &[E]].concat()).exits(0).mentions("Q element");
        assert_eq!(path(outcome), [5, 6]);
    }
}

#[test]
fn atoms_after_an_exception_with_no_vector_go_on_from_its_return_address() {
    assert_eq!(path(follow(Protocol::Ete, &[0x06, 0x1d, 0x95, 1, E]).clean()), [0, 1, 2]);
}

#[test]
fn an_exception_after_a_branch_with_no_target_invents_no_path() {
    let app = Program::at(APP).function("main").nops(2).ret().nops(8).ret();
    let mut story = Story::with(Unit { protocol: Protocol::Ete, ..Unit::default() });
    let round = app.start("main").blocks(1);
    story.launch(1, "app", &app).cpu(0).thread(1).run(&round).raw(&[E, 0x06, 0x05, 0x95, 8]);
    // The trace refutes the second return, so only the round before it is shown.
    let outcome = story.record().script("--itrace=i1i -F ip").exits(0).mentions("does not match");
    assert_eq!(outcome.lines(), ["400000", "400004", "400008"]);
}

#[test]
fn an_etm3_exception_cancels_even_a_branch() {
    // Three instructions, then an IRQ that cancels the third and leads to instruction 5.
    let packets = [0x8c, 0x8b, 0x80, 0x80, 0x81, 0x48, 0x3d, 0x88];
    assert_eq!(path(follow(Protocol::Etm3, &packets).clean()), [0, 1, 5, 6]);
}
