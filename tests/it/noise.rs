//! The fuzz targets' checks, on seeded noise.

use csdecode::fuzzing::{ProtocolKind, check_following, check_frames, check_packets};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::frames::BARRIER;
use crate::support::path::Isa;
use crate::support::random_program::random_program;

/// Frames with few, many or no changes of ID, and barriers.
fn frames() -> impl Strategy<Value = Vec<u8>> {
    let sparse = any::<[u128; 3]>().prop_map(|[a, b, c]| (a & b & c).to_le_bytes());
    let unchanged = any::<u128>().prop_map(|bits| (bits & !(u128::MAX / 0xffff)).to_le_bytes());
    let frame = prop_oneof![4 => any::<[u8; 16]>(), 4 => sparse, 4 => unchanged, 1 => Just(BARRIER)];
    vec(frame, 0..40).prop_map(|frames| frames.concat())
}

/// Mostly atoms and low addresses, with sync points of every protocol.
fn trace() -> impl Strategy<Value = Vec<u8>> {
    let sync = |packets: &[u8]| Just([&[0; 11][..], &[0x80], packets].concat());
    let piece = prop_oneof![
        1 => sync(&[0x01, 0x00, 0x82, 0, 0, 0, 0, 0x30]),
        1 => sync(&[0x01, 0x00, 0x83, 0, 0, 0, 0, 0x20]),
        1 => sync(&[0x08, 0, 0, 0, 0, 0]),
        4 => vec(0xc0..=0xff_u8, 1..4),
        3 => (0..64_u8).prop_map(|word| vec![0x95, word]),
        2 => vec(any::<u8>(), 1..3),
    ];
    vec(piece, 0..100).prop_map(|pieces| pieces.concat())
}

#[test]
fn long_runs_of_atoms_mean_the_same_in_any_slices() {
    let start = [&[0; 11][..], &[0x80, 0x01, 0x00, 0x82, 0, 0, 0, 0, 0x30]].concat();
    let atoms = [0xff; 60];
    for (family, slice_size) in [(ProtocolKind::Etm4, 1), (ProtocolKind::Ete, 7)] {
        check_packets(family, &[&[slice_size][..], &[0; 17], &start, &atoms].concat());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::with_cases(200) })]

    #[test]
    fn both_deformatters_agree(frames in frames()) {
        check_frames(&frames);
    }

    #[test]
    fn no_registers_make_a_parser_depend_on_slicing(setup: [u8; 18], trace in trace()) {
        for family in ProtocolKind::ALL {
            check_packets(family, &[&setup[..], &trace].concat());
        }
    }

    #[test]
    fn trace_that_does_not_fit_its_code_decodes_alike_in_any_pieces(
        family: u8, seed: u64, isa in prop_oneof![Just(Isa::A64), Just(Isa::A32), Just(Isa::T32)], setup: [u8; 18], trace in trace(),
    ) {
        let mut code = random_program(seed, 0, &[isa], 4).code();
        code.resize(256, 0);
        check_following(&[&[family][..], &code, &setup, &trace].concat());
    }
}
