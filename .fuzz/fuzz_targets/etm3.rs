#![no_main]

use csdecode::fuzzing::{ProtocolKind, check_packets};

libfuzzer_sys::fuzz_target!(|data: &[u8]| check_packets(ProtocolKind::Etm3, data));
