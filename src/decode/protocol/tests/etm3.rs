use super::*;

const CYCLE_ACCURATE: u32 = 1 << 12;
const CONTEXT_ID: u32 = 3 << 14;
const DATA: u32 = 3 << 2;

/// What `packets` mean after a periodic I-sync for Non-secure Arm code at 0x8000.
fn story(protocol: Protocol, packets: &[&str]) -> String {
    let sync = if matches!(protocol, Protocol::Ptm(_)) { "08 00 80 00 00 09" } else { "08 09 00 80 00 00" };
    let story = tell(protocol, &[&[SHORT_SYNC, sync], packets].concat());
    story.strip_prefix("NonSecure, 8000 A32, flush, ").expect(&story).to_owned()
}

fn etm3(cr: u32, packets: &[&str]) -> String {
    story(Protocol::Etm3(etm3_registers(cr)), packets)
}

fn ptm(cr: u32, packets: &[&str]) -> String {
    story(Protocol::Ptm(etm3_registers(cr)), packets)
}

#[test]
fn p_headers_have_an_atom_for_each_instruction() {
    assert_eq!(["8c", "c8", "8a"].map(|packet| etm3(0, &[packet])), ["eee", "een", "ne"]);
    assert_eq!(etm3(0, &["8c", "c8", "8a"]), "eeeeenne");
    assert_eq!(etm3(CYCLE_ACCURATE, &["c8", "86", "a4", "e4", "96"]), "een, Cycles(3), en, Cycles(3), e, Cycles(2), n");
}

#[test]
fn both_branch_encodings() {
    assert_eq!(etm3(0, &["03", "81 41", "83 80 80 80 11"]), "8004 A32, c100 A32, 10000002 T32");
    let alternative = Protocol::Etm3(Etm3Registers { idr: 1 << 20 | 0x50, ..etm3_registers(0) });
    assert_eq!(story(alternative, &["81 41 1d"]), "Interrupt 14 Here, NonSecure, 8100 A32");
}

#[test]
fn an_exception_can_cancel_the_last_instruction() {
    assert_eq!(etm3(0, &["89 80 80 80 48 39", "76"]), "Fault 12 CancelledLast, NonSecure, 10 A32, ExceptionReturn");
    // The cancelled instruction may be a branch, even one that leaves an exception.
    assert_eq!(etm3(0, &["88 76", "89 80 80 80 48 3d"]), "e, Interrupt 14 Here, NonSecure, 10 A32");
    assert_eq!(etm3(0, &["84 76", "03"]), "e, ExceptionReturn, 8004 A32");
    // ETMv3.0 has the exception in the fifth byte.
    assert_eq!(
        etm3(0, &["85 80 80 80 80", "8d 80 80 80 c8"]),
        "Call 10 Here, 8 A32, Interrupt 14 CancelledLast, 18 A32"
    );
}

#[test]
fn an_i_sync_says_why_tracing_restarts() {
    assert_eq!(etm3(0, &["08 29 01 90 00 00"]), "TraceOn, NonSecure, 9000 T32, flush");
    assert_eq!(etm3(0, &["70 05 41 00 90 00 00"]), "Gap(Overflow), Cycles(5), Secure, 9000 A32, flush");
    // A load is in progress at 0x9000.
    assert_eq!(etm3(0, &["08 a9 00 90 00 00 05"]), "TraceOn, NonSecure, 9008 A32, flush");
}

#[test]
fn context_ids_and_vmids() {
    let protocol = Protocol::Etm3(etm3_registers(CONTEXT_ID));
    assert_eq!(
        tell(protocol, &[SHORT_SYNC, "84", "08 07 00 00 00 09 00 80 00 00", "6e 01 02 03 04", "3c 05"]),
        "NonSecure cid 7, 8000 A32, flush, cid 4030201, vmid 5"
    );
}

#[test]
fn data_packets_are_passed_over() {
    assert_eq!(etm3(DATA, &["2e 84 01 84 84 84 84", "24 84", "74 01", "7a 01", "50 62", "84"]), "e");
    assert_eq!(etm3(0, &["50"]), "Gap(Damage)");
}

#[test]
fn jazelle_is_one_gap() {
    assert_eq!(etm3(0, &["81 80 80 80 20", "84 03 84", "81 80 80 80 08", "84"]), "Gap(UnsupportedState), 0 A32, e");
}

#[test]
fn timestamps_may_be_in_gray_code() {
    assert_eq!(etm3(0, &["42 80 80 80 80 80 80 80 80 80", "42 06"]), "time 8000000000000000, time 8000000000000006");
    let gray = Protocol::Ptm(Etm3Registers { ccer: 0, ..etm3_registers(0) });
    assert_eq!(story(gray, &["42 06", "42 80 80 80 80 80 80 20"]), "time 4, time ffffffffffff");
}

#[test]
fn ptm_has_up_to_five_atoms_in_a_byte() {
    let each = ["80", "82", "8a", "98", "a2", "e0"].map(|packet| ptm(0, &[packet]));
    assert_eq!(each, ["E", "N", "EN", "NEE", "EEEN", "NEEEE"]);
    assert_eq!(ptm(0, &["80", "82", "8a", "98", "a2", "e0"]), "ENENNEEEEENNEEEE");
}

#[test]
fn atoms_are_joined_for_as_long_as_they_fit() {
    assert_eq!(etm3(0, &["bc", "bc", "c8"]), format!("{}, een", "e".repeat(30)));
}

#[test]
fn a_ptm_branch_is_an_atom_too_unless_it_is_an_exception() {
    assert_eq!(ptm(0, &["03", "72 09", "81 41 15"]), "E, 8004 A32, through 8010, Call 10 Here, NonSecure, 8100 A32");
}

#[test]
fn ptm_counts_cycles_in_most_packets() {
    assert_eq!(
        ptm(CYCLE_ACCURATE, &["86", "c4 02", "03 08", "42 01 0c", "08 00 90 00 00 29 10"]),
        "N, Cycles(1), E, Cycles(33), E, 8004 A32, Cycles(2), Cycles(3), time 1, \
         TraceOn, Cycles(4), NonSecure, 9000 A32, flush"
    );
}
