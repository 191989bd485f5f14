#![no_main]

use csdecode::fuzzing::{ProtocolKind, check_following, check_packets};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check_packets(ProtocolKind::IntelPt, data);
    check_following(&[&[ProtocolKind::IntelPt as u8], data].concat());
});
