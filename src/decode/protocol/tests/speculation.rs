use super::*;

fn speculating(depth: u32) -> Protocol {
    Protocol::Ete(Etm4Registers { idr8: depth, ..etm4_registers() })
}

fn story(packets: &[&str]) -> String {
    tell_etm4(speculating(16), packets)
}

#[test]
fn only_what_is_committed_comes_out() {
    assert_eq!(story(&["f7 95 01 f6 f7", "2d 02"]), "E, 1004 A64, N");
}

#[test]
fn the_oldest_is_committed_when_the_unit_can_hold_no_more() {
    assert_eq!(tell_etm4(speculating(2), &["f6 f7 f7"]), "N");
}

#[test]
fn a_cycle_count_commits() {
    assert_eq!(story(&["f7 f6 f7", "15"]), "E, N, Cycles(1)");
    assert_eq!(story(&["f7 f6 f7", "0d 12"]), "E, N, Cycles(2)");
}

#[test]
fn cancelling_drops_the_newest_with_their_addresses_but_not_the_time() {
    assert_eq!(story(&["f6 f7 95 01 02 09 06 05 95 02", "2e 02", "2d 01"]), "N, time 9");
}

#[test]
fn a_misprediction_inverts_the_newest_atom() {
    assert_eq!(story(&["f7 95 01", "30", "2d 01"]), "N");
    assert_eq!(story(&["f6 f7", "34", "2d 01"]), "E");
    assert_eq!(story(&["f7", "32", "2d 03"]), "E, E, N");
}

#[test]
fn a_discard_drops_all_that_is_unresolved() {
    assert_eq!(story(&["f7 f7 2d 01", "00 03", "04"]), "E, TraceOn");
}

#[test]
fn elements_from_before_the_sync_are_resolved_first() {
    let story = tell(speculating(16), &[LONG_SYNC, "01 04 02", "85 00 08 00 00 00 00 00 00 30", "f7 f6", "2d 03"]);
    assert_eq!(story, "flush, El0 NonSecure, 1000 A64, E");
}

#[test]
fn resolving_more_than_there_is_is_damage() {
    assert_eq!(story(&["f7 2d 02"]), "Gap(Damage)");
    assert_eq!(story(&["f7 2e ff ff ff ff 0f"]), "Gap(Damage)");
    assert_eq!(story(&["30"]), "Gap(Damage)");
}

#[test]
fn endless_speculation_is_damage() {
    assert_eq!(tell_etm4(speculating(u32::MAX), &["d4"; 1000]), "Gap(Damage)");
}
