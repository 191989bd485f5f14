use super::*;
use crate::base::CoreProfile;

fn etm4(packets: &[&str]) -> String {
    tell_etm4(Protocol::Etm4(etm4_registers()), packets)
}

fn ete(packets: &[&str]) -> String {
    tell_etm4(Protocol::Ete(etm4_registers()), packets)
}

#[test]
fn every_atom_format() {
    let cases = [("f7", "E"), ("d9", "EN"), ("fe", "NEE"), ("dc", "NEEE"), ("df", "ENEN"), ("d6", "NENEN")];
    for (header, atoms) in [&cases[..], &[("f5", "NEEEE"), ("c1", "EEEEE"), ("e0", "EEEN")]].concat() {
        assert_eq!(etm4(&[header]), atoms);
    }
}

#[test]
fn atoms_are_gathered_while_they_fit() {
    assert_eq!(etm4(&["d4 dd dd f7"]), format!("{}, NNNNNNNNE", "E".repeat(24)));
    assert_eq!(etm4(&["dd dd dd d4"]), format!("{}, {}", "N".repeat(12), "E".repeat(24)));
}

#[test]
fn addresses_are_compressed_against_the_last_three() {
    let long = "9d 01 02 03 04 05 06 07 08";
    assert_eq!(
        etm4(&[long, "95 7f", "95 80 ff", "9a 00 00 00 00", "92", "91"]),
        "807060504030404 A64, 8070605040305fc A64, 80706050403fe00 A64, 807060500000000 A64, \
         8070605040305fc A64, 807060500000000 A64"
    );
}

#[test]
fn a_32_bit_program_under_a_64_bit_kernel() {
    let kernel = "85 00 00 00 00 ff ff ff ff 31";
    assert_eq!(
        etm4(&[kernel, "83 01 80 00 00 20", "96 05", "95 04"]),
        "El1 NonSecure, ffffffff00000000 A64, El0 NonSecure, 8002 T32, 800a T32, 8010 A32"
    );
}

#[test]
fn a_context_after_its_address_decides_the_instruction_set() {
    let protocol = Protocol::Etm4(etm4_registers());
    let story = tell(protocol, &[LONG_SYNC, "01 00", "96 10", "81 e0 07 04 03 02 01"]);
    assert_eq!(story, "flush, El0 NonSecure cid 1020304 vmid 7, 20 T32");
    assert_eq!(etm4(&["f7 95 01", "81 20"]), "E, 1004 A64, El0 NonSecure, 1004 A32");
    assert_eq!(etm4(&["95 01 f7", "81 20"]), "1004 A64, E, El0 NonSecure");
}

#[test]
fn timestamps_keep_their_high_bits_until_a_trace_info() {
    assert_eq!(
        etm4(&["02 80 80 80 80 80 80 80 80 ff", "03 05 81 01", "01 00", "02 06"]),
        "time ff00000000000000, time ff00000000000005, flush, time 6"
    );
}

#[test]
fn cycle_counts_start_at_the_threshold() {
    assert_eq!(
        etm4(&["01 08 10", "12", "0c 05", "0e 00 81 01", "0f 00"]),
        "flush, Cycles(18), Cycles(21), Cycles(145)"
    );
}

#[test]
fn an_exception_takes_the_address_after_it() {
    assert_eq!(etm4(&["06 05 95 02", "95 40", "07"]), "Call 2 before 1008, 1100 A64, ExceptionReturn");
    assert_eq!(ete(&["f7", "06 5c 95 03"]), "E, Interrupt 14 at 100c");
    assert_eq!(ete(&["06 19 70", "06 01 70"]), "Fault 12 Unknown, Interrupt 0 Unknown");
    assert_eq!(etm4(&["06 05 f7"]), "Gap(Damage)");
}

#[test]
fn a_microcontroller_chains_exceptions() {
    let protocol = Protocol::Etm4(Etm4Registers { profile: CoreProfile::Microcontroller, ..etm4_registers() });
    let story = tell_etm4(protocol, &["83 00 20 00 00 00", "05", "06 91 10 9b 7f ff ff ff"]);
    assert_eq!(story, "El0 Secure, 2000 T32, Interrupt 520 Here");
}

#[test]
fn q_elements_and_source_addresses() {
    assert_eq!(
        ete(&["a5 04 03", "af 95 08", "b4 10", "90"]),
        "Some(3) untraced to 1010, None untraced to 1020, source 1040, 1040 A64"
    );
}

#[test]
fn ete_has_realms_and_transactions() {
    assert_eq!(ete(&["81 39", "81 1b"]), "El1 Realm, El3 Root");
    assert_eq!(ete(&["0a f7 0b", "0a f6 06 31 70"]), "E, N, Fault 24 Unknown");
}

#[test]
fn packets_that_say_nothing_of_the_path_are_passed_over() {
    assert_eq!(ete(&["70 71 80 88", "09 01 f7 f7 f7 f7 f7 f7 f7 f7", "f6"]), "N");
    let conditional = Protocol::Etm4(Etm4Registers { configr: 7 << 8, ..etm4_registers() });
    assert_eq!(tell_etm4(conditional, &["40 43 44 48 50 f7 68 f7 01 02 6c f7 01 6d f7 6e 01", "f6"]), "N");
    assert_eq!(etm4(&["40"]), "Gap(Damage)");
}

#[test]
fn atoms_for_loads_and_stores_are_not_taken_for_branches() {
    assert_eq!(etm4(&["01 01 10", "95 01 f7"]), "Gap(UnsupportedState)");
    assert_eq!(ete(&["01 01 10", "95 01 f7"]), "flush, 4 A64, E");
}

#[test]
fn an_overflow_drops_everything_up_to_a_trace_info() {
    assert_eq!(etm4(&["f7 00 05 f7 95 01", ETM4_START]), "E, Gap(Overflow), flush, El0 NonSecure, 1000 A64");
}

#[test]
fn damage_is_one_gap_up_to_the_next_sync() {
    let resumed = "E, Gap(Damage), flush, El0 NonSecure, 1000 A64, N";
    assert_eq!(etm4(&["f7 08 08 f7 00 00 80", LONG_SYNC, ETM4_START, "f6"]), resumed);
    // The cut address swallows some of the A-sync's zeros.
    assert!(etm4(&["f7 9a 01", LONG_SYNC, ETM4_START, "f6"]).ends_with(&resumed[1..]));
}

#[test]
fn zeros_pad_the_end_and_the_sync() {
    assert_eq!(etm4(&["f7 00 00", LONG_SYNC, "f6 00 00 00"]), "EN");
}

#[test]
fn bytes_before_the_first_sync_are_counted_without_their_padding() {
    let protocol = Protocol::Ete(etm4_registers());
    let bytes = hex(&["70 70 00 f7 80 95", LONG_SYNC, "08 f7"].join(" "));
    let mut decoder = ElementDecoder::new(&protocol);
    decoder.feed(&bytes, &mut Vec::new());
    assert_eq!(decoder.unsynced_bytes(), 3);
    assert_eq!(crate::decode::protocol::find_sync(&protocol, &bytes), Some(6));
}
