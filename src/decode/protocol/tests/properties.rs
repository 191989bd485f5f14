use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::decode::protocol::lister;

fn protocol() -> impl Strategy<Value = Protocol> {
    let depth = prop_oneof![3 => Just(0), 1 => 1..40_u32, 1 => any::<u32>()];
    (0..4, any::<[u32; 4]>(), depth).prop_map(|(kind, [first, second, third, fourth], idr8)| {
        let old = Etm3Registers { cr: first, ccer: second, idr: third, ..Etm3Registers::default() };
        let new = Etm4Registers { configr: first, idr0: second, idr1: third, idr2: fourth, idr8, ..etm4_registers() };
        [Protocol::Etm3(old), Protocol::Ptm(old), Protocol::Etm4(new), Protocol::Ete(new)][kind as usize]
    })
}

/// Noise, with enough syncs and valid packets in it to reach every state.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        2 => Just(hex(&[LONG_SYNC, ETM4_START].join(" "))),
        2 => Just(hex(&[SHORT_SYNC, "08 08 00 80 00 00"].join(" "))),
        1 => vec(Just(0), 1..14),
        6 => vec(0xc0..=0xff_u8, 1..12),
        3 => (0x90..0xa0_u8, any::<u8>()).prop_map(<[u8; 2]>::from).prop_map(Vec::from),
        6 => vec(any::<u8>(), 1..4),
    ];
    vec(piece, 0..80).prop_map(|pieces| pieces.concat())
}

/// About a kilobyte of only the packets that ETMv4's fast path reads, and then a change to AArch32.
fn long_run() -> impl Strategy<Value = Vec<u8>> {
    let packet = prop_oneof![
        6 => vec(0xc0..=0xff_u8, 1..4),
        3 => (0..0x80_u8).prop_map(|low| vec![0x95, low]),
        1 => (0x90..=0x92_u8).prop_map(|header| vec![header]),
        1 => (0..0x80_u8).prop_map(|low| vec![0x02, low]),
    ];
    let (start, end) = (hex(&[LONG_SYNC, ETM4_START].join(" ")), [&[0x81, 0x20][..], &[0xf7; 50]].concat());
    vec(packet, 500..700).prop_map(move |packets| [&start[..], &packets.concat(), &end].concat())
}

fn sliced<'a>(mut bytes: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    let mut sizes = sizes.iter().cycle();
    std::iter::from_fn(move || bytes.split_off(..bytes.len().min(*sizes.next()?)).filter(|slice| !slice.is_empty()))
}

fn list<'a>(protocol: &Protocol, slices: impl IntoIterator<Item = &'a [u8]>) -> Vec<(u64, &'static str, String)> {
    let (mut lister, mut lines) = (lister(protocol), Vec::new());
    for slice in slices {
        lister.feed(slice, &mut |entry| lines.push((entry.offset, entry.name, entry.description.to_string())));
    }
    lines
}

/// Restates all that later packets can depend on, with a full timestamp.
fn restatement(protocol: &Protocol) -> Vec<u8> {
    let time = "81 82 83 84 85 86 87 88 09";
    hex(&match protocol {
        Protocol::Etm3(_) => [SHORT_SYNC, "08 09 00 80 00 00", "42", time].join(" "),
        Protocol::Ptm(_) => [SHORT_SYNC, "08 00 80 00 00 09", "42", time].join(" "),
        _ => [LONG_SYNC, ETM4_START, "02", time].join(" "),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn any_slicing_gives_the_same_elements(protocol in protocol(), bytes in noise(), sizes in vec(1..100_usize, 1..6)) {
        let whole = decode(&protocol, [&bytes[..]]);
        prop_assert_eq!(&decode(&protocol, sliced(&bytes, &sizes)), &whole);
        prop_assert_eq!(&decode(&protocol, bytes.chunks(1)), &whole);
    }

    #[test]
    fn a_long_run_is_read_in_bulk_as_it_is_packet_by_packet(bytes in long_run()) {
        let protocol = Protocol::Etm4(etm4_registers());
        prop_assert_eq!(decode(&protocol, [&bytes[..]]), decode(&protocol, bytes.chunks(1)));
    }

    #[test]
    fn any_slicing_gives_the_same_listing(protocol in protocol(), bytes in noise(), sizes in vec(1..30_usize, 1..6)) {
        prop_assert_eq!(list(&protocol, sliced(&bytes, &sizes)), list(&protocol, [&bytes[..]]));
    }

    #[test]
    fn a_decoder_that_starts_late_catches_up(kind in 0..4_usize, before in noise()) {
        let (old, new) = (etm3_registers(0), etm4_registers());
        let protocol = [Protocol::Etm3(old), Protocol::Ptm(old), Protocol::Etm4(new), Protocol::Ete(new)][kind];
        let (mut early, mut late) = (ElementDecoder::new(&protocol), ElementDecoder::new(&protocol));
        early.feed(&before, &mut Vec::new());
        // Twice, since the noise may end within a packet.
        for _ in 0..2 {
            early.feed(&restatement(&protocol), &mut Vec::new());
        }
        prop_assert_ne!(&early, &late);
        late.feed(&restatement(&protocol), &mut Vec::new());
        prop_assert_eq!(early, late);
    }
}
